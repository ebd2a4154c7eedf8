package source_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/source"
	"modelfs/internal/modeltest"
)

var original = bytes.Repeat([]byte("original"), 4096)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func openOriginal(t *testing.T) (path string, files *source.Set, in source.Input) {
	t.Helper()
	path, files = modeltest.WriteFile(t, filepath.Join(t.TempDir(), "model"), original), source.NewSet()
	t.Cleanup(files.Close)
	in, err := files.Open(path)
	must(t, err)
	return path, files, in
}

// bothWays reads a blob with pread and from its mapping.
func bothWays(b blob.Blob) (read, lent []byte, readErr, lendErr error) {
	read, readErr = blob.ReadAll(b)
	lendErr = blob.Borrow(func(in *blob.Loans) error {
		p, err := in.Get(b, 0, int(b.Size()))
		lent = bytes.Clone(p)
		return err
	})
	return read, lent, readErr, lendErr
}

// wantOriginal requires that b still reads as it did.
func wantOriginal(t *testing.T, b blob.Blob) {
	t.Helper()
	read, lent, readErr, lendErr := bothWays(b)
	must(t, readErr, lendErr)
	if !bytes.Equal(read, original) || !bytes.Equal(lent, original) {
		t.Error("the bytes are not the old ones")
	}
}

// wantChanged requires that b no longer reads.
func wantChanged(t *testing.T, b blob.Blob) {
	t.Helper()
	_, _, readErr, lendErr := bothWays(b)
	if !errors.Is(readErr, blob.ErrChanged) || !errors.Is(lendErr, blob.ErrChanged) {
		t.Errorf("want ErrChanged; the read gave %v and the loan %v", readErr, lendErr)
	}
}

type change = func(path string) error

func overwrite(path string) error { return os.WriteFile(path, bytes.ToUpper(original), 0) }

// keepingTimes makes a change and puts the file's times back, as cp -p does.
func keepingTimes(write change) change {
	return func(path string) error {
		before, err := os.Stat(path)
		return errors.Join(err, write(path), os.Chtimes(path, before.ModTime(), before.ModTime()))
	}
}

func inTurn(changes ...change) change {
	return func(path string) (err error) {
		for _, apply := range changes {
			err = errors.Join(err, apply(path))
		}
		return err
	}
}

func chmod(mode fs.FileMode) change { return func(path string) error { return os.Chmod(path, mode) } }

func link(path string) error { return os.Link(path, path+"2") }

// eachChange opens a new file for each change, with and without a watch, and checks it afterwards.
func eachChange(t *testing.T, changes map[string]change, check func(*testing.T, blob.Blob)) {
	for name, apply := range changes {
		for _, watched := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/watched=%v", name, watched), func(t *testing.T) {
				path, files, in := openOriginal(t)
				if watched {
					files.Watch()
				}
				must(t, apply(path))
				check(t, in.Blob)
				if !files.Stale() {
					t.Error("the set is not stale")
				}
			})
		}
	}
}

func TestAFileChangedInPlaceFails(t *testing.T) {
	eachChange(t, map[string]change{
		"overwritten":              overwrite,
		"truncated":                func(path string) error { return os.Truncate(path, 100) },
		"cut within its last page": func(path string) error { return os.Truncate(path, int64(len(original)-1)) },
		"its time put back":        keepingTimes(overwrite),
		"and its mode changed":     inTurn(keepingTimes(overwrite), chmod(0o600)),
	}, wantChanged)
}

func TestAFileThatChangedItsNameStaysReadable(t *testing.T) {
	eachChange(t, map[string]change{
		"deleted": os.Remove,
		"renamed": func(path string) error { return os.Rename(path, path+"2") },
		"linked":  link,
		"replaced": func(path string) error {
			return errors.Join(os.WriteFile(path+"2", []byte("new"), 0o644), os.Rename(path+"2", path))
		},
	}, wantOriginal)
}

// manyFiles are more than a model keeps open.
const manyFiles = 481

func TestAnUnheldFileIsOfOneVersion(t *testing.T) {
	for name, apply := range map[string]change{"overwritten": overwrite, "deleted": os.Remove} {
		t.Run(name, func(t *testing.T) {
			path, files := modeltest.WriteFile(t, t.TempDir()+"/f", original), source.NewSet()
			in, err := source.OpenAmong(files.Folder(filepath.Dir(path)), "f", manyFiles)
			must(t, err)
			wantOriginal(t, in.Blob)
			if files.Stale() || !files.Holds(path) {
				t.Error("the set does not know the file")
			}
			must(t, apply(path))
			wantChanged(t, in.Blob)
			files.Close()
			if _, err := blob.ReadAll(in); !errors.Is(err, fs.ErrClosed) || !files.Stale() {
				t.Errorf("after Close the read gave %v, or the set is not stale", err)
			}
		})
	}
}

// Otherwise a second write could get the same time, on a kernel before 6.13.
func TestOpenOutlastsTheClockTickOfAWrite(t *testing.T) {
	path, files := modeltest.WriteFile(t, t.TempDir()+"/f", original), source.NewSet()
	defer files.Close()
	written := time.Now()
	must(t, os.Chtimes(path, written, written))
	_, err := files.Open(path)
	must(t, err)
	if age := time.Since(written); age < 10*time.Millisecond {
		t.Errorf("the file was open %v after it was written", age)
	}
}

func TestAFileOpensWhileItIsBeingReplaced(t *testing.T) {
	path := modeltest.WriteFile(t, t.TempDir()+"/model", original)
	replaced := make(chan error)
	go func() {
		var err error
		for i := 0; i < 3000 && err == nil; i++ {
			// The old time spares each open its wait for recent writers.
			err = errors.Join(
				os.WriteFile(path+"2", nil, 0o644),
				os.Chtimes(path+"2", time.Time{}, time.Unix(int64(i), 0)),
				os.Rename(path+"2", path))
		}
		replaced <- err
	}()
	var failure error
	for {
		select {
		case err := <-replaced:
			must(t, err, failure)
			return
		default:
			files := source.NewSet()
			_, err := files.Open(path)
			failure = cmp.Or(failure, err)
			files.Close()
		}
	}
}

func TestAFaultInsideAKernelIsAnError(t *testing.T) {
	path, _, file := openOriginal(t)
	err := blob.Borrow(func(in *blob.Loans) error {
		halves, err := in.Get(file.Blob, 0, len(original))
		must(t, err, os.Truncate(path, 0))
		codec.F16.Decode(make([]float32, len(halves)/2), halves)
		return nil
	})
	if !errors.Is(err, blob.ErrChanged) {
		t.Errorf("got %v", err)
	}
}

func TestCloseWaitsForLoans(t *testing.T) {
	_, files, file := openOriginal(t)
	must(t, blob.Borrow(func(in *blob.Loans) error {
		lent, err := in.Get(file.Blob, 0, len(original))
		files.Close()
		if !bytes.Equal(lent, original) {
			t.Error("the loan did not outlive Close")
		}
		return err
	}))
	if _, err := blob.ReadAll(file); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("a read after Close: %v", err)
	}
}

func TestSiblings(t *testing.T) {
	target, _, _ := openOriginal(t)
	folder := t.TempDir()
	must(t, os.Symlink(target, folder+"/link"), os.Symlink("loop", folder+"/loop"))
	must(t, syscall.Mkfifo(folder+"/pipe", 0o644))
	files := source.NewSet()
	defer files.Close()
	in, err := files.Open(folder + "/link")
	must(t, err)
	for name, cause := range map[string]string{
		"model":    "no such file",
		"../model": "outside",
		target:     "outside",
		"loop":     "too many levels",
		"pipe":     "not a regular file",
	} {
		if _, err := in.Siblings.Open(name); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: want %q, got %v", name, cause, err)
		}
	}
	if files.Stale() {
		t.Error("stale before any change")
	}
	modeltest.WriteFile(t, folder+"/model", nil)
	if !files.Stale() {
		t.Error("a file that was absent has come, but the set is not stale")
	}
}

func TestResolveAgreesWithTheKernel(t *testing.T) {
	folder := t.TempDir()
	modeltest.WriteFile(t, folder+"/a/b/file", nil)
	must(t, os.Symlink("a/b", folder+"/deep"), os.Symlink(folder+"/deep/../b/file", folder+"/absolute"))
	t.Chdir(folder)
	for _, path := range []string{
		"deep/../b/file", "absolute", "./a//b/.", "deep/..", "/", "a/b/file/x", "deep/../deep", "a/b/file/..",
	} {
		got, _, err := new(source.Disk).Resolve(path)
		found, _ := os.Stat(got)
		if want, wantErr := os.Stat(path); (err == nil) != (wantErr == nil) || err == nil && !os.SameFile(found, want) {
			t.Errorf("%s: got %q, %v; the kernel says %v", path, got, err, wantErr)
		}
	}
}

func TestAbsoluteKeepsTheWayUp(t *testing.T) {
	folder, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Chdir(folder)
	for path, want := range map[string]string{
		"./a//b": folder + "/a/b",
		"a/../b": folder + "/a/../b",
		"/a":     "/a",
		"":       "",
	} {
		if got, err := source.Absolute(path); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", path, got, err)
		}
	}
}

func TestAListingLooksThroughLinks(t *testing.T) {
	folder, files := t.TempDir(), source.NewSet()
	must(t, os.Symlink(".", folder+"/folder"), os.Symlink("nowhere", folder+"/broken"))
	got, err := files.Folder(folder).List(".")
	if want := []source.Entry{{Name: "broken"}, {Name: "folder", IsDir: true}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := files.Folder(folder).List("broken"); !errors.Is(err, fs.ErrNotExist) || source.IsTransient(err) {
		t.Errorf("an absent folder gave %v", err)
	}
}

func TestTheFenceStopsEveryWayIn(t *testing.T) {
	folder, disk := t.TempDir(), new(source.Disk)
	must(t, disk.Fence("/dev"), os.Symlink("/dev", folder+"/link"))
	_, statErr := disk.Stat(folder + "/link/null")
	_, listErr := disk.ReadDir(folder + "/link")
	_, outsideErr := disk.Stat(folder)
	if !errors.Is(statErr, source.ErrFenced) || !errors.Is(listErr, source.ErrFenced) || outsideErr != nil {
		t.Errorf("stat: %v; list: %v; outside the fence: %v", statErr, listErr, outsideErr)
	}
}
