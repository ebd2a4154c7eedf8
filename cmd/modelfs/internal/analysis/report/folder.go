package report

import (
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"

	"modelfs/cmd/modelfs/internal/term"
)

// An Outcome is what became of one model of a folder.
type Outcome string

// The outcomes, as --json spells them.
const (
	OK              Outcome = "ok"
	PartlyChecked   Outcome = "partly_checked"
	Damaged         Outcome = "damaged"
	Same            Outcome = "same"
	WithinTolerance Outcome = "within_tolerance"
	Changed         Outcome = "changed"
	OnlyA           Outcome = "only_a"
	OnlyB           Outcome = "only_b"
	Unreadable      Outcome = "unreadable"
)

// refused stands for [Damaged] in the text about a model that does not open, which may well be intact.
const refused Outcome = "refused"

func (o Outcome) fails() bool {
	return o != OK && o != PartlyChecked && o != Same && o != WithinTolerance
}

func (o Outcome) words() string {
	return strings.NewReplacer("only_a", "only in A", "only_b", "only in B", "_", " ").Replace(string(o))
}

// A Section is what a [Folder] says of one model.
type Section struct {
	// Place is the model's path below the folder. Partner is that of its counterpart in B, if it differs.
	Place, Partner string
	Outcome        Outcome
	// Report is nil for a model that was not read. Err says why one is unreadable.
	Report Report
	Err    error
	// IsMain marks the model that the folder stands for where one is wanted.
	IsMain bool
}

// A Folder is the result of verify or diff for several models. Each is read when its turn to be
// written comes, so that a library's results show early and are never held together.
type Folder struct {
	Sections iter.Seq[Section]
	// Paths are A and B for diff, and nil for verify.
	Paths []string

	outcomes []Outcome
}

// Failed reports whether a model that has been written is damaged, different or unreadable.
func (f *Folder) Failed() bool {
	return slices.ContainsFunc(f.outcomes, Outcome.fails)
}

// WriteText writes each model's report under its place, and then counts the outcomes.
func (f *Folder) WriteText(w io.Writer) error {
	out := newPage(w)
	for section := range f.Sections {
		if verdict, ok := section.Report.(*Verdict); ok && verdict.Refusal != nil {
			section.Outcome = refused
		}
		f.outcomes = append(f.outcomes, section.Outcome)
		out.paragraph()
		title := section.Place
		if section.Partner != "" {
			title += " → " + section.Partner
		}
		out.line("== %s: %s", title, section.Outcome.words())
		if section.Report == nil && section.Err != nil {
			out.line("%v", section.Err)
		}
		err := out.Flush()
		if err == nil && section.Report != nil {
			err = section.Report.WriteText(w)
		}
		if err != nil {
			return err
		}
	}
	count := map[Outcome]int{}
	for _, outcome := range f.outcomes {
		count[outcome]++
	}
	var counts []string
	for _, outcome := range slices.Sorted(maps.Keys(count)) {
		counts = append(counts, fmt.Sprint(count[outcome], " ", outcome.words()))
	}
	out.paragraph()
	out.line("%s: %s.", counted(len(f.outcomes), "model"), strings.Join(counts, ", "))
	return out.Flush()
}

// JSON returns each model's report under "models". The main model's members also stand at the top,
// where a script that expects one model looks for them.
func (f *Folder) JSON() term.Rows {
	return func(yield func(string, any) bool) {
		var main term.Object
		models := func(yield func(string, any) bool) {
			for section := range f.Sections {
				f.outcomes = append(f.outcomes, section.Outcome)
				if section.IsMain && section.Report != nil {
					main = section.Report.JSON()
				}
				if !yield(section.Place, section.json()) {
					return
				}
			}
		}
		if !yield("models", term.Rows(models)) {
			return
		}
		whole := term.Object{{Name: "ok", Value: !f.Failed()}}
		if f.Paths != nil {
			whole = diffHead(f.Paths[0], f.Paths[1], f.Failed())
		}
		// The main model's object starts with the same members, which are about it alone.
		for _, member := range append(whole, main[min(len(whole), len(main)):]...) {
			if !yield(member.Name, member.Value) {
				return
			}
		}
	}
}

func (s Section) json() term.Object {
	object := term.Object{{Name: "status", Value: s.Outcome}}
	if s.Report != nil {
		return append(object, s.Report.JSON()...)
	}
	if s.Err != nil {
		return append(object, term.Member{Name: "error", Value: s.Err.Error()})
	}
	return object
}
