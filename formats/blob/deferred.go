package blob

import "modelfs/internal/once"

// Deferred returns a blob of a known size whose contents are built on the first read, once however
// many readers come. A failure is reported to that read and the next one tries again.
func Deferred(size int64, build func() (Blob, error)) Blob {
	return &deferred{size: size, build: build}
}

type deferred struct {
	size  int64
	build func() (Blob, error)
	built once.Value[Blob]
}

func (d *deferred) Size() int64 { return d.size }

// Lend lends nothing after a failure, so that the caller reads, and is told why.
func (d *deferred) Lend(off int64, n int) ([]byte, Loan) {
	contents, err := d.built.Get(d.build)
	if err != nil {
		return nil, nil
	}
	return lend(contents, off, n)
}

func (d *deferred) ReadAt(p []byte, off int64) (int, error) {
	contents, err := d.built.Get(d.build)
	if err != nil {
		return 0, err
	}
	return contents.ReadAt(p, off)
}
