package blob

import (
	"bytes"
	"cmp"
)

// Equal reports whether two blobs hold the same bytes.
func Equal(a, b Blob) (same bool, err error) {
	same = a.Size() == b.Size()
	for off := int64(0); same && err == nil && off < a.Size(); off += MaxFill {
		err = Borrow(func(in *Loans) error {
			n := int(min(MaxFill, a.Size()-off))
			left, leftErr := in.Get(a, off, n)
			right, rightErr := in.Get(b, off, n)
			same = bytes.Equal(left, right)
			return cmp.Or(leftErr, rightErr)
		})
	}
	return same && err == nil, err
}
