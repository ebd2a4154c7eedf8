package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"modelfs/cmd/modelfs/internal/analysis/reduce"
	"modelfs/cmd/modelfs/internal/analysis/verify"
	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/meta"
	"modelfs/formats/transform/hf/family"
	"modelfs/internal/text"
)

// maxAlikeLines keeps to a screen what is wrong with many tensors alike, as in an unfinished download.
const maxAlikeLines = 10

// The statuses of a tensor, as --json spells them, the gravest first.
const (
	unreadableTensor = "unreadable"
	nonfiniteTensor  = "nonfinite"
	unwrittenTensor  = "unwritten"
	uncheckedTensor  = "unchecked"
	soundTensor      = "ok"
)

// A Verdict is the result of the verify command.
type Verdict struct {
	// Refusal says why the model could not be opened. There is nothing else then.
	Refusal  error
	Oddities []string
	Tensors  []*verify.Result
	// Fitness is nil unless the model is of a known family.
	Fitness *family.Fitness
}

func (v *Verdict) loadFaults() []string {
	if v.Fitness == nil {
		return nil
	}
	return v.Fitness.Faults
}

func (v *Verdict) writeFitness(out *page) {
	faults := v.loadFaults()
	if v.Fitness != nil && len(faults) == 0 {
		out.line("loading: the tensors, settings and vocabulary fit the family %s", v.Fitness.Family)
	}
	for _, fault := range faults[:min(len(faults), maxAlikeLines)] {
		out.line("loading: %s", fault)
	}
	if len(faults) > maxAlikeLines {
		out.line("loading: … and %d more", len(faults)-maxAlikeLines)
	}
}

// Outcome says whether anything is wrong, or could not be checked.
func (v *Verdict) Outcome() Outcome {
	isFaulty := v.Refusal != nil || len(v.Oddities)+len(v.loadFaults()) > 0
	if isFaulty || slices.ContainsFunc(v.Tensors, (*verify.Result).Damaged) {
		return Damaged
	}
	if slices.ContainsFunc(v.Tensors, func(r *verify.Result) bool { return r.Undecodable != nil }) {
		return PartlyChecked
	}
	return OK
}

// WriteText writes a line for each finding, and one that sums up.
func (v *Verdict) WriteText(w io.Writer) error {
	out := newPage(w)
	if v.Refusal != nil {
		out.line("refused: %v", v.Refusal)
		return out.Flush()
	}
	for _, oddity := range v.Oddities {
		out.line("structure: %s", oddity)
	}
	v.writeFitness(out)
	var damaged, unwritten, unchecked int
	var values int64
	var found []*verify.Result
	for _, r := range v.Tensors {
		values += r.Len
		if tensorStatus(r) != soundTensor {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b *verify.Result) int { return text.CompareNatural(a.Name, b.Name) })
	for _, r := range found {
		status := tensorStatus(r)
		switch status {
		case uncheckedTensor:
			unchecked++
		case unwrittenTensor:
			unwritten++
			if unwritten > maxAlikeLines {
				continue
			}
		default:
			damaged++
		}
		out.line("%s: %s", r.Name, describe(r, status))
	}
	var faults []string
	if len(v.Oddities) > 0 {
		faults = append(faults, counted(len(v.Oddities), "fault")+" of structure")
	}
	if n := len(v.loadFaults()); n > 0 {
		faults = append(faults, counted(n, "obstacle")+" to loading")
	}
	if damaged > 0 {
		faults = append(faults, counted(damaged, "damaged tensor"))
	}
	if unwritten > 0 {
		faults = append(faults, counted(unwritten, "tensor")+" unwritten")
	}
	if unchecked > 0 {
		faults = append(faults, counted(unchecked, "tensor")+" not checked")
	}
	switch outcome := v.Outcome(); {
	case outcome == OK:
		faults = append(faults, "no damage found")
	case outcome == PartlyChecked && unchecked < len(v.Tensors):
		faults = append(faults, "no damage found in the others")
	}
	out.line("%s, %s read: %s.", counted(len(v.Tensors), "tensor"), valuesText(values), strings.Join(faults, ", "))
	if unwritten > 0 {
		out.line("Such zeros are left by a download or copy that did not finish. Resume it, or get the file again.")
	}
	return out.Flush()
}

// tensorStatus returns the gravest of what was found.
func tensorStatus(r *verify.Result) string {
	switch {
	case r.Err != nil:
		return unreadableTensor
	case r.HasNonFinite():
		return nonfiniteTensor
	case r.Unwritten != "":
		return unwrittenTensor
	case r.Undecodable != nil:
		return uncheckedTensor
	}
	return soundTensor
}

func describe(r *verify.Result, status string) string {
	switch status {
	case unreadableTensor:
		return "unreadable: " + r.Err.Error()
	case unwrittenTensor:
		return r.Unwritten
	case uncheckedTensor:
		return "not checked for NaN, as it " + term.Undecodable(r.Undecodable)
	}
	places := append(located(r, r.NaN, "NaN"), located(r, r.Inf, "Inf")...)
	return strings.Join(places, "; ") + " of " + term.Shape(r.Shape)
}

func located(r *verify.Result, found reduce.Occurrences, what string) []string {
	if found.Count == 0 {
		return nil
	}
	first := term.Shape(indexIn(r.Tensor, found.First))
	return []string{fmt.Sprintf("%s %s, first at %s", humanize.Comma(found.Count), what, first)}
}

func verifyRow(r *verify.Result) (string, any) {
	type checked struct {
		NaN      int64    `json:"nan"`
		FirstNaN *[]int64 `json:"first_nan,omitzero"`
		Inf      int64    `json:"inf"`
		FirstInf *[]int64 `json:"first_inf,omitzero"`
	}
	row := struct {
		Status string `json:"status"`
		tensorJSON
		Unwritten string `json:"unwritten,omitzero"`
		*checked
	}{Status: tensorStatus(r), Unwritten: r.Unwritten, tensorJSON: newTensorJSON(&r.Result)}
	first := func(found reduce.Occurrences) *[]int64 {
		if found.Count == 0 {
			return nil
		}
		return new(indexIn(r.Tensor, found.First))
	}
	if r.Err == nil && (r.Undecodable == nil || r.HasNonFinite()) {
		row.checked = &checked{r.NaN.Count, first(r.NaN), r.Inf.Count, first(r.Inf)}
	}
	return r.Name, row
}

// JSON returns the findings.
func (v *Verdict) JSON() term.Object {
	object := term.Object{{Name: "ok", Value: v.Outcome() != Damaged}}
	if v.Refusal != nil {
		object = append(object, term.Member{Name: "error", Value: v.Refusal.Error()})
	}
	if v.Fitness != nil {
		object = append(object, term.Member{Name: "loading", Value: term.Object{
			{Name: "family", Value: v.Fitness.Family}, {Name: "faults", Value: meta.SliceOf(v.Fitness.Faults)},
		}})
	}
	return append(object,
		term.Member{Name: "oddities", Value: v.Oddities},
		term.Member{Name: "tensors", Value: term.RowsOf(v.Tensors, verifyRow)},
	)
}
