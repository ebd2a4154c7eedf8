package compare

import (
	"cmp"
	"math"
	"slices"

	"modelfs/internal/text"
)

// An Order is a way to sort pairs.
type Order string

// The orders that other packages ask for.
const (
	ByFile     Order = "file"
	ByName     Order = "name"
	ByRelL2    Order = "rel_l2"
	ByWeighted Order = "weighted"
	ByBytes    Order = "bytes"
	ByPerByte  Order = "per_byte"
)

// Orders names every order.
var Orders = []string{
	"file", "name", "rel_l2", "rmse", "max_abs", "cosine", "changed", "bytes", "weighted", "per_byte",
}

// Sorted returns pairs, or groups of them, in an order. An order by a figure has the worst first,
// and worst of all are those that lack the figure.
func Sorted[T any](items []T, o Order, describe func(T) (name string, f Figures)) []T {
	sorted := slices.Clone(items)
	if o == ByFile {
		return sorted
	}
	type rank struct {
		item  T
		name  string
		merit float64
	}
	ranks := make([]rank, len(items))
	for i, item := range items {
		name, f := describe(item)
		ranks[i] = rank{item, name, o.merit(f)}
	}
	slices.SortStableFunc(ranks, func(a, b rank) int {
		if o == ByName {
			return text.CompareNatural(a.name, b.name)
		}
		return cmp.Compare(a.merit, b.merit)
	})
	for i, r := range ranks {
		sorted[i] = r.item
	}
	return sorted
}

// merit is greater for what comes later: the more alike, the smaller, or what no upgrade would help.
func (o Order) merit(f Figures) float64 {
	if f.IsSame && o != ByBytes {
		return math.Inf(1)
	}
	switch o {
	case ByBytes:
		return -float64(f.Bytes)
	case ByWeighted:
		return -f.Weighted
	case ByPerByte:
		if f.Added == 0 {
			return math.MaxFloat64
		}
		return -f.PerByte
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
