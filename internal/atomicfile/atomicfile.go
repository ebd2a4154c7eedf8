// Package atomicfile writes a file so that its path shows either what it did before or the whole
// new contents, whatever happens to the process or the machine.
//
// Where the file system allows it, the file has no name until it is complete, so that not even
// kill -9 leaves anything behind. Elsewhere it has a hidden name beside its final one.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// writebackStep is how much is written before the disk is told to start on it.
const writebackStep = 8 << 20

// A File is a file under construction. Its errors name no path, since only the final one would
// mean anything to a user.
type File struct {
	path    string
	replace bool
	handle  *os.File
	// temporary is the file's present name, if it has one.
	temporary        string
	written, flushed int64
}

// Create begins a file of the given size that is to appear at path. Unless replace is set, a file
// that is there now or at [File.Commit] stays, and the error matches [fs.ErrExist].
// The caller must call [File.Close].
func Create(path string, size int64, replace bool) (*File, error) {
	return create(path, size, replace, openUnnamed)
}

func create(path string, size int64, replace bool, openUnnamed func(folder string, mode fs.FileMode) (*os.File, error)) (*File, error) {
	mode := fs.FileMode(0o666)
	old, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, cause(err)
	case !old.Mode().IsRegular():
		return nil, errors.New("it is a folder, a link or a device; name an ordinary file")
	case !replace:
		return nil, fs.ErrExist
	default:
		mode = old.Mode().Perm()
	}
	f := &File{path: path, replace: replace}
	if f.handle, err = openUnnamed(f.folder(), mode); err != nil {
		f.temporary = f.hiddenName()
		if f.handle, err = os.OpenFile(f.temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode); err != nil {
			return nil, cause(err)
		}
	}
	if old != nil {
		_ = f.handle.Chmod(mode) // only undoes the umask, and not every file system has modes
	}
	if err := reserve(f.handle, size); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// folder does not clean the path: after a link, ".." leads elsewhere than the text suggests.
func (f *File) folder() string {
	folder, _ := filepath.Split(f.path)
	return folder + "."
}

func (f *File) hiddenName() string {
	return fmt.Sprintf("%s/.modelfs-%016x.tmp", f.folder(), rand.Uint64())
}

// Write appends to the file.
func (f *File) Write(p []byte) (int, error) {
	n, err := f.handle.Write(p)
	f.written += int64(n)
	if whole := f.written - f.written%writebackStep; whole > f.flushed {
		startWriteback(f.handle, f.flushed, whole-f.flushed)
		f.flushed = whole
	}
	return n, cause(err)
}

// Commit waits until the contents are on the disk. Then, unless proceed fails, it gives the file
// its name and waits for that too.
func (f *File) Commit(proceed func() error) error {
	err := f.handle.Sync()
	if err == nil {
		err = proceed()
	}
	if err == nil {
		err = f.name()
	}
	if err != nil {
		return cause(err)
	}
	folder, err := os.Open(f.folder())
	if err != nil {
		return nil // a folder that may be written but not read cannot be synced
	}
	defer folder.Close()
	if err := folder.Sync(); !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return cause(err)
	}
	return nil
}

func (f *File) name() error {
	if f.temporary == "" {
		if err := linkUnnamed(f.handle, f.path); !f.replace || !errors.Is(err, fs.ErrExist) {
			return err
		}
		// No call puts an unnamed file in the place of another.
		f.temporary = f.hiddenName()
		if err := linkUnnamed(f.handle, f.temporary); err != nil {
			return err
		}
	}
	if f.replace {
		return os.Rename(f.temporary, f.path)
	}
	err := renameExclusive(f.temporary, f.path)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) { // as on NFS
		return os.Link(f.temporary, f.path)
	}
	return err
}

// Close releases the file, and discards it unless it was committed.
func (f *File) Close() {
	f.handle.Close()
	if f.temporary != "" {
		os.Remove(f.temporary)
	}
}

func cause(err error) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return err
}
