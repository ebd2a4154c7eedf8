package diagnose

import (
	"fmt"

	"modelfs/formats/blob"
)

// Leftovers sums the bytes of a file that its table of tensors does not account for.
type Leftovers struct {
	File blob.Blob
	// Starts reports whether some bytes start a file of the same format.
	Starts func(head []byte) bool

	gapBytes int64
}

// Gap counts the room before a tensor, unless it may be alignment.
func (l *Leftovers) Gap(bytes int64) {
	const pageBytes = 4 << 10
	if bytes > pageBytes {
		l.gapBytes += bytes
	}
}

// Check refuses a file in which another one follows the last tensor, or which is mostly leftovers.
// That tensor ends at end, and its padding at paddedEnd. Fewer trailing bytes are an oddity.
func (l *Leftovers) Check(end, paddedEnd int64) (oddities []string, err error) {
	const headBytes = 64
	size := l.File.Size()
	trailing := max(size-paddedEnd, 0)
	if trailing > 0 {
		for _, at := range [...]int64{end, paddedEnd} {
			head, err := blob.ReadUpTo(l.File, at, headBytes)
			if err != nil {
				return nil, err
			}
			if l.Starts(head) {
				return nil, fmt.Errorf("it is several files end to end, of which the second starts at byte %d; "+
					"split it there, or open the files that it was joined from", at)
			}
		}
		oddities = []string{fmt.Sprintf("%d trailing bytes follow the last tensor", trailing)}
	}
	if unused := l.gapBytes + trailing; IsMost(unused, size) {
		return nil, ErrMost(unused, "belong to no tensor")
	}
	return oddities, nil
}
