package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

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

// merit is greater for a pair that is more alike.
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
