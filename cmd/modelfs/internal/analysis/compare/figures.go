package compare

import (
	"math"

	"modelfs/cmd/modelfs/internal/analysis/pieces"
	"modelfs/cmd/modelfs/internal/analysis/reduce"
)

// Figures say how far B is from A. One that has no value is NaN.
type Figures struct {
	RelL2, RMSE, MaxAbs, Cosine float64
	// MaxAt is the flat index of the first difference as large as MaxAbs.
	MaxAt int64
	// Share is the part of the values that changed.
	Share float64
	// IsSame says that nothing changed.
	IsSame bool

	// Weighted is RelL2 with each column weighted by the imatrix.
	Weighted float64
	// Bytes are those that B stores, and Added those that an upgrade would add.
	Bytes, Added int64
	// PerByte is the square of Weighted for each added byte.
	PerByte float64
}

// FiniteFigures returns the figures of the places where both values are finite.
func FiniteFigures(d *reduce.Difference) Figures {
	return Figures{
		RelL2: d.RelL2(), RMSE: d.RMSE(), MaxAbs: d.MaxAbs, Cosine: d.Cosine(),
		MaxAt: d.MaxAt, Share: float64(d.Changed) / float64(max(d.Len, 1)),
	}
}

// figuresOf takes a NaN or an infinity for infinitely far from any other value, so that no
// threshold lets it pass.
func figuresOf(d *reduce.Difference) Figures {
	f, inf := FiniteFigures(d), math.Inf(1)
	if d.NonFinite.Count > 0 {
		f.RelL2, f.RMSE, f.MaxAbs, f.Cosine, f.MaxAt = inf, inf, inf, math.NaN(), d.NonFinite.First
	}
	return f
}

func noFigures() Figures {
	nan := math.NaN()
	return Figures{RelL2: nan, RMSE: nan, MaxAbs: nan, Cosine: nan, Share: nan, Weighted: nan}
}

// Figures returns the figures of a pair.
func (p *Pair) Figures() (f Figures) {
	switch {
	case p.Difference != nil:
		f = figuresOf(p.Difference)
		f.Weighted = p.weightedError(f.RelL2)
	case p.Status == Same:
		f = Figures{Cosine: 1, IsSame: true}
	default:
		f = noFigures()
	}
	if p.B != nil {
		f.Bytes = pieces.Stored(p.B).Size()
	}
	f.Added, f.PerByte = p.added, perByte(f.Weighted*f.Weighted, p.added)
	return f
}

func perByte(squares float64, added int64) float64 {
	if added == 0 {
		return math.NaN()
	}
	return squares / float64(added)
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
	// Unweighted counts those of them that the imatrix lacks, and Upgrades the pairs that have one.
	Unweighted, Upgrades int

	measured     int
	bytes, added int64
	// squares sums the squared weighted errors of the measured pairs, and upgradedSquares of the upgrades.
	squares, upgradedSquares float64
}

// Total sums up measured pairs.
func Total(pairs []*Pair) *Totals {
	t := &Totals{Count: map[Status]int{}}
	for _, p := range pairs {
		t.Add(p)
	}
	return t
}

// Add takes in a measured pair.
func (t *Totals) Add(p *Pair) {
	f := p.Figures()
	square := float64(f.Weighted * f.Weighted) // rounded, so that no processor fuses it with a sum
	t.Count[p.Status]++
	t.bytes += f.Bytes
	if p.Status == Same || p.Status == Changed {
		t.Values += p.A.Elements()
	}
	if p.Difference != nil {
		t.Changed.Append(*p.Difference)
		t.measured++
		t.squares += square
	}
	if p.Difference != nil && !p.IsWeighted() {
		t.Unweighted++
	}
	if f.Added > 0 {
		t.Upgrades++
		t.added += f.Added
		t.upgradedSquares += square
	}
}

// Figures returns the figures of the changed pairs together. Weighted is the root mean square of
// theirs: as one long tensor, the few with the largest inputs would hide the rest.
func (t *Totals) Figures() Figures {
	f := figuresOf(&t.Changed)
	f.IsSame = t.Count[Changed] == 0
	f.Weighted = math.Sqrt(t.squares / float64(max(t.measured, 1)))
	f.Bytes, f.Added, f.PerByte = t.bytes, t.added, perByte(t.upgradedSquares, t.added)
	return f
}

// GroupFigures are [Totals.Figures], but have no value if no changed pair could be decoded.
func (t *Totals) GroupFigures() Figures {
	f := t.Figures()
	if f.IsSame || t.measured > 0 {
		return f
	}
	none := noFigures()
	none.Bytes, none.Added, none.PerByte = f.Bytes, f.Added, f.PerByte
	return none
}
