package report

import (
	"cmp"
	"fmt"
	"slices"

	"modelfs/cmd/modelfs/internal/analysis/compare"
	"modelfs/cmd/modelfs/internal/analysis/heatmap"
	"modelfs/cmd/modelfs/internal/term"
)

// A Grouping is what the tensors that are summed up together have in common.
type Grouping string

// Groupings names every grouping.
var Groupings = []string{"role", "layer", "dtype"}

// A group sums up pairs.
type group struct {
	name string
	*compare.Totals
}

// groups returns the groups of the pairs that have figures or are the same, in the order asked for.
func (d *Diff) groups() (groups []*group) {
	pairs := slices.DeleteFunc(slices.Clone(d.Pairs), func(p *compare.Pair) bool { return !isMatched(p) })
	names := make([]string, len(pairs))
	for i, p := range pairs {
		names[i] = p.Name
	}
	byName := map[string]*group{}
	for i, place := range heatmap.Places(names) {
		name := d.By.nameOf(pairs[i], place)
		if byName[name] == nil {
			byName[name] = &group{name, compare.Total(nil)}
			groups = append(groups, byName[name])
		}
		byName[name].Add(pairs[i])
	}
	describe := func(g *group) (string, compare.Figures) { return g.name, g.Figures() }
	return compare.Sorted(groups, d.order(d.Top, compare.ByName), describe)
}

func (g Grouping) nameOf(p *compare.Pair, place heatmap.Place) string {
	switch g {
	case "role":
		return place.Role
	case "layer":
		return place.LayerName()
	}
	return term.DType(p.B)
}

// shownGroups applies the limit, and says how many groups that leaves out.
func (d *Diff) shownGroups() (shown []*group, left int) {
	groups := d.groups()
	n := min(cmp.Or(d.Top, len(groups)), len(groups))
	return groups[:n], len(groups) - n
}

// Figures never show a changed group as without error.
func (g *group) Figures() compare.Figures { return g.GroupFigures() }

func (g *group) tensors() int { return g.Count[compare.Same] + g.Count[compare.Changed] }

func (d *Diff) writeGroups(out *page) {
	title := map[Grouping]string{"role": "ROLE", "layer": "LAYER", "dtype": "B"}[d.By]
	headings := []string{title, ">TENSORS", ">CHANGED", ">REL L2", ">RMSE", ">MAX ABS", ">COSINE"}
	table := term.NewTable(slices.Concat(headings, d.costHeadings(), []string{""})...)
	shown, left := d.shownGroups()
	for _, g := range shown {
		f := g.Figures()
		table.Add(slices.Concat([]string{
			g.name, fmt.Sprint(g.tensors()), fmt.Sprint(g.Count[compare.Changed]),
			digits(f.RelL2), digits(f.RMSE), digits(f.MaxAbs), cosineText(f.Cosine),
		}, d.costCells(f), []string{d.unweightedNote(g.Totals)})...)
	}
	table.Fit(out.width, "RMSE", "COSINE", "MAX ABS")
	out.table(table)
	if left > 0 {
		out.line("… and %d more", left)
	}
}

func (d *Diff) groupRow(g *group) (string, any) {
	f := g.Figures()
	return g.name, struct {
		Tensors        int   `json:"tensors"`
		ChangedTensors int   `json:"changed_tensors"`
		Values         int64 `json:"values"`
		figuresJSON
		costJSON
	}{g.tensors(), g.Count[compare.Changed], g.Values, newFiguresJSON(f), d.totalCostJSON(f, g.Totals)}
}
