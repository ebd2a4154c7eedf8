//go:build linux || darwin

package source

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"modelfs/formats/blob"
)

// A diskFile is one version of a file on disk. It is read with pread and, on a local disk, also lent
// from a mapping. Elsewhere it is never mapped: a goroutine that waits in a page fault stalls the
// garbage collector, and with it every other reader.
type diskFile struct {
	disk   *Disk
	path   string
	opened status
	local  bool

	known   atomic.Pointer[status] // the latest status that still had the contents of the first
	changed atomic.Bool
	watch   atomic.Pointer[watch]
	// hadWriter says that the file was open for writing when its watch began.
	hadWriter bool

	// handle is used until the file is unheld. After that, each read opens one of its own.
	handle *handle
	unheld sync.Once
	closed atomic.Bool
}

// Open implements [Storage].
func (d *Disk) Open(path string, version Stamp) (File, error) {
	f := &diskFile{disk: d, path: path, opened: statusOf(version)}
	f.known.Store(&f.opened)
	h, found, err := f.openHandle()
	if err != nil {
		return nil, err
	}
	if found != f.opened {
		h.release()
		return nil, blob.ErrChanged
	}
	f.handle, f.local = h, isLocal(h.fd)
	f.awaitWrites()
	return withReadAhead(f), nil
}

func (f *diskFile) openHandle() (*handle, status, error) {
	// Should the path have become a pipe meanwhile, O_NONBLOCK keeps the call from waiting.
	file, err := os.OpenFile(f.path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, status{}, err
	}
	h := &handle{of: f, file: file, fd: int(file.Fd())}
	h.users.Store(1)
	found, _ := fstat(h.fd) // a failure shows as another file
	return h, found, nil
}

func (f *diskFile) Size() int64 { return f.opened.size }

func (f *diskFile) Remote() bool { return !f.local }

// ContentID is shared by the links to one version of a file. Only a local disk's inode numbers are
// known to be unique.
func (f *diskFile) ContentID() string {
	if !f.local {
		return ""
	}
	return fmt.Sprint("disk ", f.opened)
}

func (f *diskFile) ReadAt(p []byte, off int64) (int, error) {
	p, end := blob.Clip(p, off, f.Size())
	if len(p) == 0 {
		return 0, end
	}
	h, err := f.acquire()
	if err != nil {
		return 0, err
	}
	_, err = h.file.ReadAt(p, off)
	err = cmp.Or(h.Return(), storageError(f.path, err))
	if err != nil {
		return 0, err
	}
	return len(p), end
}

// acquire returns a handle that the caller must return or release.
func (f *diskFile) acquire() (*handle, error) {
	if f.closed.Load() {
		return nil, fs.ErrClosed
	}
	if f.handle.use() {
		return f.handle, nil
	}
	if !f.isAtPath() { // this also stops at the fence
		return nil, blob.ErrChanged
	}
	h, found, err := f.openHandle()
	if err == nil && found.inode != f.opened.inode {
		h.release()
		return nil, blob.ErrChanged
	}
	return h, err
}

func (f *diskFile) isAtPath() bool {
	stamp, _ := f.disk.Stat(f.path)
	return statusOf(stamp).inode == f.opened.inode
}

func (f *diskFile) Lend(off int64, n int) ([]byte, blob.Loan) {
	h := f.handle
	if !f.local || !h.use() {
		return nil, nil
	}
	lent := h.lend(off, n)
	if lent == nil {
		h.release()
		return nil, nil
	}
	return lent, h
}

// maxHeldFiles is how many of one model's files stay open. It leaves half of the descriptors free
// beside two models, as diff has them.
func maxHeldFiles() int {
	var descriptors unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &descriptors) // fails only for an unknown resource
	return int(min(descriptors.Cur/4, 480))
}

func (f *diskFile) unhold() { f.unheld.Do(f.handle.release) }

func (f *diskFile) Close() {
	f.closed.Store(true)
	f.endWatch()
	f.unhold()
}

// A handle is a descriptor of a file and its mapping, which last until their last user is done.
type handle struct {
	of    *diskFile
	file  *os.File
	fd    int
	users atomic.Int64

	mapOnce sync.Once
	mapping
}

// use adds a user, unless the last one has left.
func (h *handle) use() bool {
	for users := h.users.Load(); users > 0; users = h.users.Load() {
		if h.users.CompareAndSwap(users, users+1) {
			return true
		}
	}
	return false
}

// Return implements [blob.Loan].
func (h *handle) Return() error {
	defer h.release()
	if h.lost.Load() {
		return storageError(h.of.path, blob.ErrFault)
	}
	return storageError(h.of.path, h.of.check(h.fd))
}

func (h *handle) release() {
	if h.users.Add(-1) > 0 {
		return
	}
	h.unmap()
	h.file.Close()
}
