package report

import (
	"cmp"
	"math"
	"slices"

	"modelfs/cmd/modelfs/internal/analysis/compare"
	"modelfs/cmd/modelfs/internal/analysis/heatmap"
	"modelfs/formats/codec"
)

// A Diff is a finished comparison, and what to show of it.
type Diff struct {
	DiffOptions
	PathA, PathB string
	// Converted says that one model was brought to the other's names and layout.
	Converted bool
	Pairs     []*compare.Pair
	// Keys are the differences in metadata. Their values are read from the models when they are written.
	Keys []compare.KeyChange
	// PrefixesA and PrefixesB were taken out of one side's names.
	PrefixesA, PrefixesB []string
	// Notes say how else the models were paired, and what was not compared.
	Notes []string
}

// DiffOptions are what the user asked of a comparison.
type DiffOptions struct {
	// Tolerance is nil if none was given.
	Tolerance *float64
	// Order is empty if none was asked for. Top, unless 0, limits the changed tensors shown.
	Order compare.Order
	Top   int
	// All also shows a person the tensors that are the same.
	All bool
	// Weighted says that there is an imatrix.
	Weighted bool
	// Axis, unless nil, is the one along which changed entries are named.
	Axis *int
	// By is empty, or has groups shown in place of tensors.
	By Grouping
	// Upgrade, unless nil, is the type that tensors are ranked for. Budget, unless nil, limits
	// those shown by the bytes that they would add.
	Upgrade *codec.Type
	Budget  *int64
}

// order returns the order that was asked for, or else the one that suits the options and a limit.
// Without either it is the usual one.
func (o *DiffOptions) order(top int, usual compare.Order) compare.Order {
	switch {
	case o.Order != "":
		return o.Order
	case o.Upgrade != nil:
		return compare.ByPerByte
	case top == 0:
		return usual
	case o.Weighted:
		return compare.ByWeighted
	}
	return compare.ByRelL2
}

// countBeyondTolerance counts the pairs that are neither the same nor within the tolerance.
func (d *Diff) countBeyondTolerance() (n int) {
	tolerance := *cmp.Or(d.Tolerance, new(0.0))
	for _, p := range d.Pairs {
		if !p.Within(tolerance) {
			n++
		}
	}
	return n
}

// Differs reports whether the models count as different.
func (d *Diff) Differs() bool {
	counts := func(change compare.KeyChange) bool { return change.Counts }
	return d.countBeyondTolerance() > 0 || slices.ContainsFunc(d.Keys, counts)
}

// Outcome sums the comparison up.
func (d *Diff) Outcome() Outcome {
	switch {
	case d.Differs():
		return Changed
	case compare.Total(d.Pairs).Count[compare.Changed] > 0:
		return WithinTolerance
	}
	return Same
}

// Disjoint reports whether both models have tensors, but no name is in both.
func (d *Diff) Disjoint() bool {
	count := compare.Total(d.Pairs).Count
	onlyA, onlyB := count[compare.OnlyA], count[compare.OnlyB]
	return onlyA > 0 && onlyB > 0 && onlyA+onlyB == len(d.Pairs)
}

// listed returns the pairs for a table or a list of names, in order.
func (d *Diff) listed(top int) []*compare.Pair {
	pairs := slices.DeleteFunc(slices.Clone(d.Pairs), func(p *compare.Pair) bool {
		return p.Status == compare.Same && !d.All
	})
	return d.shown(pairs, d.order(top, compare.ByName), top)
}

// shown returns pairs in order. A limit keeps that many changed ones, and none that is the same.
func (d *Diff) shown(pairs []*compare.Pair, order compare.Order, top int) []*compare.Pair {
	describe := func(p *compare.Pair) (string, compare.Figures) { return p.Name, p.Figures() }
	sorted := compare.Sorted(pairs, order, describe)
	if d.Budget != nil {
		unmatched := slices.DeleteFunc(slices.Clone(sorted), isMatched)
		return append(compare.WithinBudget(sorted, *d.Budget), unmatched...)
	}
	if top == 0 {
		return sorted
	}
	changed := 0
	return slices.DeleteFunc(sorted, func(p *compare.Pair) bool {
		if p.Status == compare.Changed {
			changed++
			return changed > top
		}
		return p.Status == compare.Same
	})
}

// isMatched reports whether both tensors of a pair were read and compared.
func isMatched(p *compare.Pair) bool { return p.Status == compare.Same || p.Status == compare.Changed }

// HeatMeasure names the figure that a heat map shows.
func (o *DiffOptions) HeatMeasure() heatmap.Measure {
	switch {
	case o.Upgrade != nil:
		return heatmap.Measure{Short: "per byte", Long: "squared error per byte added by " + o.Upgrade.Name}
	case o.Weighted:
		return heatmap.Measure{Short: "weighted", Long: "imatrix-weighted error"}
	}
	return heatmap.Measure{Short: "rel L2", Long: "relative L2 error"}
}

// HeatEntries returns what a heat map shows of each pair. A map of upgrades leaves out the rest.
func (d *Diff) HeatEntries() []heatmap.Entry {
	entries := make([]heatmap.Entry, 0, len(d.Pairs))
	for _, p := range d.Pairs {
		f := p.Figures()
		e := f.Weighted // which without an imatrix is the relative L2 error
		if d.Upgrade != nil {
			e = f.PerByte
		}
		switch {
		case d.Upgrade != nil && f.Added == 0:
			continue
		case math.IsNaN(e):
			e = math.Inf(1)
		case !f.IsSame:
			e = max(e, math.SmallestNonzeroFloat64)
		}
		entries = append(entries, heatmap.Entry{Name: p.Name, Error: e})
	}
	return entries
}
