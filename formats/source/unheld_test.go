package source_test

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/source"
)

func TestAnUnheldFileIsOfOneVersion(t *testing.T) {
	for name, change := range map[string]func(path string) error{
		"rewritten": func(path string) error { return os.WriteFile(path, []byte("new"), 0o644) },
		"deleted":   os.Remove,
	} {
		folder, files := t.TempDir(), source.NewSet()
		if err := os.WriteFile(folder+"/f", []byte("old"), 0o644); err != nil {
			t.Fatal(err)
		}
		in, err := source.OpenUnheld(files.Folder(folder), "f")
		if err != nil {
			t.Fatal(err)
		}
		if got, err := blob.ReadAll(in); string(got) != "old" || err != nil || files.Stale() || !files.Holds(folder+"/f") {
			t.Errorf("got %q, %v, or the set does not know the file", got, err)
		}
		if err := change(folder + "/f"); err != nil {
			t.Fatal(err)
		}
		if _, err := blob.ReadAll(in); !errors.Is(err, blob.ErrChanged) || !files.Stale() {
			t.Errorf("%s: got %v", name, err)
		}
		files.Close()
		if _, err := blob.ReadAll(in); !errors.Is(err, fs.ErrClosed) {
			t.Errorf("closed: got %v", err)
		}
	}
}
