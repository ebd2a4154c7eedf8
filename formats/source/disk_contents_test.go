package source_test

import (
	"os"
	"testing"
	"time"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/internal/modeltest"
)

func TestOnlyLinksToOneVersionOfAFileAreKnownToBeEqual(t *testing.T) {
	folder := t.TempDir() + "/"
	open := func(name string) blob.Blob {
		files := source.NewSet()
		t.Cleanup(files.Close)
		in, err := files.Open(folder + name)
		must(t, err)
		if files.Tally().Remote {
			t.Skip("the temporary folder is not on a local disk")
		}
		return in.Blob
	}
	path := modeltest.WriteFile(t, folder+"a", []byte("same"))
	other := modeltest.WriteFile(t, folder+"other", []byte("else"))
	info, err := os.Stat(path)
	must(t, err, os.Link(path, folder+"hard"), os.Symlink("a", folder+"soft"))
	must(t, os.Chtimes(other, info.ModTime(), info.ModTime()))
	first := open("a")
	for name, want := range map[string]bool{"a": true, "hard": true, "soft": true, "other": false} {
		if got := blob.KnownEqual(first, open(name)); got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
	time.Sleep(20 * time.Millisecond) // past a tick of the kernel's coarse clock
	must(t, os.WriteFile(path, []byte("else"), 0o644), os.Chtimes(path, info.ModTime(), info.ModTime()))
	if blob.KnownEqual(first, open("a")) {
		t.Error("a file that was overwritten as by cp -p is taken for its old version")
	}
}
