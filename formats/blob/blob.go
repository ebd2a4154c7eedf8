// Package blob is the currency of modelfs: immutable bytes of a known size, readable at any offset.
//
// A file, a tensor's stored bytes, its decoded values and a whole rewritten model are all blobs,
// built from one another by [Slice], [Concat] and [Computed]. Building one reads nothing.
// Every blob is safe for concurrent use, and a read either fills its buffer up to the end of the
// blob or fails: there are no short reads.
package blob

import (
	"errors"
	"fmt"
	"io"
	"unsafe"
)

// A Blob is immutable bytes with random access. [bytes.Reader] and [io.SectionReader] are blobs.
type Blob interface {
	io.ReaderAt
	Size() int64
}

var (
	// ErrTruncated reports data that ends before its own header says it should.
	ErrTruncated = errors.New("truncated")
	// ErrChanged reports a file that no longer holds the bytes it had when it was opened.
	ErrChanged = errors.New("changed while it was being read")
	// ErrFault reports a mapped file whose bytes the system could not supply.
	ErrFault = errors.New("the source cannot be read: memory fault")

	errNegativeOffset = errors.New("negative offset")
)

// Truncated returns an [ErrTruncated] saying that what needs end bytes of a file that has size.
func Truncated(what string, end, size int64) error {
	return fmt.Errorf("%w: %s ends at byte %d, but the file has only %d; download or copy it again",
		ErrTruncated, what, end, size)
}

// Clip is the start of every ReadAt. It cuts p to what a blob of the given size holds at off,
// and returns the error that the read must end with if all else goes well.
func Clip(p []byte, off, size int64) ([]byte, error) {
	switch {
	case off < 0:
		return nil, errNegativeOffset
	case off > size-int64(len(p)):
		return p[:max(size-off, 0)], io.EOF
	}
	return p, nil
}

// Fill reads exactly len(p) bytes at off.
func Fill(b Blob, p []byte, off int64) error {
	n, err := b.ReadAt(p, off)
	if err == io.EOF { //nolint:errorlint // io.ReaderAt returns EOF itself, never wrapped
		if n < len(p) {
			return Truncated("a read", off+int64(len(p)), b.Size())
		}
		return nil
	}
	return err
}

// ReadAll returns the whole of a blob that the caller knows to be small.
func ReadAll(b Blob) ([]byte, error) {
	p := allocate(b.Size())
	return p, Fill(b, p, 0)
}

// ReadUpTo returns the n bytes at off, which lies inside b or at its end, or as many as there are.
func ReadUpTo(b Blob, off, n int64) ([]byte, error) {
	return ReadAll(Slice(b, off, min(n, b.Size()-off)))
}

// Text is [ReadAll] as a string. Unlike a conversion, it does not hold a long text twice.
func Text(b Blob) (string, error) {
	p, err := ReadAll(b)
	return unsafe.String(unsafe.SliceData(p), len(p)), err
}

// Reader returns a sequential reader of b.
func Reader(b Blob) *io.SectionReader { return io.NewSectionReader(b, 0, b.Size()) }

// Resident returns how many bytes of b are held on the heap, for caches that keep a budget.
func Resident(b Blob) int64 {
	if r, ok := b.(interface{ resident() int64 }); ok {
		return r.resident()
	}
	return 0
}

// Holding returns b, for which [Resident] counts so many more bytes that it keeps on the heap.
func Holding(b Blob, bytes int64) Blob { return holding{b, bytes} }

type holding struct {
	Blob
	bytes int64
}

func (h holding) resident() int64 { return h.bytes + Resident(h.Blob) }

// Bytes is a blob held in memory. It must not be modified once it is in use.
type Bytes []byte

// Size implements [Blob].
func (b Bytes) Size() int64 { return int64(len(b)) }

// ReadAt implements [Blob].
func (b Bytes) ReadAt(p []byte, off int64) (int, error) {
	p, end := Clip(p, off, b.Size())
	if len(p) == 0 {
		return 0, end
	}
	return copy(p, b[off:]), end
}

// Lend implements [Lender].
func (b Bytes) Lend(off int64, n int) ([]byte, Loan) { return b[off:][:n], nil }

func (b Bytes) resident() int64 { return b.Size() }

// Zeros is a blob of that many zero bytes.
type Zeros int64

// Size implements [Blob].
func (z Zeros) Size() int64 { return int64(z) }

// ReadAt implements [Blob].
func (z Zeros) ReadAt(p []byte, off int64) (int, error) {
	p, end := Clip(p, off, int64(z))
	clear(p)
	return len(p), end
}
