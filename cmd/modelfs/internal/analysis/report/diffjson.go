package report

import (
	"modelfs/cmd/modelfs/internal/analysis/compare"
	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/meta"
)

type figuresJSON struct {
	RelL2  figure `json:"rel_l2"`
	RMSE   figure `json:"rmse"`
	MaxAbs figure `json:"max_abs"`
	Cosine figure `json:"cosine"`
}

func newFiguresJSON(f compare.Figures) figuresJSON {
	return figuresJSON{figure(f.RelL2), figure(f.RMSE), figure(f.MaxAbs), figure(f.Cosine)}
}

type pairJSON struct {
	Status compare.Status `json:"status"`
	DTypeA meta.Value     `json:"dtype_a"`
	DTypeB meta.Value     `json:"dtype_b"`
	ShapeA *[]int64       `json:"shape_a"`
	ShapeB *[]int64       `json:"shape_b"`
	figuresJSON
	MaxAbsIndex     *[]int64     `json:"max_abs_index"`
	Changed         *int64       `json:"changed"`
	ChangedShare    figure       `json:"changed_share"`
	NonFinite       int64        `json:"nonfinite,omitzero"`
	Finite          *figuresJSON `json:"finite,omitzero"`
	WithinTolerance *bool        `json:"within_tolerance,omitzero"`
	Undecodable     string       `json:"undecodable,omitzero"`
	Error           string       `json:"error,omitzero"`
	Shared          *pairJSON    `json:"shared_rows,omitzero"`
	Entries         *entriesJSON `json:"along_axis,omitzero"`
	costJSON
}

func (d *Diff) pairRow(p *compare.Pair) (string, any) { return p.Name, d.newPairJSON(p) }

func (d *Diff) newPairJSON(p *compare.Pair) *pairJSON {
	f := p.Figures()
	row := &pairJSON{
		Status: p.Status,
		DTypeA: dtypeJSON(p.A), DTypeB: dtypeJSON(p.B),
		ShapeA: shapeJSON(p.A), ShapeB: shapeJSON(p.B),
		figuresJSON: newFiguresJSON(f), ChangedShare: figure(f.Share),
		Undecodable: cause(p.Undecodable), Error: message(p.Err),
		Entries:  newEntriesJSON(p.Entries),
		costJSON: d.pairCostJSON(p),
	}
	if p.Shared != nil {
		row.Shared = d.newPairJSON(p.Shared)
	}
	if p.Status == compare.Same {
		row.Changed = new(int64)
	}
	if p.Difference != nil {
		row.MaxAbsIndex = new(indexIn(p.A, f.MaxAt))
		row.Changed = &p.Difference.Changed
		row.NonFinite = p.Difference.NonFinite.Count
		if row.NonFinite > 0 {
			row.Finite = new(newFiguresJSON(compare.FiniteFigures(p.Difference)))
		}
	}
	if d.Tolerance != nil {
		row.WithinTolerance = new(p.Within(*d.Tolerance))
	}
	return row
}

func keyRow(change compare.KeyChange) (string, any) {
	row := term.Object{{Name: "status", Value: change.Status}}
	if change.Status != compare.OnlyB {
		row = append(row, term.Member{Name: "a", Value: term.Abridged(change.A)})
	}
	if change.Status != compare.OnlyA {
		row = append(row, term.Member{Name: "b", Value: term.Abridged(change.B)})
	}
	row = append(row, term.Member{Name: "summary", Value: change.Summary})
	return change.Key, append(row, term.Member{Name: "counts", Value: change.Counts})
}

func diffHead(pathA, pathB string, differs bool) term.Object {
	return term.Object{
		{Name: "a", Value: meta.Of(pathA)},
		{Name: "b", Value: meta.Of(pathB)},
		{Name: "differs", Value: differs},
	}
}

// JSON returns the comparison.
func (d *Diff) JSON() term.Object {
	totals := compare.Total(d.Pairs)
	counts := term.Object{}
	for _, s := range statusWords {
		counts = append(counts, term.Member{Name: string(s.status), Value: totals.Count[s.status]})
	}
	f := totals.Figures()
	object := append(diffHead(d.PathA, d.PathB, d.Differs()), term.Object{
		{Name: "converted", Value: d.Converted},
		{Name: "tensors", Value: term.RowsOf(d.shown(d.Pairs, d.order(d.Top, compare.ByFile), d.Top), d.pairRow)},
		{Name: "metadata", Value: term.RowsOf(d.Keys, keyRow)},
		{Name: "totals", Value: struct {
			Tensors       term.Object `json:"tensors"`
			Values        int64       `json:"values"`
			ChangedValues int64       `json:"changed_values"`
			figuresJSON
			costJSON
		}{counts, totals.Values, totals.Changed.Changed, newFiguresJSON(f), d.totalCostJSON(f, totals)}},
	}...)
	if len(d.PrefixesA)+len(d.PrefixesB) > 0 {
		prefixes := term.Object{
			{Name: "a", Value: meta.SliceOf(d.PrefixesA)},
			{Name: "b", Value: meta.SliceOf(d.PrefixesB)},
		}
		object = append(object, term.Member{Name: "ignored_prefixes", Value: prefixes})
	}
	if len(d.Notes) > 0 {
		object = append(object, term.Member{Name: "notes", Value: meta.SliceOf(d.Notes)})
	}
	if d.By != "" {
		groups, _ := d.shownGroups()
		object = append(object, term.Member{Name: "groups", Value: term.RowsOf(groups, d.groupRow)})
	}
	return object
}
