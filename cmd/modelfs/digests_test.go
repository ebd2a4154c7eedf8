package main

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
)

// Users keep the digests of hash, so each testdata folder pins those of its fixtures in a file
// digests.txt. A line is a fixture's path, the flags of hash, and the model's digest, between tabs.
// There is a line for --stored only where that flag changes the digest.
//
// After adding a fixture, pin it:
//
//	go test ./cmd/modelfs -run TestDigestsArePinned -pin
//
// That appends the lines of fixtures that have none. Nothing rewrites a line: a pinned fixture
// keeps its tensors, and a digest that changes is a fault.
var addPins = flag.Bool("pin", false, "pin the digests of the fixtures that have no pins")

const pinsName = "digests.txt"

func TestDigestsArePinned(t *testing.T) {
	root := mt.ModuleRoot(t)
	for _, pattern := range []string{"/formats/*/testdata", "/formats/*/*/testdata"} {
		folders, _ := filepath.Glob(root + pattern)
		if len(folders) == 0 {
			t.Fatalf("no folder matches %s", pattern)
		}
		for _, folder := range folders {
			t.Run(filepath.Base(filepath.Dir(folder)), func(t *testing.T) { checkPins(t, folder) })
		}
	}
}

func checkPins(t *testing.T, folder string) {
	pinsPath := filepath.Join(folder, pinsName)
	pins, _ := os.ReadFile(pinsPath) // a new folder has none
	pinned := map[string]string{}
	for line := range strings.Lines(string(pins)) {
		fixture, _, _ := strings.Cut(line, "\t")
		pinned[fixture] += line
	}
	for fixture, want := range pinned {
		got, err := digestLines(folder, fixture)
		if got != want {
			t.Errorf("stored digests have changed (error: %v). Got\n%swant\n%s", err, got, want)
		}
	}
	for _, fixture := range possibleFixtures(t, folder) {
		if pinned[fixture] != "" {
			continue
		}
		lines, err := digestLines(folder, fixture)
		switch {
		case err != nil: // no model, or one that is there to be refused
		case *addPins:
			pins = append(pins, lines...)
			mt.WriteFile(t, pinsPath, pins)
		default:
			t.Errorf("%s has no pins; run go test ./cmd/modelfs -run TestDigestsArePinned -pin", fixture)
		}
	}
}

// possibleFixtures lists a folder's files. An index stands for the shards beside it, and a copy of a
// mount for the files in it.
func possibleFixtures(t *testing.T, folder string) (paths []string) {
	files := os.DirFS(folder)
	noErrors(t, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		_, err = fs.Stat(files, filepath.Join(path, "metadata.json"))
		if err == nil {
			paths = append(paths, path)
			return fs.SkipDir
		}
		indexes, _ := fs.Glob(files, filepath.Join(filepath.Dir(path), "*.index.json"))
		if !entry.IsDir() && (len(indexes) == 0 || slices.Contains(indexes, path)) {
			paths = append(paths, path)
		}
		return nil
	}))
	return paths
}

// digestLines returns a fixture's lines of digests.txt, as today's hash gives them.
func digestLines(folder, fixture string) (lines string, err error) {
	digests := map[string]string{}
	for _, flags := range []string{"", "--values", "--stored", "--stored --values"} {
		digests[flags], err = modelDigest(filepath.Join(folder, fixture), strings.Fields(flags))
		if err != nil {
			return lines, err
		}
		rest, stored := strings.CutPrefix(flags, "--stored")
		if !stored || digests[flags] != digests[strings.TrimSpace(rest)] {
			lines += fmt.Sprintf("%s\t%s\t%s\n", fixture, flags, digests[flags])
		}
	}
	return lines, nil
}

// modelDigest returns the last line of hash. It starts no process, since there are hundreds to get.
func modelDigest(path string, flags []string) (string, error) {
	var out bytes.Buffer
	root := newRootCommand()
	root.SetOut(&out)
	root.SetErr(new(bytes.Buffer))
	root.SetArgs(append([]string{"hash", path}, flags...))
	if err := root.Execute(); err != nil {
		return "", err
	}
	words := strings.Fields(out.String())
	return words[len(words)-1], nil
}
