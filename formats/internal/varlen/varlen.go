// Package varlen gives random access to fixed-size values that are stored in a varying number of
// bytes each, such as protobuf's varints.
//
// Nothing is read until the values are. The place of each chunk is noted when it is first passed,
// so only the first read at a far offset has to decode what precedes it.
package varlen

import (
	"fmt"
	"sync"

	"modelfs/formats/blob"
)

const (
	// chunkBytes of values take one mark of eight bytes.
	chunkBytes = 64 << 10
	// maxCheckedBytes is the most stored bytes that [Encoding.Decode] checks at once.
	maxCheckedBytes = 4 << 10
)

// An Encoding says how values are stored.
type Encoding struct {
	// ValueBytes is the size of a decoded value, a power of two. MaxStoredBytes is the most it is stored in.
	ValueBytes, MaxStoredBytes int
	// Fill decodes from the start of src until dst is full, and returns how much of src that took.
	// It reports false if src is malformed or ends first.
	Fill func(dst, src []byte) (used int, ok bool)
}

// Decode returns the size bytes of values that stored must hold exactly. Unless stored is small, a
// wrong count may show only when its end is read.
func (e Encoding) Decode(stored blob.Blob, size int64) (blob.Blob, error) {
	d := &decoder{Encoding: e, stored: stored, size: size, marks: []int64{0}}
	if count := size / int64(e.ValueBytes); stored.Size() < count || stored.Size() > count*int64(e.MaxStoredBytes) {
		return nil, d.mismatch()
	}
	values := blob.Computed(size, int(max(min(size, chunkBytes), 1)), d.fill)
	if size > 0 && stored.Size() <= maxCheckedBytes {
		return values, blob.Fill(values, make([]byte, 1), 0)
	}
	return values, nil
}

type decoder struct {
	Encoding
	stored blob.Blob
	size   int64

	mu    sync.Mutex
	marks []int64 // where each chunk starts in stored, as far as that is known
}

func (d *decoder) mismatch() error {
	return fmt.Errorf("the %d stored bytes are not the %d values that the shape has",
		d.stored.Size(), d.size/int64(d.ValueBytes))
}

// nearest returns the last chunk up to the wanted one whose place is known, and that place.
func (d *decoder) nearest(wanted int64) (chunk, at int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	chunk = min(wanted, int64(len(d.marks)-1))
	return chunk, d.marks[chunk]
}

func (d *decoder) mark(chunk, at int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if chunk == int64(len(d.marks)) {
		d.marks = append(d.marks, at)
	}
}

func (d *decoder) fill(dst []byte, first int64, _ *blob.Loans) error {
	for len(dst) > 0 {
		chunk, at := d.nearest(first)
		// A chunk that is only being passed is decoded into dst too, and then overwritten.
		values := dst[:min(chunkBytes, d.size-chunk*chunkBytes)]
		used, err := d.decode(values, at)
		if err != nil {
			return err
		}
		if isLast := (chunk+1)*chunkBytes >= d.size; isLast && at+used != d.stored.Size() {
			return d.mismatch()
		}
		d.mark(chunk+1, at+used)
		if chunk == first {
			dst, first = dst[min(chunkBytes, len(dst)):], first+1
		}
	}
	return nil
}

func (d *decoder) decode(dst []byte, at int64) (used int64, err error) {
	err = blob.Borrow(func(in *blob.Loans) error {
		src, err := in.Get(d.stored, at, int(min(int64(len(dst)/d.ValueBytes*d.MaxStoredBytes), d.stored.Size()-at)))
		if err != nil {
			return err
		}
		n, ok := d.Fill(dst, src)
		used = int64(n)
		if !ok {
			return d.mismatch()
		}
		return nil
	})
	return used, err
}
