package main

import (
	"fmt"
	"os"
	"path/filepath"

	"modelfs/cmd/modelfs/internal/analysis/heatmap"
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
	picture, err := heatmap.Plot(f.entries, measure, filepath.Base(pathB)+" against "+filepath.Base(pathA), f.format)
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return os.WriteFile(f.path, picture, 0o666)
}
