package compare

import (
	"math"

	"modelfs/cmd/modelfs/internal/analysis/reduce"
)

// Figures say how far B is from A. One that has no value is NaN.
type Figures struct {
	RelL2, RMSE, MaxAbs, Cosine float64
	// MaxAt is the flat index of the first difference as large as MaxAbs.
	MaxAt int64
	// Share is the part of the values that changed.
	Share float64
}

// FiniteFigures returns the figures of the places where both values are finite.
func FiniteFigures(d *reduce.Difference) Figures {
	return Figures{d.RelL2(), d.RMSE(), d.MaxAbs, d.Cosine(), d.MaxAt, float64(d.Changed) / float64(max(d.Len, 1))}
}

// figuresOf takes a NaN or an infinity for infinitely far from any other value, so that no
// threshold lets it pass.
func figuresOf(d *reduce.Difference) Figures {
	f, inf := FiniteFigures(d), math.Inf(1)
	if d.NonFinite.Count > 0 {
		return Figures{inf, inf, inf, math.NaN(), d.NonFinite.First, f.Share}
	}
	return f
}

// Figures returns the figures of a pair.
func (p *Pair) Figures() Figures {
	switch {
	case p.Difference != nil:
		return figuresOf(p.Difference)
	case p.Status == Same:
		return Figures{Cosine: 1}
	}
	nan := math.NaN()
	return Figures{nan, nan, nan, nan, 0, nan}
}

// Within reports whether a pair is the same, or has a relative L2 error of at most tolerance.
func (p *Pair) Within(tolerance float64) bool {
	return p.Status == Same || tolerance > 0 && p.Figures().RelL2 <= min(tolerance, math.MaxFloat64)
}

// Totals sum up pairs.
type Totals struct {
	Count map[Status]int
	// Values is the number in the pairs that are the same or changed.
	Values int64
	// Changed takes the changed pairs that have figures as one long tensor.
	Changed reduce.Difference
}

// Total sums up measured pairs.
func Total(pairs []*Pair) *Totals {
	t := &Totals{Count: map[Status]int{}}
	for _, p := range pairs {
		t.Count[p.Status]++
		if p.Status == Same || p.Status == Changed {
			t.Values += p.A.Elements()
		}
		if p.Difference != nil {
			t.Changed.Append(*p.Difference)
		}
	}
	return t
}

// Figures returns the figures of the changed pairs together.
func (t *Totals) Figures() Figures { return figuresOf(&t.Changed) }
