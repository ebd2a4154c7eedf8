package source_test

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/internal/modeltest"
)

func TestAConsultedFileCountsForTheVersionButIsNotHeld(t *testing.T) {
	storage := newBucket("m/index")
	files := source.NewSetOn(storage)
	defer files.Close()
	var size int64
	must(t, source.Consult(files.Folder("m"), "index", func(in source.Input) error {
		size = in.Size()
		return nil
	}))
	if want := len(storage.MapFS["m/index"].Data); size != int64(want) || storage.open.Load() != 0 {
		t.Errorf("saw %d of %d bytes, and left %d files open", size, want, storage.open.Load())
	}
	before := files.Stale()
	storage.MapFS["m/index"].Data = []byte("changed")
	if before || !files.Stale() {
		t.Errorf("stale is %v before a change and %v after", before, files.Stale())
	}
}

func TestTargetIsWhereALinkLeads(t *testing.T) {
	folder := t.TempDir()
	target := modeltest.WriteFile(t, folder+"/blobs/1234", nil)
	must(t, os.Symlink("blobs/1234", folder+"/model"))
	files := source.NewSet()
	defer files.Close()
	for name, want := range map[string]string{"model": target, "blobs/1234": ""} {
		in, err := files.Folder(folder).Open(name)
		must(t, err)
		if got := in.Target(); got != want {
			t.Errorf("%s leads to %q, want %q", name, got, want)
		}
	}
}

func TestWhichErrorsAreTransient(t *testing.T) {
	for cause, want := range map[error]bool{
		blob.ErrChanged:     true,
		blob.ErrFault:       true,
		&source.Error{}:     true,
		blob.ErrTruncated:   false,
		fs.ErrNotExist:      false,
		errors.New("wrong"): false,
	} {
		if got := source.IsTransient(errors.Join(errors.New("model"), cause)); got != want {
			t.Errorf("%T: got %v", cause, got)
		}
	}
}
