// Package strided reads a view with arbitrary strides, such as a transposed matrix, in row-major order.
//
// Any range of the result is a few boxes of the view. A box is copied in place when the source can
// lend its bytes, and is otherwise fetched in few reads, in the order of the source. Where the rows of
// the result are interleaved in the source, bands of them are kept in package cache. Memory does
// not grow with the view.
package strided

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
	"sync"

	"modelfs/formats/blob"
	"modelfs/formats/internal/cache"
)

// Gather returns the row-major copy of a view whose first element is at byte 0 of src. Strides are
// in elements and not negative; an element may be as large as a whole row. A view that is already
// row-major gives a plain slice. Gather panics if src is shorter than the view's [Span].
func Gather(src blob.Blob, elemBytes int, shape, strides []int64) blob.Blob {
	return gatherFrom(src, false, elemBytes, shape, strides)
}

func gatherFrom(src blob.Blob, inflated bool, elemBytes int, shape, strides []int64) blob.Blob {
	span, ok := Span(shape, strides)
	if !ok {
		panic("strided: the strides are out of range")
	}
	src = blob.Slice(src, 0, span*int64(elemBytes))
	if isContiguous(shape, strides) || src.Size() == 0 {
		return src
	}
	v := newView(src, int64(elemBytes), shape, strides)
	v.inflated = inflated
	return blob.Computed(v.size, 1, v.fill)
}

// Span returns the number of elements from a view's first to its last. It reports false if a
// length or a stride is negative, or if the span's size in bytes could overflow.
func Span(shape, strides []int64) (elements int64, ok bool) {
	const limit = 1 << 56
	if slices.Contains(shape, 0) {
		return 0, true
	}
	elements = 1
	for i, length := range shape {
		high, reach := bits.Mul64(uint64(length-1), uint64(strides[i]))
		if length < 0 || strides[i] < 0 || high != 0 || reach > uint64(limit-elements) {
			return 0, false
		}
		elements += int64(reach)
	}
	return elements, true
}

// isContiguous reports whether a view is row-major without gaps.
func isContiguous(shape, strides []int64) bool {
	step := int64(1)
	for i, length := range slices.Backward(shape) {
		if length != 1 && strides[i] != step {
			return slices.Contains(shape, 0)
		}
		step *= length
	}
	return true
}

// RowMajor returns the strides of an array in C order.
func RowMajor(shape []int64) []int64 { return denseStrides(len(shape), slices.Backward(shape)) }

// ColumnMajor returns the strides of an array in Fortran order.
func ColumnMajor(shape []int64) []int64 { return denseStrides(len(shape), slices.All(shape)) }

func denseStrides(rank int, innermostFirst iter.Seq2[int, int64]) []int64 {
	strides, step := make([]int64, rank), int64(1)
	for i, length := range innermostFirst {
		strides[i] = step
		step *= length
	}
	return strides
}

// maxAxes bounds a view's axes: each at least doubles a size that fits an int64.
const maxAxes = 63

// An axis steps by from bytes in the source and by to bytes in the result.
type axis struct{ length, from, to int64 }

// A view is in its simplest form: no axis has length 1, none continues its neighbour, and whatever
// is contiguous in both the source and the result is one cell.
type view struct {
	src      blob.Blob
	inflated bool // src is inflated as it is read
	owner    cache.Owner
	size     int64
	cell     int64
	axes     []axis // the result's innermost first
	bySource []int  // indexes into axes, the source's innermost first

	planOnce sync.Once // at the first read, which shows whether the source lends
	band     int64
	workers  int
	steps    int  // the shares that each worker takes in turn
	inPairs  bool // two bands are computed at a time
}

func newView(src blob.Blob, elemBytes int64, shape, strides []int64) *view {
	v := &view{src: src, owner: cache.NewOwner(), size: elemBytes, cell: elemBytes}
	for i, length := range slices.Backward(shape) {
		from, last := strides[i]*elemBytes, len(v.axes)-1
		switch {
		case length == 1:
		case last < 0 && from == v.cell:
			v.cell *= length
		case last >= 0 && from == v.axes[last].from*v.axes[last].length:
			v.axes[last].length *= length
		default:
			v.axes = append(v.axes, axis{length, from, v.size})
			v.bySource = append(v.bySource, last+1)
		}
		v.size *= length
	}
	slices.SortStableFunc(v.bySource, func(a, b int) int { return cmp.Compare(v.axes[a].from, v.axes[b].from) })
	return v
}

// A box is a part of a view that has the same axes, some of them shortened.
type box struct {
	from int64 // where its first cell is in the source
	cell int64
	axes []axis
}

// boxAt returns the largest box that starts at byte off of the result and has at most limit bytes,
// and its size. Its axes are appended to room.
func (v *view) boxAt(off, limit int64, room []axis) (b box, size int64) {
	within := off % v.cell
	b = box{from: within, cell: min(v.cell-within, limit), axes: room}
	size = b.cell
	for _, a := range v.axes {
		index := off / a.to % a.length
		b.from += index * a.from
		if size == a.to { // all inner axes are whole
			a.length = min(a.length-index, limit/size)
			size *= a.length
		} else {
			a.length = 1
		}
		b.axes = append(b.axes, a)
	}
	return b, size
}

// lend returns the whole source, or nil if it has to be read.
func (v *view) lend(in *blob.Loans) []byte { return in.InPlace(v.src, 0, int(v.src.Size())) }

// A share is one of several parts of each row, for one of as many workers.
type share struct{ index, of int64 }

var wholeRows = share{0, 1}

// gather computes a share of the result from byte off.
func (v *view) gather(dst []byte, off int64, part share, in *blob.Loans) error {
	var room [maxAxes]axis
	lent := v.lend(in)
	var scratch []byte
	if lent == nil {
		scratch = in.Scratch(scratchBytes)
	}
	for len(dst) > 0 {
		b, size := v.boxAt(off, int64(len(dst)), room[:0])
		row := &b.axes[0]
		first, end := row.length*part.index/part.of, row.length*(part.index+1)/part.of
		row.length = end - first
		b.from += first * row.from
		switch {
		case first == end:
		case lent != nil:
			copyBox(dst[first*row.to:], lent[b.from:], b.cell, b.axes)
		default:
			if err := v.fetch(dst[first*row.to:], b, scratch); err != nil {
				return err
			}
		}
		dst, off = dst[size:], off+size
	}
	return nil
}
