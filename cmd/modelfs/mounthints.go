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
	"modelfs/formats/catalog"
	"modelfs/formats/source"
	"modelfs/fusefs/tree"
)

// prepareHints returns a function that tells a person on a terminal what to try with a new mount.
// It works after standard error has become the log.
func (f *mountFlags) prepareHints(shown *tree.Tree, root catalog.Entry, point string) (say func()) {
	if term.Width(os.Stderr) == 0 || filepath.Base(os.Args[0]) == mountHelperName {
		return func() {}
	}
	fd, err := unix.FcntlInt(os.Stderr.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return func() {}
	}
	terminal := os.NewFile(uintptr(fd), "terminal")
	hints := mountHints(tree.FS{Root: shown.Root}, f.mainPlace(root), point)
	return func() {
		defer terminal.Close()
		fmt.Fprintln(terminal, "Mounted. Views such as TENSOR.npy open by name, though ls omits them. Try:")
		_ = hints.Write(terminal) // the mount works all the same
	}
}

// mainPlace returns where the tree has the one model that root stands for, or "" for a library.
func (f *mountFlags) mainPlace(root catalog.Entry) string {
	if root.Model != nil {
		return "."
	}
	// A folder without a checkpoint's settings is not listed, which could take long.
	folder := root.Folder.Path()
	if _, err := os.Stat(folder + "/config.json"); err != nil && !source.IsURL(folder) {
		return ""
	}
	if model, _ := f.models.Main(root.Folder); model != nil {
		return model.Place
	}
	return ""
}

// mountHints returns commands, each with a comment on what it shows.
func mountHints(shown tree.FS, place, point string) *term.Table {
	hints := term.NewTable("", "")
	add := func(command, name, comment string) {
		hints.Add("  "+command+" "+shellWord(filepath.Join(point, name)), "# "+comment)
	}
	if place == "" {
		add("modelfs ls", ".", "the models; each is a directory")
		add("modelfs info", "MODEL", "the views of one")
	} else {
		add("ls", place, "the tensors")
		if sample := sampleSlice(shown, place); sample != "" {
			add("cat", sample, "a few values")
		}
		add("modelfs info", place, "this model's views")
	}
	add("modelfs umount", ".", "when you are done")
	return hints
}

// sampleSlice returns the path of a few values, as text, of one of the last tensors in a listing, or "".
func sampleSlice(shown tree.FS, place string) string {
	const tries = 4
	entries, _ := fs.ReadDir(shown, place)
	for i := len(entries) - 1; i >= max(len(entries)-tries, 0); i-- {
		name := path.Join(place, entries[i].Name())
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
