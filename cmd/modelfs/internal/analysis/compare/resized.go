package compare

import (
	"cmp"
	"iter"
	"slices"

	"modelfs/formats/transform/ops"
)

// sharedRows returns the pair of the rows that two tensors both have, if their shapes differ in
// nothing else, as when tokens were added to a vocabulary. Otherwise it returns nil.
func sharedRows(p *Pair) *Pair {
	if len(p.A.Shape) == 0 || len(p.B.Shape) == 0 || !slices.Equal(p.A.Shape[1:], p.B.Shape[1:]) {
		return nil
	}
	rows := min(p.A.Shape[0], p.B.Shape[0])
	a, errA := ops.Slice(p.A, 0, 0, rows)
	b, errB := ops.Slice(p.B, 0, 0, rows)
	if cmp.Or(errA, errB) != nil { // one is empty, or cannot be decoded
		return nil
	}
	return &Pair{Name: p.Name, A: a, B: b}
}

// withShared yields the pairs, but in place of a resized one the pair of its shared rows.
func withShared(pairs []*Pair) iter.Seq[*Pair] {
	return func(yield func(*Pair) bool) {
		for _, p := range pairs {
			if !yield(cmp.Or(p.Shared, p)) {
				return
			}
		}
	}
}

// Failure says why the pair, or its shared rows, could not be read.
func (p *Pair) Failure() error { return cmp.Or(p.Shared, p).Err }
