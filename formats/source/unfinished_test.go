package source_test

import (
	"os"
	"strings"
	"testing"

	"modelfs/formats/source"
	mt "modelfs/internal/modeltest"
)

func TestUnfinishedDownloadsAreRefused(t *testing.T) {
	long := strings.Repeat("m", 255)
	for _, test := range []struct{ file, beside, marker string }{
		{"m.gguf", "m.gguf.aria2", "m.gguf.aria2"},
		{"m.gguf", "m.gguf.st", "m.gguf.st"},
		{"m.gguf.part", "other", ".part"},
		{"0a.incomplete", "other", ".incomplete"},
		{"sha256-0a-partial", "other", "-partial"},
		{"m.gguf", "m.gguf.part", ""}, // a second download, which has not touched the first
		{"m.part.gguf", "other.aria2", ""},
		{long, "other", ""},
	} {
		folder := t.TempDir()
		path := mt.WriteFile(t, folder+"/real/"+test.file, []byte("x"))
		mt.WriteFile(t, folder+"/real/"+test.beside, nil)
		if err := os.Symlink(path, folder+"/link"); err != nil {
			t.Fatal(err)
		}
		files := source.NewSet()
		defer files.Close()
		_, direct := files.Open(path)
		_, linked := files.Open(folder + "/link")
		_, sibling := files.Folder(folder).Open("real/" + test.file)
		for _, err := range []error{direct, linked, sibling} {
			if (err != nil) != (test.marker != "") || source.IsTransient(err) ||
				err != nil && !strings.Contains(err.Error(), test.marker+" ") {
				t.Errorf("%+v: got %v", test, err)
			}
		}
		if _, err := files.Peek(path); err != nil {
			t.Errorf("%+v: peeking: %v", test, err)
		}
	}
}

func TestASetIsStaleOnceTheMarkerGoes(t *testing.T) {
	path := mt.WriteFile(t, t.TempDir()+"/m.gguf", []byte("x"))
	marker := mt.WriteFile(t, path+".aria2", nil)
	files := source.NewSet()
	defer files.Close()
	if _, err := files.Open(path); err == nil || files.Stale() {
		t.Fatalf("got %v, and stale is %v", err, files.Stale())
	}
	if err := os.Remove(marker); err != nil || !files.Stale() {
		t.Errorf("not stale: %v", err)
	}
}
