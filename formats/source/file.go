package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"

	"modelfs/formats/blob"
)

// clockTick is the longest step of the clock that Linux stamps files with.
const clockTick = 10 * time.Millisecond

var errIsFolder = errors.New("is a folder, not a file")

// A file is one version of a file on disk. It is read with pread and, on a local disk, also lent
// from a mapping. Elsewhere it is never mapped: a goroutine that waits in a page fault stalls the
// garbage collector, and with it every other reader.
type file struct {
	disk   *Disk
	path   string
	handle *os.File
	fd     int
	size   int64
	local  bool

	known   atomic.Pointer[Stamp] // the latest state that still had the contents of the first
	changed atomic.Bool

	mapOnce sync.Once
	mapping mmap.MMap

	// users counts the owner and the reads in progress. The last one out releases the file.
	users  atomic.Int64
	closed atomic.Bool
}

var _ blob.Lender = (*file)(nil)

// openPresent opens whatever file is at path, also while one replacement follows another.
func openPresent(disk *Disk, path string) (f *file, stamp Stamp, err error) {
	const attempts = 100
	for range attempts {
		if stamp, err = disk.Stat(path); err == nil {
			f, err = openFile(disk, path, stamp)
		}
		if !errors.Is(err, blob.ErrChanged) {
			break
		}
	}
	return f, stamp, err
}

// openFile opens the regular file that was just seen at path with the given stamp.
func openFile(disk *Disk, path string, seen Stamp) (*file, error) {
	switch {
	case seen.IsDir():
		return nil, errIsFolder
	case !seen.IsRegular():
		return nil, errors.New("is not a regular file; a model is read at random offsets, so save it to a file first")
	}
	// Should the path have become a pipe meanwhile, O_NONBLOCK keeps the call from waiting.
	handle, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	f := &file{disk: disk, path: path, handle: handle, fd: int(handle.Fd()), size: seen.Size}
	f.users.Store(1)
	f.known.Store(&seen)
	if now, err := f.stat(); err != nil || now != seen {
		f.close()
		return nil, blob.ErrChanged
	}
	f.local = isLocal(f.fd)
	f.outwaitWriters(seen)
	return f, nil
}

// outwaitWriters makes sure that any write not yet finished will show in the file's stamp.
func (f *file) outwaitWriters(seen Stamp) {
	// Before Linux 6.13, a second write within one tick leaves the times as they are.
	if age := time.Since(seen.ModTime()); 0 <= age && age < clockTick {
		time.Sleep(clockTick - age)
	}
	// A long write sets the time when it starts, and holds the inode lock that this seek waits for.
	if f.local {
		_, _ = unix.Seek(f.fd, 0, unix.SEEK_DATA)
	}
}

func (f *file) Size() int64 { return f.size }

func (f *file) stat() (Stamp, error) {
	var st unix.Stat_t
	err := uninterrupted(func() error { return unix.Fstat(f.fd, &st) })
	return stampOf(&st), err
}

func (f *file) ReadAt(p []byte, off int64) (int, error) {
	p, end := blob.Clip(p, off, f.size)
	if len(p) == 0 {
		return 0, end
	}
	if !f.use() {
		return 0, fmt.Errorf("%s: %w", f.path, fs.ErrClosed)
	}
	_, readErr := f.handle.ReadAt(p, off)
	if err := f.Return(); err != nil {
		return 0, err
	}
	if readErr != nil {
		return 0, fmt.Errorf("reading %s: %w", f.path, withoutPath(readErr))
	}
	return len(p), end
}

func (f *file) Lend(off int64, n int) ([]byte, blob.Loan) {
	if !f.local || !f.use() {
		return nil, nil
	}
	f.mapOnce.Do(func() {
		f.mapping, _ = mmap.MapRegion(f.handle, int(f.size), mmap.RDONLY, 0, 0) // on failure, pread will do
	})
	if f.mapping == nil {
		f.release()
		return nil, nil
	}
	return f.mapping[off:][:n:n], f
}

// Return checks the file after it was read. A writer moves the modification time before it moves
// the data, so a time that still stands proves that the bytes were the old ones.
func (f *file) Return() error {
	defer f.release()
	known := *f.known.Load()
	now, err := f.stat()
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	if now != known && !f.changed.Load() && !f.acceptRelabelling(known) {
		f.changed.Store(true)
	}
	if f.changed.Load() {
		return fmt.Errorf("%s: %w", f.path, blob.ErrChanged)
	}
	return nil
}

// acceptRelabelling reports whether the file was renamed, linked, deleted or given other
// permissions, but not written. A change time that none of these explains means that a writer put
// the old modification time back, as cp -p and rsync --inplace do.
func (f *file) acceptRelabelling(was Stamp) bool {
	time.Sleep(clockTick) // a rename changes the times, the link count and the path one after another
	now, err := f.stat()
	if err != nil || now.Size != was.Size || now.mtime != was.mtime {
		return false
	}
	if was.ctime = now.ctime; was == now && now.links > 0 {
		if atPath, _ := f.disk.Stat(f.path); atPath.SameFile(now) {
			return false
		}
	}
	f.known.Store(&now)
	return true
}

func (f *file) use() bool {
	for users := f.users.Load(); users > 0; users = f.users.Load() {
		if f.users.CompareAndSwap(users, users+1) {
			return true
		}
	}
	return false
}

func (f *file) release() {
	if f.users.Add(-1) > 0 {
		return
	}
	if f.mapping != nil {
		_ = f.mapping.Unmap() // fails only for a range that is not mapped
	}
	f.handle.Close()
}

func (f *file) close() {
	if !f.closed.Swap(true) {
		f.release()
	}
}

// withoutPath drops the operation and path that package os puts before a cause.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
