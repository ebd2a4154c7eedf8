package blob

// A Sparse blob knows which of its bytes its file does not store. Use it through [Holes].
type Sparse interface {
	// Holes counts such bytes among the size > 0 bytes at off, which lie inside the blob.
	Holes(off, size int64) int64
}

// Holes returns how many bytes of b lie in holes of a file, or in space that was reserved and never
// written. They read as zeros. That is what an unfinished download leaves, but sparse copies and
// compressing file systems keep real zeros so too. It is 0 wherever the answer is not known.
func Holes(b Blob) int64 { return HolesIn(b, 0, b.Size()) }

// HolesIn is [Holes] for the size bytes at off.
func HolesIn(b Blob, off, size int64) int64 {
	if sparse, ok := b.(Sparse); ok && size > 0 {
		return sparse.Holes(off, size)
	}
	return 0
}

func (s *slice) Holes(off, size int64) int64 { return HolesIn(s.whole, s.off+off, size) }

func (c *concat) Holes(off, size int64) (holes int64) {
	for i := c.partAt(off); size > 0; i++ {
		within := off - c.starts[i]
		n := min(size, c.parts[i].Size()-within)
		holes += HolesIn(c.parts[i], within, n)
		off, size = off+n, size-n
	}
	return holes
}
