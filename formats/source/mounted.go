//go:build linux || darwin

package source

import (
	"cmp"
	"io"
	"io/fs"
	"sync"

	"modelfs/formats/blob"
	"modelfs/formats/source/internal/fetch"
)

// minAheadFile is the size from which reading ahead can save a round trip.
const minAheadFile = 1 << 20

// A mountedFile lies on a file system such as NFS or FUSE, and is read ahead as a URL is.
type mountedFile struct {
	*diskFile
	ahead farFile
}

// withReadAhead returns f itself if it is on a local disk.
func withReadAhead(f *diskFile) File {
	if f.local || f.Size() < minAheadFile {
		return f
	}
	source := fetch.Source{Size: f.Size(), Folder: Dir(f.path), Open: (&ranges{of: f}).open}
	return mountedFile{f, farFile{fetch.NewFile(source).Open()}}
}

func (f mountedFile) ReadAt(p []byte, off int64) (int, error) {
	if f.changed.Load() {
		return 0, storageError(f.path, blob.ErrChanged)
	}
	return f.ahead.ReadAt(p, off)
}

func (f mountedFile) FillFromPart(p []byte, off int64, part blob.Part) error {
	if f.changed.Load() {
		return storageError(f.path, blob.ErrChanged)
	}
	return f.ahead.FillFromPart(p, off, part)
}

func (f mountedFile) advise(advice Advice) { f.ahead.advise(advice) }

func (f mountedFile) Close() {
	f.ahead.Close()
	f.diskFile.Close()
}

// ranges gives each range of a file a descriptor to itself, since FUSE clients start a download
// again when a descriptor's reads jump about. Descriptors are reused while any range is being read:
// opening a file on FUSE drops its pages, those in transit too.
type ranges struct {
	of *diskFile

	mu    sync.Mutex
	idle  []*handle
	inUse int
}

func (r *ranges) open(off, n int64) (io.ReadCloser, error) {
	if r.of.closed.Load() {
		return nil, fs.ErrClosed
	}
	h := r.take()
	if h == nil { // the file has left its path, so the first descriptor must do
		r.putBack(nil)
		return io.NopCloser(io.NewSectionReader(r.of, off, n)), nil
	}
	return fileRange{io.NewSectionReader(h.file, off, n), h, r}, nil
}

func (r *ranges) take() (h *handle) {
	r.mu.Lock()
	r.inUse++
	if last := len(r.idle) - 1; last >= 0 {
		h, r.idle = r.idle[last], r.idle[:last]
	}
	r.mu.Unlock()
	if h != nil || !r.of.isAtPath() {
		return h
	}
	h, found, err := r.of.openHandle()
	if err != nil {
		return nil
	}
	if found.inode != r.of.opened.inode {
		h.release()
		return nil
	}
	stopKernelReadAhead(h.fd)
	return h
}

func (r *ranges) putBack(h *handle) {
	var unused []*handle
	r.mu.Lock()
	if h != nil {
		r.idle = append(r.idle, h)
	}
	r.inUse--
	if r.inUse == 0 {
		unused, r.idle = r.idle, nil
	}
	r.mu.Unlock()
	for _, h := range unused {
		h.release()
	}
}

type fileRange struct {
	bytes *io.SectionReader
	*handle
	from *ranges
}

func (r fileRange) Read(p []byte) (int, error) {
	n, err := r.bytes.Read(p)
	if err := cmp.Or(r.of.check(r.fd), err); err != nil {
		return 0, storageError(r.of.path, err)
	}
	return n, nil
}

func (r fileRange) Close() error {
	r.from.putBack(r.handle)
	return nil
}
