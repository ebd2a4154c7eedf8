package fermion

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/internal/once"
	"modelfs/internal/whole"
)

const (
	// minStride and maxMarks bound an index at 0.4% of the trits and at 512 KiB.
	minStride = 2 << 10
	maxMarks  = 1 << 16
	scanBytes = 1 << 20
)

// A tritPlane is the signs of a five_value record: base-3 digits, five to a byte, each row starting
// on a new byte. It tells how many weights before a given one are not zero, which is that weight's
// place in the bit plane.
type tritPlane struct {
	blob.Blob
	columns, rowBytes int64
	// bitBytes is the size of the bit plane, which the digits must agree with.
	bitBytes int64

	built once.Value[*tritIndex]
}

// A tritIndex holds the number of non-zero weights before every stride'th byte, or why it cannot.
type tritIndex struct {
	stride int64
	marks  []int64
	damage error
}

// index scans the plane on the first call. Damage is remembered; a failure of the storage is not.
func (p *tritPlane) index() (*tritIndex, error) {
	x, err := p.built.Get(func() (*tritIndex, error) {
		x := &tritIndex{stride: max(minStride, whole.DivideUp(p.Size(), maxMarks))}
		x.damage = p.scan(x)
		if source.IsTransient(x.damage) {
			return x, x.damage
		}
		return x, nil
	})
	return x, cmp.Or(err, x.damage)
}

func (p *tritPlane) scan(x *tritIndex) error {
	x.marks = make([]int64, 0, whole.DivideUp(p.Size(), x.stride))
	var total int64
	for off := int64(0); off < p.Size(); {
		err := blob.Borrow(func(in *blob.Loans) error {
			chunk, err := in.Get(p.Blob, off, int(min(whole.RoundUp(scanBytes, x.stride), p.Size()-off)))
			if err != nil {
				return err
			}
			for piece := range slices.Chunk(chunk, int(x.stride)) {
				count, largest := p.count(piece, off)
				if largest > largestTrits {
					return fmt.Errorf("damaged: byte %d of its record is %d, which is not five base-3 digits",
						off+int64(bytes.IndexByte(piece, largest)), largest)
				}
				x.marks = append(x.marks, total)
				total += count
				off += int64(len(piece))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if want := whole.DivideUp(total, 8); want != p.bitBytes {
		return fmt.Errorf("damaged: its %d non-zero weights need a bit plane of %d bytes, but it has %d",
			total, want, p.bitBytes)
	}
	return nil
}

// count returns the non-zero weights in the plane's bytes at off, and the largest of those bytes.
func (p *tritPlane) count(trits []byte, off int64) (nonZero int64, largest byte) {
	zeros, largest := countZeros(trits)
	nonZero = int64(tritsPerByte*len(trits) - zeros)
	if used := int(p.columns % tritsPerByte); used != 0 { // each row ends in padding, which can be anything
		for at := p.rowBytes - 1 - off%p.rowBytes; at < int64(len(trits)); at += p.rowBytes {
			nonZero -= int64(nonZeroFrom(trits[at], used))
		}
	}
	return nonZero, largest
}

// byteOf returns the offset of the byte that holds a weight, and the number of its digit there.
func (p *tritPlane) byteOf(weight int64) (off int64, digit int) {
	column := weight % p.columns
	return weight/p.columns*p.rowBytes + column/tritsPerByte, int(column % tritsPerByte)
}

// get returns the bytes that hold so many weights from first, and the non-zero weights before first.
func (p *tritPlane) get(in *blob.Loans, first int64, weights int) (trits []byte, before int64, err error) {
	x, err := p.index()
	if err != nil {
		return nil, 0, err
	}
	start, digit := p.byteOf(first)
	last, _ := p.byteOf(first + int64(weights) - 1)
	mark := start / x.stride
	from := mark * x.stride
	trits, err = in.Get(p.Blob, from, int(last+1-from))
	if err != nil {
		return nil, 0, err
	}
	before, _ = p.count(trits[:start-from], from)
	trits = trits[start-from:]
	withinByte := nonZeroFrom(trits[0], 0) - nonZeroFrom(trits[0], digit)
	return trits, x.marks[mark] + before + int64(withinByte), nil
}
