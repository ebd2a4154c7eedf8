package term

import (
	"bufio"
	"io"
	"strings"
	"unicode/utf8"

	"modelfs/internal/text"
)

// maxColumn keeps one very long cell from widening every row.
const maxColumn = 160

// A Table aligns rows of text. It escapes every cell.
type Table struct {
	rightAligned []bool
	rows         [][]string
	widths       []int
}

// NewTable starts a table. A heading that begins with ">" marks a column of numbers, which is
// aligned to the right. If all headings are otherwise empty, no row of headings is written.
func NewTable(headings ...string) *Table {
	t := &Table{rightAligned: make([]bool, len(headings)), widths: make([]int, len(headings))}
	titles := make([]string, len(headings))
	for i, heading := range headings {
		titles[i], t.rightAligned[i] = strings.CutPrefix(heading, ">")
	}
	if strings.Join(titles, "") != "" {
		t.Add(titles...)
	}
	return t
}

// Add appends a row. The last cell of a short row runs on over the remaining columns.
func (t *Table) Add(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = text.Printable(cell)
		if !t.runsOn(row, i) {
			t.widths[i] = max(t.widths[i], min(utf8.RuneCountInString(row[i]), maxColumn))
		}
	}
	t.rows = append(t.rows, row)
}

func (t *Table) runsOn(row []string, i int) bool { return i == len(row)-1 && len(row) < len(t.widths) }

// Write writes the table.
func (t *Table) Write(w io.Writer) error {
	out := bufio.NewWriter(w)
	for _, row := range t.rows {
		var line strings.Builder
		for i, cell := range row {
			padding := strings.Repeat(" ", max(t.widths[i]-utf8.RuneCountInString(cell), 0))
			if t.rightAligned[i] && !t.runsOn(row, i) {
				line.WriteString(padding + cell + "  ")
			} else {
				line.WriteString(cell + padding + "  ")
			}
		}
		_, _ = out.WriteString(strings.TrimRight(line.String(), " ") + "\n") // Flush reports any error
	}
	return out.Flush()
}
