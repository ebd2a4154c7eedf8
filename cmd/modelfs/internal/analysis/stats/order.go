package stats

import (
	"cmp"
	"math"
	"slices"

	"modelfs/internal/text"
)

// An Order is a way to sort results.
type Order string

// The orders that other packages ask for.
const (
	ByFile   Order = "file"
	ByName   Order = "name"
	ByMaxAbs Order = "max_abs"
)

// Orders names every order.
var Orders = []string{"file", "name", "max_abs", "min", "max", "mean", "std", "zeros", "nan", "inf", "count"}

// Sorted returns results in an order. One by a figure has the most extreme first, and last those
// that lack the figure.
func Sorted(results []*Result, o Order) []*Result {
	if o == ByFile {
		return results
	}
	sorted := slices.Clone(results)
	slices.SortFunc(sorted, func(a, b *Result) int {
		if order := cmp.Compare(o.extremity(b), o.extremity(a)); order != 0 {
			return order
		}
		return text.CompareNatural(a.Name, b.Name)
	})
	return sorted
}

// extremity is NaN where there is no such figure.
func (o Order) extremity(r *Result) float64 {
	switch {
	case o == ByName:
		return 0
	case o == "count":
		return float64(r.Elements())
	case r.Len == 0:
		return math.NaN()
	case o == "zeros":
		return float64(r.Zeros) / float64(r.Len)
	case o == "nan":
		return float64(r.NaN.Count)
	case o == "inf":
		return float64(r.Inf.Count)
	case o == ByMaxAbs && r.HasNonFinite():
		return math.Inf(1)
	case r.Finite == 0:
		return math.NaN()
	case o == "min":
		return -r.Min.Re
	case o == "max":
		return r.Max.Re
	case o == "mean":
		return math.Abs(r.Mean())
	case o == "std":
		return r.Std()
	}
	return max(-r.Min.Re, r.Max.Re)
}
