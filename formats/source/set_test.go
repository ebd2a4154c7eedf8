package source_test

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"

	"modelfs/formats/blob"
	"modelfs/formats/source"
)

var errUnavailable = errors.New("503 Service Unavailable")

// A bucket is a storage in memory, in which a file's contents are its version.
type bucket struct {
	fstest.MapFS
	// before may fail or stall an operation.
	before func(operation, path string) error
	open   atomic.Int64
}

func newBucket(names ...string) *bucket {
	b := &bucket{MapFS: fstest.MapFS{}, before: func(string, string) error { return nil }}
	for _, name := range names {
		b.put(name, name)
	}
	return b
}

func (b *bucket) put(name, text string) { b.MapFS[name] = &fstest.MapFile{Data: []byte(text)} }

func (b *bucket) Stat(path string) (source.Stamp, error) {
	if err := b.before("stat", path); err != nil {
		return source.Stamp{}, err
	}
	info, err := b.MapFS.Stat(strings.TrimSuffix(path, "/."))
	switch {
	case err != nil:
		return source.Stamp{}, err
	case info.IsDir():
		return source.Stamp{Type: fs.ModeDir, Version: len(b.MapFS)}, nil
	}
	return source.Stamp{Size: info.Size(), Version: string(b.MapFS[path].Data)}, nil
}

func (b *bucket) ReadDir(path string) ([]fs.DirEntry, error) {
	if err := b.before("list", path); err != nil {
		return nil, err
	}
	return b.MapFS.ReadDir(strings.TrimSuffix(path, "/."))
}

func (b *bucket) Open(path string, version source.Stamp) (source.File, error) {
	if err := b.before("open", path); err != nil {
		return nil, err
	}
	b.open.Add(1)
	return object{blob.Bytes(version.Version.(string)), b, path}, nil
}

type object struct {
	blob.Blob
	in   *bucket
	path string
}

func (o object) Remote() bool { return true }
func (o object) Close()       { o.in.open.Add(-1) }

func (o object) ReadAt(p []byte, off int64) (int, error) {
	if err := o.in.before("read", o.path); err != nil {
		return 0, err
	}
	return o.Blob.ReadAt(p, off)
}

// load opens a file, lists its folder and reads it.
func load(files *source.Set, path string) (string, error) {
	in, err := files.Open(path)
	if err != nil {
		return "", err
	}
	if _, err := in.Siblings.List("."); err != nil {
		return "", err
	}
	data, err := blob.ReadAll(in)
	return string(data), err
}

func TestAFailureOfTheStorageIsNoFactAboutAFile(t *testing.T) {
	for _, failing := range []string{"stat", "open", "list", "read"} {
		storage := newBucket("m")
		files, healthy := source.NewSetOn(storage), storage.before
		storage.before = func(operation, _ string) error {
			if operation == failing {
				return errUnavailable
			}
			return nil
		}
		if _, err := load(files, "m"); !source.IsTransient(err) || !errors.Is(err, errUnavailable) {
			t.Errorf("a failing %s gave %v", failing, err)
		}
		storage.before = healthy
		if got, err := load(files, "m"); got != "m" || err != nil || files.Tally().Files != 1 {
			t.Errorf("after a failing %s: %q, %v, %+v", failing, got, err, files.Tally())
		}
		files.Close()
	}
}

func TestAbsenceIsAFactForTheLifeOfASet(t *testing.T) {
	storage := newBucket("folder/m")
	files := source.NewSetOn(storage)
	for _, path := range []string{"absent", "folder", "absent"} {
		if _, err := files.Open(path); err == nil || source.IsTransient(err) || !strings.HasPrefix(err.Error(), path) {
			t.Errorf("%s gave %v", path, err)
		}
		storage.put("absent", "")
	}
	if !files.Stale() {
		t.Error("a file has come, but the set is not stale")
	}
}

type failingReader struct{}

func (failingReader) ReadAt([]byte, int64) (int, error) { return 0, errUnavailable }

func TestGuardMarksFailuresButNotTheEnd(t *testing.T) {
	_, err := blob.ReadAll(source.Guard(io.NewSectionReader(failingReader{}, 0, 1)))
	if !source.IsTransient(err) || err.Error() != errUnavailable.Error() {
		t.Errorf("a failing read gave %v", err)
	}
	err = blob.Fill(source.Guard(blob.Bytes("a")), make([]byte, 2), 0)
	if source.IsTransient(err) || !errors.Is(err, blob.ErrTruncated) {
		t.Errorf("a read past the end gave %v", err)
	}
}

func TestAStalledFileHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storage, resume := newBucket("stalled", "sound"), make(chan struct{})
		storage.before = func(operation, path string) error {
			if operation == "open" && path == "stalled" {
				<-resume
			}
			return nil
		}
		files, late := source.NewSetOn(storage), make(chan error)
		go func() {
			_, err := files.Open("stalled")
			late <- err
		}()
		synctest.Wait()
		if got, err := load(files, "sound"); got != "sound" || files.Stale() || !files.Tally().Remote {
			t.Errorf("got %q, %v, %+v", got, err, files.Tally())
		}
		files.Close()
		close(resume)
		if err := <-late; !errors.Is(err, fs.ErrClosed) || storage.open.Load() != 0 {
			t.Errorf("the stalled open gave %v, and %d files are left open", err, storage.open.Load())
		}
	})
}

func TestAVersionCoversTheOpenedFilesAndNothingElse(t *testing.T) {
	storage := newBucket("a", "b")
	version := func(paths ...string) uint64 {
		files := source.NewSetOn(storage)
		defer files.Close()
		for _, path := range paths {
			_, err := load(files, path)
			must(t, err)
		}
		return files.Tally().Version
	}
	model, view := version("a"), version("a", "b")
	storage.put("unrelated", "")
	if model == view || version("a") != model || version("b", "a", "b") != view {
		t.Error("a version depends on the folder or the order, or not on a file")
	}
	storage.put("b", "a")
	if version("a") != model || version("a", "b") == view {
		t.Error("want a new version only where the changed file was opened")
	}
	storage.put("a", "b")
	if version("a", "b") == view {
		t.Error("two files changed places unnoticed")
	}
}

func TestADependencyCountsForTheVersionAlone(t *testing.T) {
	storage := newBucket("origin")
	first, second := source.NewSetOn(storage), source.NewSetOn(storage)
	_, firstErr := first.Depend("origin")
	storage.put("origin", "new")
	_, secondErr := second.Depend("origin")
	must(t, firstErr, secondErr)
	if tally := first.Tally(); tally.Version == second.Tally().Version || tally.Bytes != 0 || !first.Stale() {
		t.Errorf("tally %+v, stale %v", tally, first.Stale())
	}
}

func TestAListingFollowsItsFolder(t *testing.T) {
	storage := newBucket("m/b", "m/a/inner")
	files := source.NewSetOn(storage)
	entries, err := files.Folder("m").List(".")
	must(t, err)
	if !slices.Equal(entries, []source.Entry{{Name: "a", IsDir: true}, {Name: "b"}}) || files.Stale() {
		t.Errorf("got %v, stale %v", entries, files.Stale())
	}
	storage.put("m/c", "")
	if !files.Stale() {
		t.Error("a name has come, but the set is not stale")
	}
}
