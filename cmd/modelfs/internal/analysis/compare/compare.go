// Package compare finds what differs between two models, and by how much.
package compare

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"modelfs/cmd/modelfs/internal/analysis/digest"
	"modelfs/cmd/modelfs/internal/analysis/pieces"
	"modelfs/cmd/modelfs/internal/analysis/reduce"
	"modelfs/formats/blob"
	"modelfs/formats/imatrix"
	"modelfs/formats/tensor"
)

// A Status is the outcome for one name.
type Status string

// The statuses, as --json spells them.
const (
	unmeasured Status = ""

	Same       Status = "same"
	Changed    Status = "changed"
	Shape      Status = "shape"
	OnlyA      Status = "only_a"
	OnlyB      Status = "only_b"
	Unreadable Status = "unreadable"
)

// A Pair is the tensors of one name in models A and B. One of them may be nil.
type Pair struct {
	Name   string
	A, B   *tensor.Tensor
	Status Status
	// Difference is set for a changed pair whose values could be compared.
	Difference *reduce.Difference
	// Undecodable says why a pair was compared by its stored bytes alone.
	Undecodable error
	// Err says why a pair is unreadable.
	Err error
	// Shared is set for two shapes that differ only in their first axis: it pairs the rows that both have.
	Shared *Pair
	// Entries is set by [FindEntries].
	Entries *Entries

	importance *imatrix.Entry
	experts    []reduce.WeightedSums
	// added is the bytes that an upgrade would add, or 0 if there is none.
	added int64
}

// Match pairs tensors by name, in A's order and then B's. The pairs whose values have to be read
// get their status from [Measure].
func Match(a, b *tensor.Container) []*Pair {
	pairs := make([]*Pair, 0, len(a.Tensors))
	for _, t := range a.Tensors {
		other, ok := b.Tensor(t.Name)
		p := &Pair{Name: t.Name, A: t, B: other}
		if !ok {
			p.Status = OnlyA
		} else if !slices.Equal(t.Shape, other.Shape) {
			p.Status, p.Shared = Shape, sharedRows(p)
		}
		pairs = append(pairs, p)
	}
	for _, t := range b.Tensors {
		if _, ok := a.Tensor(t.Name); !ok {
			pairs = append(pairs, &Pair{Name: t.Name, B: t, Status: OnlyB})
		}
	}
	return pairs
}

// TotalBytes returns the progress that [Measure] will add up to.
func TotalBytes(pairs []*Pair) (total int64) {
	for p := range withShared(pairs) {
		if p.Status == unmeasured {
			total += p.bytes()
		}
	}
	return total
}

func (p *Pair) bytes() int64 { return p.A.Raw.Size() + p.B.Raw.Size() }

// Measure gives every pair its status. It first compares the bytes of those that are stored the
// same way, each up to its first difference, and then decodes only what that left open.
func Measure(progress pieces.Progress, pairs []*Pair) {
	pieces.Run(progress, func(yield func(pieces.Job[struct{}]) bool) {
		var a, b []byte
		for p := range withShared(pairs) {
			if p.Status != unmeasured {
				continue
			}
			a = digest.AppendDescription(a[:0], p.A)
			b = digest.AppendDescription(b[:0], p.B)
			_, errA := p.A.Data()
			_, errB := p.B.Data()
			p.Undecodable = cmp.Or(errA, errB)
			switch {
			case !bytes.Equal(a, b):
			case blob.KnownEqual(pieces.Stored(p.A), pieces.Stored(p.B)):
				p.Status = Same
				progress.Add(p.bytes())
			case !yield(p.compareBytes(progress)):
				return
			}
		}
	})
	pieces.Run(progress, func(yield func(pieces.Job[measured]) bool) {
		for p := range withShared(pairs) {
			switch {
			case p.Status != unmeasured:
			case p.Undecodable != nil:
				p.Status = Changed
				progress.Add(p.bytes())
			case !yield(p.compareValues()):
				return
			}
		}
	})
}

var errBytesDiffer = errors.New("the stored bytes differ")

func (p *Pair) compareBytes(progress pieces.Progress) pieces.Job[struct{}] {
	a, b := pieces.Stored(p.A), pieces.Stored(p.B)
	return pieces.Job[struct{}]{
		Length: a.Size(), Step: pieces.ByteStep, Bytes: p.bytes(),
		Measure: func(in *blob.Loans, first int64, n int) (_ struct{}, err error) {
			x, errA := in.Get(a, first, n)
			y, errB := in.Get(b, first, n)
			err = cmp.Or(errA, errB)
			if err == nil && !bytes.Equal(x, y) {
				err = errBytesDiffer
			}
			return struct{}{}, err
		},
		Finish: func(err error) {
			switch {
			case err == nil:
				p.Status = Same
			case errors.Is(err, errBytesDiffer):
				progress.Add(-p.bytes()) // the work is still to come
			default:
				p.Status, p.Err = Unreadable, err
			}
		},
	}
}

// measured is the result for one piece of a pair's values.
type measured struct {
	reduce.Difference
	firstExpert int
	experts     []reduce.WeightedSums
}

func (p *Pair) compareValues() pieces.Job[measured] {
	a, _ := p.A.Data()
	b, _ := p.B.Data()
	d, readWeights := new(reduce.Difference), p.weightsOnce()
	return pieces.Job[measured]{
		Length: p.A.Elements(), Step: pieces.ValueStep, Bytes: p.bytes(),
		Measure: func(in *blob.Loans, first int64, n int) (measured, error) {
			x, errA := pieces.Values(in, a, first, n)
			y, errB := pieces.Values(in, b, first, n)
			if err := cmp.Or(errA, errB); err != nil {
				return measured{}, err
			}
			if !p.IsWeighted() {
				return measured{Difference: reduce.Compare(x, y)}, nil
			}
			weights, err := readWeights()
			if err != nil {
				return measured{}, err
			}
			difference, experts := reduce.CompareWeighted(x, y, weights, first)
			return measured{difference, weights.ExpertAt(first), experts}, nil
		},
		Merge: func(piece measured) {
			d.Append(piece.Difference)
			p.addExperts(piece.firstExpert, piece.experts)
		},
		Finish: func(err error) {
			switch {
			case err != nil:
				p.Status, p.Err = Unreadable, err
			case d.Changed == 0:
				p.Status = Same
			default:
				p.Status, p.Difference = Changed, d
			}
		},
	}
}
