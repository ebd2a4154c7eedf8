package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"modelfs/cmd/modelfs/internal/analysis/compare"
	"modelfs/cmd/modelfs/internal/analysis/heatmap"
	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// topOnTerminal is how many of a long list of changed tensors are shown above a heat map.
const topOnTerminal = 12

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

// WriteText writes the comparison for a person.
func (d *Diff) WriteText(w io.Writer) error {
	out, totals := newPage(w), compare.Total(d.Pairs)
	top, heat := d.Top, d.heatMap(w, totals)
	if heat != nil && top == 0 && d.Order == "" && !d.All && totals.Count[compare.Changed] > 2*topOnTerminal {
		top = topOnTerminal // the map shows the rest
	}
	shown := d.listed(top)
	if out.width > 0 {
		out.line("A is %s", d.PathA)
		out.line("B is %s", d.PathB)
	}
	if d.By != "" {
		d.writeGroups(out)
	} else {
		d.writeChanged(out, shown, totals)
	}
	d.writeEntries(out, shown)
	if !d.Disjoint() || d.All {
		writeUnmatched(out, shown)
		d.writeMetadata(out)
	}
	if heat != nil {
		out.paragraph()
		_, _ = out.WriteString(strings.Join(heat, "\n") + "\n")
	}
	d.writeTotals(out, totals)
	d.writeCosts(out, totals, shown)
	return out.Flush()
}

// heatMap returns the lines of the map, or nil if w is no terminal or there is nothing to see.
func (d *Diff) heatMap(w io.Writer, totals *compare.Totals) []string {
	width := term.Width(w)
	if width == 0 || totals.Count[compare.Changed] == 0 {
		return nil
	}
	if entries := d.HeatEntries(); heatmap.HasLayers(entries) {
		return heatmap.Terminal(entries, d.HeatMeasure(), width, term.HasColour(w))
	}
	return nil
}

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

func (d *Diff) writeChanged(out *page, shown []*compare.Pair, totals *compare.Totals) {
	headings := []string{"TENSOR", "A", "B", ">REL L2", ">RMSE", ">MAX ABS", "AT", ">COSINE", ">CHANGED"}
	table := term.NewTable(slices.Concat(headings, d.costHeadings(), []string{""})...)
	left := totals.Count[compare.Changed]
	for _, p := range shown {
		if p.Status == compare.Changed {
			left--
		} else if p.Status != compare.Same {
			continue
		}
		table.Add(append([]string{p.Name, term.DType(p.A), term.DType(p.B)}, d.figureCells(p)...)...)
	}
	droppable := []string{"AT", "RMSE", "COSINE"}
	if d.showsBytes() {
		droppable = append(droppable, "CHANGED", "MAX ABS", "A")
	}
	table.Fit(out.width, droppable...)
	out.table(table)
	if left > 0 {
		more := fmt.Sprintf("… and %d more", left)
		if d.Top == 0 && d.Budget == nil {
			more += "; --all lists every tensor"
		}
		out.line("%s", more)
	}
}

func (d *Diff) figureCells(p *compare.Pair) []string {
	switch {
	case p.Undecodable != nil && p.Status == compare.Same:
		return []string{"same bytes"}
	case p.Undecodable != nil:
		return []string{"stored differently, and " + term.Undecodable(p.Undecodable)}
	case p.Status == compare.Same && d.showsBytes():
		return slices.Concat([]string{"same", "", "", "", "", ""}, d.costCells(p.Figures()), []string{""})
	case p.Status == compare.Same:
		return []string{"same"}
	}
	f, note := p.Figures(), d.weightNote(p)
	if n := p.Difference.NonFinite.Count; n > 0 {
		note = fmt.Sprintf("NaN or Inf in %s; rel L2 %s elsewhere", counted(n, "place"), digits(p.Difference.RelL2()))
	} else if d.Tolerance != nil && !p.Within(*d.Tolerance) {
		note = strings.TrimSuffix("beyond tolerance; "+note, "; ")
	}
	return slices.Concat([]string{
		digits(f.RelL2), digits(f.RMSE), digits(f.MaxAbs), term.Shape(indexIn(p.A, f.MaxAt)),
		cosineText(f.Cosine), percent(f.Share),
	}, d.costCells(f), []string{note})
}

func cosineText(cosine float64) string {
	if math.IsNaN(cosine) {
		return "-"
	}
	return strconv.FormatFloat(cosine, 'f', 6, 64)
}

// statusWords are the statuses for a person, in the order of the totals.
var statusWords = []struct {
	status compare.Status
	words  string
}{
	{compare.Changed, "changed"}, {compare.Same, "same"}, {compare.Shape, "of another shape"},
	{compare.OnlyA, "only in A"}, {compare.OnlyB, "only in B"}, {compare.Unreadable, "unreadable"},
}

func writeUnmatched(out *page, shown []*compare.Pair) {
	table := term.NewTable("", "", "")
	for _, status := range []compare.Status{compare.OnlyA, compare.OnlyB, compare.Shape, compare.Unreadable} {
		for _, p := range shown {
			if p.Status != status {
				continue
			}
			switch status {
			case compare.OnlyA:
				table.Add("only in A", p.Name, typeAndShape(p.A))
			case compare.OnlyB:
				table.Add("only in B", p.Name, typeAndShape(p.B))
			case compare.Shape:
				table.Add("shape", p.Name, typeAndShape(p.A)+" → "+typeAndShape(p.B)+sharedText(p))
			default:
				table.Add("unreadable", p.Name, p.Err.Error())
			}
		}
	}
	out.table(table)
}

func typeAndShape(t *tensor.Tensor) string { return term.DType(t) + " " + term.Shape(t.Shape) }

func (d *Diff) writeMetadata(out *page) {
	table := term.NewTable("METADATA", "")
	for _, change := range d.Keys {
		where := map[compare.Status]string{compare.OnlyA: "only in A: ", compare.OnlyB: "only in B: "}
		table.Add(change.Key, where[change.Status]+change.Summary)
	}
	out.table(table)
}

func (d *Diff) writeTotals(out *page, totals *compare.Totals) {
	out.paragraph()
	for side, prefixes := range [][]string{d.PrefixesA, d.PrefixesB} {
		for _, prefix := range prefixes {
			out.line("Only %c has %.100q in its names, which are paired without it.", 'A'+side, prefix)
		}
	}
	for _, note := range d.Notes {
		out.line("%s", note)
	}
	var counts []string
	for _, s := range statusWords {
		if n := totals.Count[s.status]; n > 0 {
			counts = append(counts, fmt.Sprint(n, " ", s.words))
		}
	}
	summary := counted(len(d.Pairs), "tensor")
	if len(counts) > 0 {
		summary += ": " + strings.Join(counts, ", ")
	}
	if len(d.Keys) > 0 {
		summary += "; " + counted(len(d.Keys), "difference") + " in metadata"
	}
	out.line("%s.", summary)
	if f := totals.Figures(); totals.Changed.Len > 0 {
		out.line("The changed ones: rel L2 %s, RMSE %s, max abs %s, cosine %s.",
			digits(f.RelL2), digits(f.RMSE), digits(f.MaxAbs), cosineText(f.Cosine))
		out.line("%s of %s changed.",
			percent(float64(totals.Changed.Changed)/float64(totals.Values)), valuesText(totals.Values))
	}
	if d.Tolerance != nil {
		out.line("%s beyond the tolerance of %g.", counted(d.countBeyondTolerance(), "tensor"), *d.Tolerance)
	}
}
