package compare

import (
	"cmp"
	"math/bits"

	"modelfs/cmd/modelfs/internal/analysis/pieces"
	"modelfs/cmd/modelfs/internal/analysis/reduce"
	"modelfs/formats/blob"
	"modelfs/formats/tensor"
	"modelfs/internal/whole"
)

// maxRanges bounds the ranges that are kept of a tensor. It is room for every other token of a vocabulary.
const maxRanges = 1 << 18

// Entries are the indexes along one axis at which a pair has changed.
type Entries struct {
	// Count is their number, and Length that of the axis.
	Count, Length int64
	// Ranges has the first [maxRanges] runs of them.
	Ranges []reduce.Range
}

// FindEntries gives each changed pair that has the axis its [Entries]. As in NumPy, a negative axis
// counts from the last.
func FindEntries(progress pieces.Progress, pairs []*Pair, axis int) {
	pieces.Run(progress, func(yield func(pieces.Job[[]reduce.Range]) bool) {
		for p := range withShared(pairs) {
			if p.Difference == nil || axis >= len(p.A.Shape) || axis < -len(p.A.Shape) {
				continue
			}
			if !yield(p.findEntries((axis + len(p.A.Shape)) % len(p.A.Shape))) {
				return
			}
		}
	})
}

func (p *Pair) findEntries(axis int) pieces.Job[[]reduce.Range] {
	a, _ := p.A.Data()
	b, _ := p.B.Data()
	length := p.A.Shape[axis]
	runLen, _ := tensor.CheckShape(p.A.Shape[axis+1:])
	isChanged := make([]uint64, whole.DivideUp(length, 64))
	return pieces.Job[[]reduce.Range]{
		Length: p.A.Elements(), Step: pieces.ValueStep,
		Measure: func(in *blob.Loans, first int64, n int) ([]reduce.Range, error) {
			x, errA := pieces.Values(in, a, first, n)
			y, errB := pieces.Values(in, b, first, n)
			if err := cmp.Or(errA, errB); err != nil {
				return nil, err
			}
			return reduce.ChangedRuns(x, y, first, runLen), nil
		},
		Merge: func(changed []reduce.Range) {
			for _, runs := range changed {
				for run := runs.Start; run < min(runs.Stop, runs.Start+length); run++ {
					index := run % length
					isChanged[index/64] |= 1 << (index % 64)
				}
			}
		},
		Finish: func(err error) {
			if err != nil {
				p.Status, p.Difference, p.Err = Unreadable, nil, err
				return
			}
			p.Entries = entriesOf(isChanged, length)
		},
	}
}

func entriesOf(isChanged []uint64, length int64) *Entries {
	e := &Entries{Length: length}
	for i, word := range isChanged {
		e.Count += int64(bits.OnesCount64(word))
		for ; word != 0 && len(e.Ranges) <= maxRanges; word &= word - 1 {
			e.Ranges = reduce.Extend(e.Ranges, int64(64*i+bits.TrailingZeros64(word)))
		}
	}
	e.Ranges = e.Ranges[:min(len(e.Ranges), maxRanges)]
	return e
}
