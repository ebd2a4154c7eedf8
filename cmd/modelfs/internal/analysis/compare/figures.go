package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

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

// An Order is a way to sort pairs. It is also the value of a flag.
type Order string

// The orders that are not named after a figure, and the usual one that is.
const (
	ByFile  Order = "file"
	ByName  Order = "name"
	ByRelL2 Order = "rel_l2"
)

// Orders names every order.
const Orders = "file, name, rel_l2, rmse, max_abs, cosine, changed"

// Set implements pflag.Value.
func (o *Order) Set(name string) error {
	if !slices.Contains(strings.Split(Orders, ", "), name) {
		return fmt.Errorf("the orders are %s", Orders)
	}
	*o = Order(name)
	return nil
}

func (o Order) String() string { return string(o) }

// Type implements pflag.Value.
func (Order) Type() string { return "KEY" }

// Sorted returns the pairs in this order. An order by a figure has the worst first, and worst of
// all are those that lack the figure.
func (o Order) Sorted(pairs []*Pair) []*Pair {
	sorted := slices.Clone(pairs)
	switch o {
	case ByFile:
	case ByName:
		slices.SortFunc(sorted, func(a, b *Pair) int { return strings.Compare(a.Name, b.Name) })
	default:
		merit := make(map[*Pair]float64, len(pairs))
		for _, p := range pairs {
			merit[p] = o.merit(p)
		}
		slices.SortStableFunc(sorted, func(a, b *Pair) int { return cmp.Compare(merit[a], merit[b]) })
	}
	return sorted
}

func (o Order) merit(p *Pair) float64 {
	if p.Status == Same {
		return math.Inf(1)
	}
	switch f := p.Figures(); o {
	case "rmse":
		return -f.RMSE
	case "max_abs":
		return -f.MaxAbs
	case "cosine":
		return f.Cosine
	case "changed":
		return -f.Share
	default:
		return -f.RelL2
	}
}
