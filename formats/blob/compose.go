package blob

import (
	"fmt"
	"slices"
)

// Slice returns size bytes of b from off. It panics if they are not all inside b: a parser checks
// the ranges that a file declares first, so that it can say what is wrong.
func Slice(b Blob, off, size int64) Blob {
	if off < 0 || size < 0 || off > b.Size()-size {
		panic(fmt.Sprintf("blob: slice of %d bytes at %d in a blob of %d", size, off, b.Size()))
	}
	if s, ok := b.(*slice); ok {
		return &slice{s.whole, s.off + off, size}
	}
	return &slice{b, off, size}
}

type slice struct {
	whole     Blob
	off, size int64
}

func (s *slice) Size() int64 { return s.size }

func (s *slice) ReadAt(p []byte, off int64) (int, error) {
	p, end := Clip(p, off, s.size)
	if len(p) == 0 {
		return 0, end
	}
	if err := FillFromPart(s.whole, p, s.off+off, Part{s.off, s.off + s.size}); err != nil {
		return 0, err
	}
	return len(p), end
}

func (s *slice) Lend(off int64, n int) ([]byte, Loan) { return lend(s.whole, s.off+off, n) }

// Concat returns the parts one after another.
func Concat(parts ...Blob) Blob {
	c := &concat{parts: make([]Blob, 0, len(parts)), starts: make([]int64, 0, len(parts))}
	for _, part := range parts {
		if part.Size() > 0 {
			c.parts = append(c.parts, part)
			c.starts = append(c.starts, c.size)
			c.size += part.Size()
		}
	}
	return c
}

type concat struct {
	parts  []Blob
	starts []int64
	size   int64
}

func (c *concat) Size() int64 { return c.size }

// partAt returns the index of the part that holds the byte at off.
func (c *concat) partAt(off int64) int {
	next, _ := slices.BinarySearch(c.starts, off+1)
	return next - 1
}

func (c *concat) ReadAt(p []byte, off int64) (int, error) {
	p, end := Clip(p, off, c.size)
	for done, i := 0, c.partAt(off); done < len(p); i++ {
		within := off + int64(done) - c.starts[i]
		n := int(min(int64(len(p)-done), c.parts[i].Size()-within))
		if err := Fill(c.parts[i], p[done:done+n], within); err != nil {
			return 0, err
		}
		done += n
	}
	return len(p), end
}

func (c *concat) Lend(off int64, n int) ([]byte, Loan) {
	i := c.partAt(off)
	if within := off - c.starts[i]; within+int64(n) <= c.parts[i].Size() {
		return lend(c.parts[i], within, n)
	}
	return nil, nil
}

func (c *concat) resident() int64 {
	const bytesPerPart = 64
	total := int64(len(c.parts)) * bytesPerPart
	for _, part := range c.parts {
		total += Resident(part)
	}
	return total
}
