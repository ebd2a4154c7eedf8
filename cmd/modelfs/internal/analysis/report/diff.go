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
	metadata  []keyRow
	// MetadataCounts says that a difference in metadata alone makes the models differ.
	MetadataCounts bool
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
	return d.countBeyondTolerance() > 0 || d.MetadataCounts && len(d.metadata) > 0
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

// shown returns the pairs in order. A limit keeps that many changed ones, and none that is the same.
func (d *Diff) shown(top int) []*compare.Pair {
	if top == 0 {
		return cmp.Or(d.Order, compare.ByFile).Sorted(d.Pairs)
	}
	changed := 0
	return slices.DeleteFunc(cmp.Or(d.Order, compare.ByRelL2).Sorted(d.Pairs), func(p *compare.Pair) bool {
		if p.Status == compare.Changed {
			changed++
			return changed > top
		}
		return p.Status == compare.Same
	})
}

// WriteText writes the comparison for a person.
func (d *Diff) WriteText(w io.Writer) error {
	out, totals := newPage(w), compare.Total(d.Pairs)
	top, heat := d.Top, d.heatMap(w, totals)
	if heat != nil && top == 0 && d.Order == "" && !d.All && totals.Count[compare.Changed] > 2*topOnTerminal {
		top = topOnTerminal // the map shows the rest
	}
	shown := d.shown(top)
	d.writeChanged(out, shown, totals)
	if !d.Disjoint() || d.All {
		writeUnmatched(out, shown)
		d.writeMetadata(out)
	}
	if heat != nil {
		out.paragraph()
		_, _ = out.WriteString(strings.Join(heat, "\n") + "\n")
	}
	d.writeTotals(out, totals)
	return out.Flush()
}

// heatMap returns the lines of the map, or nil if w is no terminal or there is nothing to see.
func (d *Diff) heatMap(w io.Writer, totals *compare.Totals) []string {
	width := term.Width(w)
	if width == 0 || totals.Count[compare.Changed] == 0 {
		return nil
	}
	if entries := d.HeatEntries(); heatmap.HasLayers(entries) {
		return heatmap.Terminal(entries, width, term.HasColour(w))
	}
	return nil
}

// HeatEntries returns what a heat map shows of each pair.
func (d *Diff) HeatEntries() []heatmap.Entry {
	entries := make([]heatmap.Entry, len(d.Pairs))
	for i, p := range d.Pairs {
		entries[i].Name = p.Name
		if e := p.Figures().RelL2; math.IsNaN(e) {
			entries[i].Error = math.Inf(1)
		} else if p.Status != compare.Same {
			entries[i].Error = max(e, math.SmallestNonzeroFloat64)
		}
	}
	return entries
}

func (d *Diff) writeChanged(out *page, shown []*compare.Pair, totals *compare.Totals) {
	table := term.NewTable("TENSOR", "A", "B", ">REL L2", ">RMSE", ">MAX ABS", "AT", ">COSINE", ">CHANGED", "")
	left := totals.Count[compare.Changed]
	for _, p := range shown {
		if p.Status == compare.Changed {
			left--
		} else if p.Status != compare.Same || !d.All {
			continue
		}
		table.Add(append([]string{p.Name, term.DType(p.A), term.DType(p.B)}, d.figureCells(p)...)...)
	}
	table.Fit(out.width, "AT", "RMSE", "COSINE")
	out.table(table)
	if left > 0 {
		more := fmt.Sprintf("… and %d more", left)
		if d.Top == 0 {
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
	case p.Status == compare.Same:
		return []string{"same"}
	}
	f, note := p.Figures(), ""
	if n := p.Difference.NonFinite.Count; n > 0 {
		note = fmt.Sprintf("NaN or Inf in %s; rel L2 %s elsewhere", counted(n, "place"), digits(p.Difference.RelL2()))
	} else if d.Tolerance != nil && !p.Within(*d.Tolerance) {
		note = "beyond tolerance"
	}
	return []string{
		digits(f.RelL2), digits(f.RMSE), digits(f.MaxAbs), term.Shape(indexIn(p.A, f.MaxAt)),
		cosineText(f.Cosine), percent(f.Share), note,
	}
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
				table.Add("shape", p.Name, typeAndShape(p.A)+" → "+typeAndShape(p.B))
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
	for _, change := range d.metadata {
		where := map[compare.Status]string{compare.OnlyA: "only in A: ", compare.OnlyB: "only in B: "}
		table.Add(change.key, where[change.Status]+change.Summary)
	}
	out.table(table)
}

func (d *Diff) writeTotals(out *page, totals *compare.Totals) {
	out.paragraph()
	if d.Converted {
		out.line("Paired as llama.cpp's converter names and arranges tensors; metadata is not compared.")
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
	if len(d.metadata) > 0 {
		summary += "; " + counted(len(d.metadata), "difference") + " in metadata"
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
