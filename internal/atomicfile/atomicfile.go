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
	options Options
	handle  *os.File
	// temporary is the file's present name, if it has one.
	temporary        string
	written, flushed int64
}

// Options adjust [Create].
type Options struct {
	// Replace lets the file take the place of another, whose owner, group, mode and access list it gets.
	// Otherwise a file that is in the way, now or at [File.Commit], stays, and the error matches [fs.ErrExist].
	Replace bool
	// Private keeps a file that replaces none from everybody but its owner and Group.
	Private bool
	// Group, unless nil, is the ID of the one group that may use a private file.
	Group *uint32

	// named acts as if the file system had no unnamed files.
	named bool
}

// Create begins a file of the given size that is to appear at path. The caller must call [File.Close].
func Create(path string, size int64, options Options) (*File, error) {
	f := &File{path: path, options: options}
	old, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = f.openNew()
	case err != nil:
	case !old.Mode().IsRegular():
		err = errors.New("it is a folder, a link or a device; name an ordinary file")
	case !options.Replace:
		err = fs.ErrExist
	default:
		err = f.openLike(old)
	}
	if err != nil {
		return nil, cause(err)
	}
	if err := reserve(f.handle, size); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// open creates the file with a mode that the umask, or the folder's default access list, may narrow.
func (f *File) open(mode fs.FileMode) (err error) {
	if !f.options.named {
		f.handle, err = openUnnamed(f.folder(), mode)
		if err == nil {
			return nil
		}
	}
	f.temporary = f.hiddenName()
	f.handle, err = os.OpenFile(f.temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	return err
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
	f.handle.Close() // at once: a reader who comes before a writer's close must take it for a change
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
		if err := linkUnnamed(f.handle, f.path); !f.options.Replace || !errors.Is(err, fs.ErrExist) {
			return err
		}
		// No call puts an unnamed file in the place of another.
		f.temporary = f.hiddenName()
		if err := linkUnnamed(f.handle, f.temporary); err != nil {
			return err
		}
	}
	if f.options.Replace {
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
