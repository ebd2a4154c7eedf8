package report

import (
	"fmt"
	"io"
	"slices"

	"modelfs/cmd/modelfs/internal/analysis/compare"
	"modelfs/cmd/modelfs/internal/term"
)

// This file shows what a quantization costs: bytes, the weighted error, and the price of an upgrade.

// showsBytes keeps the plain table's columns as they are, since scripts count them.
func (d *Diff) showsBytes() bool {
	return d.Weighted || d.Upgrade != nil || d.By != "" || d.Order == compare.ByBytes
}

func (d *Diff) costHeadings() (headings []string) {
	if d.showsBytes() {
		headings = append(headings, ">BYTES")
	}
	if d.Weighted {
		headings = append(headings, ">WEIGHTED")
	}
	if d.Upgrade != nil {
		headings = append(headings, ">ADDED", ">PER BYTE")
	}
	return headings
}

func (d *Diff) costCells(f compare.Figures) (cells []string) {
	if d.showsBytes() {
		cells = append(cells, fmt.Sprint(f.Bytes))
	}
	if d.Weighted {
		cells = append(cells, digits(f.Weighted))
	}
	if d.Upgrade != nil && f.Added == 0 {
		return append(cells, "-", "-")
	}
	if d.Upgrade != nil {
		cells = append(cells, fmt.Sprint(f.Added), digits(f.PerByte))
	}
	return cells
}

// weightNote says what the weighted error of a changed pair hides.
func (d *Diff) weightNote(p *compare.Pair) string {
	if d.Weighted && !p.IsWeighted() {
		return "not in the imatrix"
	}
	experts := p.ExpertErrors()
	if experts == nil {
		return ""
	}
	worst := slices.Max(experts)
	return fmt.Sprintf("worst expert %d: %s", slices.Index(experts, worst), digits(worst))
}

func (d *Diff) unweightedNote(totals *compare.Totals) string {
	if !d.Weighted || totals.Unweighted == 0 {
		return ""
	}
	return fmt.Sprint(totals.Unweighted, " not in the imatrix")
}

func (d *Diff) writeCosts(out *page, totals *compare.Totals, shown []*compare.Pair) {
	if d.Weighted && totals.Changed.Len > 0 {
		note := d.unweightedNote(totals)
		if note != "" {
			note = "; " + note + ", taken by rel L2"
		}
		out.line("Weighted error %s%s.", digits(totals.Figures().Weighted), note)
	}
	if d.Upgrade != nil && d.By == "" {
		chosen := compare.Total(shown)
		out.line("As %s, %s of those listed would add %s to %s.", d.Upgrade.Name,
			counted(chosen.Upgrades, "tensor"), term.Size(chosen.Figures().Added), term.Size(totals.Figures().Bytes))
	}
}

// WriteNames writes the names of the changed tensors that would be shown, as a list for @FILE.
// With an upgrade it leaves out those for which that would be none.
func (d *Diff) WriteNames(w io.Writer) error {
	out := newPage(w)
	for _, p := range d.listed(d.Top) {
		if isMatched(p) && (d.Upgrade == nil || p.Figures().Added > 0) {
			out.line("%s", p.Name)
		}
	}
	return out.Flush()
}

// costJSON has only the members that were asked for.
type costJSON struct {
	Bytes      *int64   `json:"bytes,omitzero"`
	Weighted   *figure  `json:"weighted_rel_l2,omitzero"`
	InImatrix  *bool    `json:"in_imatrix,omitzero"`
	Unweighted *int     `json:"not_in_imatrix,omitzero"`
	Experts    []figure `json:"experts,omitzero"`
	Added      *int64   `json:"added_bytes,omitzero"`
	PerByte    *figure  `json:"per_byte,omitzero"`
}

func (d *Diff) newCostJSON(f compare.Figures) (cost costJSON) {
	if d.showsBytes() {
		cost.Bytes = &f.Bytes
	}
	if d.Weighted {
		cost.Weighted = new(figure(f.Weighted))
	}
	if d.Upgrade != nil {
		cost.Added, cost.PerByte = &f.Added, new(figure(f.PerByte))
	}
	return cost
}

func (d *Diff) pairCostJSON(p *compare.Pair) costJSON {
	cost := d.newCostJSON(p.Figures())
	if d.Weighted {
		cost.InImatrix = new(p.IsWeighted())
	}
	for _, e := range p.ExpertErrors() {
		cost.Experts = append(cost.Experts, figure(e))
	}
	return cost
}

func (d *Diff) totalCostJSON(f compare.Figures, totals *compare.Totals) costJSON {
	cost := d.newCostJSON(f)
	if d.Weighted {
		cost.Unweighted = &totals.Unweighted
	}
	return cost
}
