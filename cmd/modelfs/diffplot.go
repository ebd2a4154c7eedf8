package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"modelfs/cmd/modelfs/internal/analysis/heatmap"
	"modelfs/formats/source"
	"modelfs/internal/text"
)

// A plotFlag is diff's --plot, and gathers what it shows. It refuses a wrong name before the work is done.
type plotFlag struct {
	path, format string
	entries      []heatmap.Entry
	// refusal, once set, keeps the file from being written.
	refusal error
}

func (f *plotFlag) String() string { return f.path }

func (f *plotFlag) Type() string { return "FILE" }

func (f *plotFlag) Set(path string) (err error) {
	f.path = path
	f.format, err = heatmap.FormatOf(path)
	return err
}

// add takes in the entries of the model at a place, which is empty if there is only one.
func (f *plotFlag) add(place string, entries []heatmap.Entry) {
	if f.path == "" {
		return
	}
	for _, entry := range entries {
		entry.Model = place
		f.entries = append(f.entries, entry)
	}
}

func (f *plotFlag) write(measure heatmap.Measure, pathA, pathB string) error {
	if f.path == "" || f.refusal != nil {
		return f.refusal
	}
	nameA, nameB := distinctNames(pathA, pathB)
	picture, err := heatmap.Plot(f.entries, measure, nameB+" (B) against "+nameA+" (A)", f.format)
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return os.WriteFile(f.path, picture, 0o666)
}

// distinctNames returns short names for two paths: their last parts, behind the nearest folders that
// tell them apart if they do not. The digests that caches name things by tell nobody anything.
func distinctNames(pathA, pathB string) (string, string) {
	isDigest := regexp.MustCompile(`[0-9a-f]{32}`).MatchString
	partsOf := func(path string) []string {
		if absolute, err := source.Absolute(path); err == nil {
			path = absolute
		}
		parts := strings.Split(filepath.Clean(path), "/")
		slices.Reverse(parts)
		return parts
	}
	a, b := partsOf(pathA), partsOf(pathB)
	// A part that is no digest is preferred, however far up it is.
	for _, mayBeDigest := range []bool{false, true} {
		for up := range min(len(a), len(b)) {
			if a[up] != b[up] && (mayBeDigest || !isDigest(a[up]) || !isDigest(b[up])) {
				return nameFrom(a, up), nameFrom(b, up)
			}
		}
	}
	return a[0], b[0]
}

// nameFrom joins one of the parts of a path, which are in reverse, to the last.
func nameFrom(parts []string, up int) string {
	const maxPartLen = 40
	name := text.Shorten(parts[up], maxPartLen)
	if up > 1 {
		name += "/…"
	}
	if up > 0 {
		name += "/" + text.Shorten(parts[0], maxPartLen/2)
	}
	return name
}
