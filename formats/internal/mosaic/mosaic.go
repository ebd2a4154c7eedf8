// Package mosaic joins the rectangular pieces of an array into the row-major whole, reading nothing.
package mosaic

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/strided"
	"modelfs/formats/tensor"
)

// maxCutsPerPiece bounds the work on pieces whose edges do not line up. A grid needs no cut at all.
const maxCutsPerPiece = 64

// A Piece is a box within an array.
type Piece struct {
	Offsets, Sizes []int64
	// Values are row-major.
	Values blob.Blob
	// File is where the piece is stored, for errors.
	File string
}

// Cut returns the piece's own entries from start to stop along an axis. They keep their place in the array.
func (p Piece) Cut(axis int, start, stop int64) Piece {
	length := p.Sizes[axis]
	if stop-start == length {
		return p
	}
	repeats := product(p.Sizes[:axis])
	entryBytes := p.Values.Size() / (repeats * length)
	if repeats == 1 {
		p.Values = blob.Slice(p.Values, start*entryBytes, (stop-start)*entryBytes)
	} else {
		fromStart := blob.Slice(p.Values, start*entryBytes, p.Values.Size()-start*entryBytes)
		p.Values = strided.Gather(fromStart, int(entryBytes), []int64{repeats, stop - start}, []int64{length, 1})
	}
	p.Offsets, p.Sizes = slices.Clone(p.Offsets), slices.Clone(p.Sizes)
	p.Offsets[axis] += start
	p.Sizes[axis] = stop - start
	return p
}

func product(sizes []int64) int64 {
	n := int64(1)
	for _, size := range sizes {
		n *= size
	}
	return n
}

// A GapError is a box that no piece holds, as NumPy would slice it.
type GapError string

func (e GapError) Error() string { return "no piece holds its values at " + string(e) }

// Join returns the array of that shape, of which the pieces must hold every element exactly once.
// It changes the list of pieces.
func Join(shape []int64, elemBytes int64, pieces []Piece) (blob.Blob, error) {
	elements, err := tensor.CheckShape(shape)
	if err != nil {
		return nil, err
	}
	pieces = slices.DeleteFunc(pieces, func(p Piece) bool { return slices.Contains(p.Sizes, 0) })
	for _, p := range pieces {
		if !p.isInside(shape) {
			return nil, fmt.Errorf("its piece in %s, of shape %v at %v, lies outside its shape %v",
				p.File, p.Sizes, p.Offsets, shape)
		}
		if want := product(p.Sizes) * elemBytes; p.Values.Size() != want {
			return nil, fmt.Errorf("its piece in %s has %d bytes instead of %d", p.File, p.Values.Size(), want)
		}
	}
	if elements == 0 {
		return blob.Zeros(0), nil
	}
	j := joiner{
		shape:    shape,
		offsets:  make([]int64, len(shape)),
		sizes:    slices.Clone(shape),
		cutsLeft: maxCutsPerPiece * len(pieces),
	}
	return j.join(0, pieces)
}

func (p Piece) isInside(shape []int64) bool {
	if len(p.Offsets) != len(shape) || len(p.Sizes) != len(shape) {
		return false
	}
	for axis, length := range shape {
		if p.Offsets[axis] < 0 || p.Sizes[axis] < 0 || p.Offsets[axis] > length-p.Sizes[axis] {
			return false
		}
	}
	return true
}

// A joiner divides an array at the edges of its pieces, one axis after the other. What remains
// after the last axis are cells, each of which must lie in exactly one piece.
type joiner struct {
	shape []int64
	// offsets and sizes are those of the box at hand.
	offsets, sizes []int64
	cutsLeft       int
}

// join takes pieces that span the box at hand in the axes before this one.
func (j *joiner) join(axis int, pieces []Piece) (blob.Blob, error) {
	switch {
	case len(pieces) == 0:
		return nil, GapError(j.box())
	case len(pieces) == 1 && slices.Equal(pieces[0].Sizes, j.sizes):
		return pieces[0].Values, nil
	case axis == len(j.shape):
		return nil, fmt.Errorf("its pieces in %s and %s overlap at %s", pieces[0].File, pieces[1].File, j.box())
	}
	edges, slabs, err := j.divide(axis, pieces)
	if err != nil {
		return nil, err
	}
	parts := make([]blob.Blob, len(slabs))
	for i, slab := range slabs {
		j.offsets[axis], j.sizes[axis] = edges[i], edges[i+1]-edges[i]
		parts[i], err = j.join(axis+1, slab)
		if err != nil {
			return nil, err
		}
	}
	j.offsets[axis], j.sizes[axis] = 0, j.shape[axis]
	return sideBySide(product(j.sizes[:axis]), parts), nil
}

// divide returns the edges along an axis, and what the pieces have between each and the next.
func (j *joiner) divide(axis int, pieces []Piece) (edges []int64, slabs [][]Piece, _ error) {
	edges = append(make([]int64, 0, 2*len(pieces)+2), 0, j.shape[axis])
	for _, p := range pieces {
		edges = append(edges, p.Offsets[axis], p.Offsets[axis]+p.Sizes[axis])
	}
	slices.Sort(edges)
	edges = slices.Compact(edges)
	slabs = make([][]Piece, len(edges)-1)
	for _, p := range pieces {
		start := p.Offsets[axis]
		first, _ := slices.BinarySearch(edges, start)
		last, _ := slices.BinarySearch(edges, start+p.Sizes[axis])
		j.cutsLeft -= last - first - 1
		if j.cutsLeft < 0 {
			return nil, nil, fmt.Errorf("its pieces line up badly, and need more than the limit of %d cuts each",
				maxCutsPerPiece)
		}
		for i := first; i < last; i++ {
			slabs[i] = append(slabs[i], p.Cut(axis, edges[i]-start, edges[i+1]-start))
		}
	}
	return edges, slabs, nil
}

func (j *joiner) box() string {
	ranges := make([]string, len(j.shape))
	for axis, start := range j.offsets {
		ranges[axis] = fmt.Sprintf("%d:%d", start, start+j.sizes[axis])
	}
	return "[" + strings.Join(ranges, ", ") + "]"
}
