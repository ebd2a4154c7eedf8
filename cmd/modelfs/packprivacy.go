package main

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"
)

// explainPrivacy says why the new file out has fewer readers than the umask and the main source
// allow. PEFT, for one, saves adapters for their owner alone.
func (f *packFlags) explainPrivacy(model *openedModel, out string) {
	causes := model.Files.Restricted()
	if len(causes) == 0 || !f.edits.any() {
		return
	}
	written, err := os.Stat(out)
	if err != nil { // it has been moved already
		return
	}
	unedited, err := f.loadUnedited(model.Model)
	if err != nil { // the file is written all the same
		return
	}
	defer unedited.Close()
	own, expected := unedited.Files.Restricted(), unedited.Files.Readers()
	causes = slices.DeleteFunc(causes, func(path string) bool { return slices.Contains(own, path) })
	withheld := expected.Perm(false) &^ umask() &^ written.Mode()
	if len(causes) > 0 && withheld != 0 && expected != model.Files.Readers() {
		say(fmt.Sprintf("%s has mode %o, so that it is no more readable than %s; chmod shares it",
			out, written.Mode().Perm(), causes[0]))
	}
}

// umask can be read only by setting it. A file that is created meanwhile is private.
func umask() fs.FileMode {
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return fs.FileMode(mask)
}
