package report

import (
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"modelfs/cmd/modelfs/internal/term"
)

// A wideTable is a table that gives up columns rather than wrap on a narrow terminal.
type wideTable struct {
	headings []string
	// rows that are shorter than the headings end in a remark.
	rows iter.Seq[[]string]
	// droppable lists the headings of the columns that may go, the least useful first.
	droppable []string
}

// fitted returns the table for a terminal of that width, or all of it for a width of 0.
func (t *wideTable) fitted(width int) *term.Table {
	const between = 2
	var dropped []int
	if width > 0 {
		widths, excess := t.widths(), -width-between
		for _, w := range widths {
			excess += w + between
		}
		for _, heading := range t.droppable {
			if column := slices.Index(t.headings, heading); excess > 0 {
				dropped = append(dropped, column)
				excess -= widths[column] + between
			}
		}
	}
	kept := func(row []string) (cells []string) {
		for i, cell := range row {
			isRemark := i == len(row)-1 && len(row) < len(t.headings)
			if isRemark || !slices.Contains(dropped, i) {
				cells = append(cells, cell)
			}
		}
		return cells
	}
	table := term.NewTable(kept(t.headings)...)
	for row := range t.rows {
		table.Add(kept(row)...)
	}
	return table
}

// widths leaves out remarks and a last column without a heading, which are free to wrap.
func (t *wideTable) widths() (widths []int) {
	for _, heading := range t.headings {
		if heading != "" {
			widths = append(widths, len(strings.TrimPrefix(heading, ">")))
		}
	}
	for row := range t.rows {
		if len(row) < len(t.headings) {
			row = row[:len(row)-1]
		}
		for i, cell := range row[:min(len(row), len(widths))] {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	return widths
}

// linesOf makes a table's row of each item when it is wanted, so that the rows are not held twice.
func linesOf[T any](items []T, cells func(T) []string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for _, item := range items {
			if !yield(cells(item)) {
				return
			}
		}
	}
}
