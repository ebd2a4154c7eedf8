package blob

// ReadUpTo returns the n bytes at off, which lies inside b or at its end, or as many as there are.
func ReadUpTo(b Blob, off, n int64) ([]byte, error) {
	return ReadAll(Slice(b, off, min(n, b.Size()-off)))
}
