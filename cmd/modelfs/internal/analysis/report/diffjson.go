package report

import (
	"github.com/go-json-experiment/json/jsontext"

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
}

func (d *Diff) pairRow(p *compare.Pair) (string, any) {
	f := p.Figures()
	row := pairJSON{
		Status: p.Status,
		DTypeA: dtypeJSON(p.A), DTypeB: dtypeJSON(p.B),
		ShapeA: shapeJSON(p.A), ShapeB: shapeJSON(p.B),
		figuresJSON: newFiguresJSON(f), ChangedShare: figure(f.Share),
		Undecodable: cause(p.Undecodable), Error: message(p.Err),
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
	return p.Name, row
}

// A keyRow is a change of metadata, with its values encoded.
type keyRow struct {
	key     string
	Status  compare.Status `json:"status"`
	A       jsontext.Value `json:"a,omitzero"`
	B       jsontext.Value `json:"b,omitzero"`
	Summary string         `json:"summary"`
}

// CompareMetadata adds the differences between the models' metadata. It reads all that will be shown
// of them, since the models may be closed by then.
func (d *Diff) CompareMetadata(a, b meta.Map) error {
	changes, err := compare.Metadata(a, b)
	for _, change := range changes {
		row := keyRow{key: change.Key, Status: change.Status, Summary: change.Summary}
		if err == nil && change.Status != compare.OnlyB {
			row.A, err = term.Abridged(change.A).MarshalJSON()
		}
		if err == nil && change.Status != compare.OnlyA {
			row.B, err = term.Abridged(change.B).MarshalJSON()
		}
		d.metadata = append(d.metadata, row)
	}
	return err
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
	return append(diffHead(d.PathA, d.PathB, d.Differs()), term.Object{
		{Name: "converted", Value: d.Converted},
		{Name: "tensors", Value: term.RowsOf(d.shown(d.Top), d.pairRow)},
		{Name: "metadata", Value: term.RowsOf(d.metadata, func(row keyRow) (string, any) { return row.key, row })},
		{Name: "totals", Value: struct {
			Tensors       term.Object `json:"tensors"`
			Values        int64       `json:"values"`
			ChangedValues int64       `json:"changed_values"`
			figuresJSON
		}{counts, totals.Values, totals.Changed.Changed, newFiguresJSON(totals.Figures())}},
	}...)
}
