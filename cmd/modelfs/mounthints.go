package main

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/fusefs/tree"
)

// prepareHints returns a function that tells a person on a terminal what to try with a new mount.
// It works after standard error has become the log, and must be called once.
func prepareHints(shown *tree.Tree, isModel bool, point string) (finish func(mounted bool)) {
	if term.Width(os.Stderr) == 0 || filepath.Base(os.Args[0]) == mountHelperName {
		return func(bool) {}
	}
	fd, err := unix.FcntlInt(os.Stderr.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return func(bool) {}
	}
	terminal := os.NewFile(uintptr(fd), "terminal")
	table := term.NewTable("", "")
	for _, hint := range mountHints(tree.FS{Root: shown.Root}, isModel, point) {
		table.Add("  "+hint[0], "# "+hint[1])
	}
	return func(mounted bool) {
		defer terminal.Close()
		if mounted {
			fmt.Fprintln(terminal, "Mounted. Views such as TENSOR.npy and model.gguf open by name, though ls omits them. Try:")
			_ = table.Write(terminal) // the mount works all the same
		}
	}
}

// mountHints returns commands, each with what it shows. It does not list a folder, which can take long.
func mountHints(shown tree.FS, isModel bool, point string) [][2]string {
	at := func(name string) string { return shellWord(filepath.Join(point, name)) }
	unmount := [2]string{"modelfs umount " + at("."), "when you are done"}
	if !isModel {
		return [][2]string{
			{"modelfs ls " + at("."), "the models; each is a directory"},
			{"modelfs info " + at("MODEL"), "the views of one"},
			unmount,
		}
	}
	hints := [][2]string{{"ls " + at("."), "the tensors"}}
	if sample := sampleSlice(shown); sample != "" {
		hints = append(hints, [2]string{"cat " + at(sample), "a few values"})
	}
	return append(hints, [2]string{"modelfs info " + at("."), "this model's views"}, unmount)
}

// sampleSlice returns the name of a few values, as text, of one of the last tensors in the listing, or "".
func sampleSlice(shown tree.FS) string {
	const tries = 4
	entries, _ := shown.Root.List()
	for i := len(entries) - 1; i >= max(len(entries)-tries, 0); i-- {
		name := entries[i].Name
		for _, slice := range []string{"[0,0:4].txt", "[0:4].txt"} {
			sample := strings.TrimSuffix(name, path.Ext(name)) + slice
			if _, err := fs.Stat(shown, sample); err == nil {
				return sample
			}
		}
	}
	return ""
}

// shellWord quotes a word if a shell would change it.
func shellWord(word string) string {
	if plain, _ := regexp.MatchString(`^[\w./:%+@-]+$`, word); plain {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
