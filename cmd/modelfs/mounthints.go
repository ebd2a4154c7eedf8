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
	"modelfs/formats/transform/hf/family"
	"modelfs/fusefs/tree"
	"modelfs/internal/text"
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
	model, place := f.mainModel(root)
	hints, notes := mountHints(tree.FS{Root: shown.Root}, place, point), f.conversionNotes(model)
	return func() {
		defer terminal.Close()
		fmt.Fprintln(terminal, "Mounted. ls omits views such as TENSOR.npy, model.gguf and hf/, which open\n"+
			"by name. Try:")
		_ = hints.Write(terminal) // the mount works all the same
		for _, note := range notes {
			fmt.Fprintln(terminal, "model.gguf: "+text.Printable(note))
		}
	}
}

// conversionNotes returns what pack would say of a checkpoint's GGUF, as that it lacks the vision tower.
func (f *mountFlags) conversionNotes(model *catalog.Model) []string {
	if model == nil || f.steps.KeepNames || quantizes(f.steps) { // edits that convert have said it already
		return nil
	}
	opened, err := f.load(model)
	if err != nil { // whoever reads the mount is told
		return nil
	}
	defer opened.Close()
	return family.Notes(opened.Container)
}

// mainModel returns the one model that root stands for and where the tree has it, or nothing for a library.
func (f *mountFlags) mainModel(root catalog.Entry) (_ *catalog.Model, place string) {
	if root.Model != nil {
		return root.Model, "."
	}
	// A folder without a checkpoint's settings is not listed, which could take long.
	folder := root.Folder.Path()
	if _, err := os.Stat(folder + "/config.json"); err != nil && !source.IsURL(folder) {
		return nil, ""
	}
	if model, _ := f.models.Main(root.Folder); model != nil {
		return model, model.Place
	}
	return nil, ""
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
