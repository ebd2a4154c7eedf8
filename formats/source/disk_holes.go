//go:build linux || darwin

package source

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Holes implements [modelfs/formats/blob.Sparse].
func (f *diskFile) Holes(off, size int64) int64 {
	h, err := f.acquire()
	if err != nil {
		return 0
	}
	defer h.release()
	// Seeking takes reserved space for data once somebody has read it, so it is the second choice.
	if holes, ok := holesByExtents(h.fd, off, off+size); ok {
		return holes
	}
	return holesBySeeking(h.fd, off, off+size)
}

func holesBySeeking(fd int, off, end int64) (holes int64) {
	for off < end {
		data, err := unix.Seek(fd, off, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) { // no data follows
			return holes + end - off
		}
		if err != nil {
			return 0
		}
		holes += min(data, end) - off
		off, err = unix.Seek(fd, data, unix.SEEK_HOLE)
		if err != nil || off <= data {
			return 0
		}
	}
	return holes
}
