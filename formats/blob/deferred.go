package blob

import "sync"

// Deferred returns a blob of a known size whose contents are built on the first read, once however
// many readers come. A failure is reported to that read and the next one tries again.
func Deferred(size int64, build func() (Blob, error)) Blob {
	return &deferred{size: size, build: build}
}

type deferred struct {
	size  int64
	build func() (Blob, error)
	mu    sync.Mutex
	built Blob
}

func (d *deferred) Size() int64 { return d.size }

func (d *deferred) contents() (Blob, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.built == nil {
		built, err := d.build()
		if err != nil {
			return nil, err
		}
		d.built = built
	}
	return d.built, nil
}

func (d *deferred) ReadAt(p []byte, off int64) (int, error) {
	contents, err := d.contents()
	if err != nil {
		return 0, err
	}
	return contents.ReadAt(p, off)
}
