package catalog_test

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"modelfs/formats/blob"
	"modelfs/formats/catalog"
	"modelfs/formats/source"
)

// A memoryStorage calls beforeOpen with each path that it is about to open.
type memoryStorage struct {
	fstest.MapFS
	beforeOpen func(path string) error
}

type memoryFile struct{ blob.Blob }

func (memoryFile) Remote() bool { return true }
func (memoryFile) Close()       {}

func (s memoryStorage) Stat(path string) (source.Stamp, error) {
	info, err := fs.Stat(s.MapFS, filepath.Clean(path))
	if err != nil {
		return source.Stamp{}, err
	}
	return source.Stamp{Type: info.Mode().Type(), Size: info.Size(), Version: 1}, nil
}

func (s memoryStorage) Open(path string, _ source.Stamp) (source.File, error) {
	if err := s.beforeOpen(path); err != nil {
		return nil, err
	}
	return memoryFile{blob.Bytes(s.MapFS[filepath.Clean(path)].Data)}, nil
}

func TestAStalledFileDoesNotBlockItsFolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answered := make(chan struct{})
		storage := memoryStorage{fstest.MapFS{
			"f/sound": {Data: model()}, "f/stalled": {Data: model()}, "f/stalled.gguf": {Data: model()},
			"f/stalled.bin.index.json": {},
		}, func(path string) error {
			if path != "f/sound" {
				<-answered
			}
			return nil
		}}
		root, err := (&catalog.Catalog{Storage: storage, Patience: time.Second}).Root("f")
		if err != nil {
			t.Fatal(err)
		}
		wantListing := func(within time.Duration, want ...string) {
			t.Helper()
			start := time.Now()
			entries, err := root.Folder.Entries()
			var got []string
			for _, entry := range entries {
				got = append(got, entry.Name)
			}
			if took := time.Since(start); err != nil || took > within || !slices.Equal(got, want) {
				t.Errorf("got %q, %v after %v; want %q within %v", got, err, took, want, within)
			}
		}
		wantListing(2*time.Second, "sound", "stalled.bin.index.json", "stalled.gguf")
		wantListing(0, "sound", "stalled.bin.index.json", "stalled.gguf")
		close(answered)
		synctest.Wait()
		wantListing(0, "sound", "stalled", "stalled.bin.index.json", "stalled.gguf")
	})
}

// A stalledStorage does not answer a stat of a file until it is told to.
type stalledStorage struct {
	memoryStorage
	answered chan struct{}
}

func (s stalledStorage) Stat(path string) (source.Stamp, error) {
	if filepath.Ext(path) == ".gguf" {
		<-s.answered
	}
	return s.memoryStorage.Stat(path)
}

func TestTheDetailsOfStalledFilesCostNoFurtherWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storage := stalledStorage{memoryStorage{MapFS: fstest.MapFS{}}, make(chan struct{})}
		defer close(storage.answered)
		for i := range 10 {
			storage.MapFS[fmt.Sprintf("f/%d.gguf", i)] = &fstest.MapFile{Data: model()}
		}
		models, start := &catalog.Catalog{Storage: storage, Patience: time.Second}, time.Now()
		root, err := models.Root("f")
		if err != nil {
			t.Fatal(err)
		}
		entries, err := root.Folder.Entries()
		for _, entry := range entries {
			if path := entry.Model.Path; !models.Modified(path).IsZero() || models.Access(path).Others {
				t.Errorf("%s has a time, or is public", path)
			}
		}
		if took := time.Since(start); err != nil || len(entries) != 10 || took > time.Second {
			t.Errorf("got %d entries after %v: %v", len(entries), took, err)
		}
	})
}
