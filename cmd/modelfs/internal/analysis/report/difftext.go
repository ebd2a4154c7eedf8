package report

import (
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

// This file writes a comparison for a person.

// topOnTerminal is how many of a long list of changed tensors are shown above a heat map.
const topOnTerminal = 12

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
