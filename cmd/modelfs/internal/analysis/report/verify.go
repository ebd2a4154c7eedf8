package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"modelfs/cmd/modelfs/internal/analysis/reduce"
	"modelfs/cmd/modelfs/internal/analysis/stats"
	"modelfs/cmd/modelfs/internal/term"
)

// A Verdict is the result of the verify command.
type Verdict struct {
	// Refusal says why the model could not be opened. There is nothing else then.
	Refusal  error
	Oddities []string
	Tensors  []*stats.Result
}

// Damaged reports whether anything is wrong.
func (v *Verdict) Damaged() bool {
	return v.Refusal != nil || len(v.Oddities) > 0 || slices.ContainsFunc(v.Tensors, (*stats.Result).Damaged)
}

// WriteText writes a line for each finding, and one that sums up.
func (v *Verdict) WriteText(w io.Writer) error {
	out := newPage(w)
	if v.Refusal != nil {
		out.line("damaged: %v", v.Refusal)
		return out.Flush()
	}
	for _, oddity := range v.Oddities {
		out.line("structure: %s", oddity)
	}
	var damaged, unchecked int
	var values int64
	for _, r := range v.Tensors {
		values += r.Len
		switch {
		case r.Err != nil:
			damaged++
			out.line("%s: unreadable: %v", r.Name, r.Err)
		case r.Undecodable != nil:
			unchecked++
			out.line("%s: not checked for NaN, as it %s", r.Name, term.Undecodable(r.Undecodable))
		case r.Damaged():
			damaged++
			places := append(located(r, r.NaN, "NaN"), located(r, r.Inf, "Inf")...)
			out.line("%s: %s of %s", r.Name, strings.Join(places, "; "), term.Shape(r.Shape))
		}
	}
	var faults []string
	if len(v.Oddities) > 0 {
		faults = append(faults, counted(len(v.Oddities), "fault")+" of structure")
	}
	if damaged > 0 {
		faults = append(faults, counted(damaged, "damaged tensor"))
	}
	if len(faults) == 0 {
		faults = append(faults, "no damage found")
	}
	if unchecked > 0 {
		faults = append(faults, counted(unchecked, "tensor")+" not checked")
	}
	out.line("%s, %s read: %s.", counted(len(v.Tensors), "tensor"), valuesText(values), strings.Join(faults, ", "))
	return out.Flush()
}

func located(r *stats.Result, found reduce.Occurrences, what string) []string {
	if found.Count == 0 {
		return nil
	}
	first := term.Shape(indexIn(r.Tensor, found.First))
	return []string{fmt.Sprintf("%s %s, first at %s", humanize.Comma(found.Count), what, first)}
}

func verifyRow(r *stats.Result) (string, any) {
	type checked struct {
		NaN      int64    `json:"nan"`
		FirstNaN *[]int64 `json:"first_nan,omitzero"`
		Inf      int64    `json:"inf"`
		FirstInf *[]int64 `json:"first_inf,omitzero"`
	}
	row := struct {
		Status string `json:"status"`
		tensorJSON
		*checked
	}{Status: "ok", tensorJSON: newTensorJSON(r)}
	first := func(found reduce.Occurrences) *[]int64 {
		if found.Count == 0 {
			return nil
		}
		return new(indexIn(r.Tensor, found.First))
	}
	switch {
	case r.Err != nil:
		row.Status = "unreadable"
	case r.Undecodable != nil:
		row.Status = "unchecked"
	case r.Damaged():
		row.Status = "nonfinite"
		fallthrough
	default:
		row.checked = &checked{r.NaN.Count, first(r.NaN), r.Inf.Count, first(r.Inf)}
	}
	return r.Name, row
}

// WriteJSON writes the findings for a script.
func (v *Verdict) WriteJSON(w io.Writer) error {
	object := term.Object{{Name: "ok", Value: !v.Damaged()}}
	if v.Refusal != nil {
		object = append(object, term.Member{Name: "error", Value: v.Refusal.Error()})
	}
	return term.WriteJSON(w, append(object,
		term.Member{Name: "oddities", Value: v.Oddities},
		term.Member{Name: "tensors", Value: term.RowsOf(v.Tensors, verifyRow)},
	))
}
