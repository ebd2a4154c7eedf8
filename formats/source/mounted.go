//go:build linux || darwin

package source

import (
	"cmp"
	"io"
	"io/fs"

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
	source := fetch.Source{Size: f.Size(), Folder: Dir(f.path), Open: f.openRange}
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

// openRange gives each range a descriptor of its own while the file is at its path. The kernel and
// FUSE clients follow the reads of each descriptor, and start again when those jump about.
func (f *diskFile) openRange(off, n int64) (io.ReadCloser, error) {
	if f.closed.Load() {
		return nil, fs.ErrClosed
	}
	if f.isAtPath() {
		h, found, err := f.openHandle()
		if err == nil && found.inode == f.opened.inode {
			stopKernelReadAhead(h.fd)
			return fileRange{io.NewSectionReader(h.file, off, n), h}, nil
		}
		if err == nil {
			h.release()
		}
	}
	return io.NopCloser(io.NewSectionReader(f, off, n)), nil
}

type fileRange struct {
	bytes *io.SectionReader
	*handle
}

func (r fileRange) Read(p []byte) (int, error) {
	n, err := r.bytes.Read(p)
	if err := cmp.Or(r.of.check(r.fd), err); err != nil {
		return 0, storageError(r.of.path, err)
	}
	return n, nil
}

func (r fileRange) Close() error {
	r.release()
	return nil
}
