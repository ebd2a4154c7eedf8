package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"modelfs/cmd/modelfs/internal/analysis/compare"
	"modelfs/cmd/modelfs/internal/term"
)

// This file shows which rows differ: those that a resized tensor kept, and those that --axis finds.

// rangesOnALine is how many ranges of indexes a person is shown.
const rangesOnALine = 16

// sharedText describes the rows that two tensors of different lengths both have.
func sharedText(p *compare.Pair) string {
	if p.Shared == nil {
		return ""
	}
	rows := "; " + counted(p.Shared.A.Shape[0], "shared row") + ": "
	switch f := p.Shared.Figures(); p.Shared.Status {
	case compare.Same:
		return rows + "same"
	case compare.Unreadable:
		return rows + p.Shared.Err.Error()
	default:
		return fmt.Sprintf("%srel L2 %s, max abs %s, %s changed",
			rows, digits(f.RelL2), digits(f.MaxAbs), percent(f.Share))
	}
}

func (d *Diff) writeEntries(out *page, shown []*compare.Pair) {
	if d.Axis == nil {
		return
	}
	table := term.NewTable("TENSOR", ">CHANGED", ">OF", fmt.Sprint("ALONG AXIS ", *d.Axis))
	for _, p := range shown {
		if e := cmp.Or(p.Shared, p).Entries; e != nil {
			table.Add(p.Name, humanize.Comma(e.Count), humanize.Comma(e.Length), entriesText(e))
		}
	}
	out.table(table)
}

// entriesText writes indexes as in "3, 17-19".
func entriesText(e *compare.Entries) string {
	if e.Count == e.Length {
		return "all"
	}
	var ranges []string
	for _, r := range e.Ranges[:min(len(e.Ranges), rangesOnALine)] {
		if r.Stop == r.Start+1 {
			ranges = append(ranges, fmt.Sprint(r.Start))
		} else {
			ranges = append(ranges, fmt.Sprint(r.Start, "-", r.Stop-1))
		}
	}
	if len(e.Ranges) > rangesOnALine {
		ranges = append(ranges, "… (--json has more)")
	}
	return strings.Join(ranges, ", ")
}

type entriesJSON struct {
	Count  int64      `json:"count"`
	Ranges [][2]int64 `json:"ranges"`
}

func newEntriesJSON(e *compare.Entries) *entriesJSON {
	if e == nil {
		return nil
	}
	ranges := make([][2]int64, len(e.Ranges))
	for i, r := range e.Ranges {
		ranges[i] = [2]int64{r.Start, r.Stop}
	}
	return &entriesJSON{e.Count, ranges}
}
