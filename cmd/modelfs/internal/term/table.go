package term

import (
	"bufio"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"modelfs/internal/text"
)

const (
	// maxColumn keeps one very long cell from widening every row.
	maxColumn = 160
	gap       = "  "
)

// A Table aligns rows of text. It escapes every cell.
type Table struct {
	// HasRows says that there is more than headings.
	HasRows bool

	columns []column
	rows    [][]string
}

type column struct {
	title                 string
	width                 int
	rightAligned, dropped bool
}

// NewTable starts a table. A heading that begins with ">" marks a column of numbers, which is
// aligned to the right. If all headings are otherwise empty, no row of headings is written.
func NewTable(headings ...string) *Table {
	t := &Table{columns: make([]column, len(headings))}
	titles := make([]string, len(headings))
	for i, heading := range headings {
		titles[i], t.columns[i].rightAligned = strings.CutPrefix(heading, ">")
		t.columns[i].title = titles[i]
	}
	if strings.Join(titles, "") != "" {
		t.Add(titles...)
		t.HasRows = false
	}
	return t
}

// Add appends a row. The last cell of a short row runs on over the remaining columns.
func (t *Table) Add(cells ...string) {
	row := slices.Clone(cells) // not yet escaped, which may take four times as much
	for i, cell := range cells {
		if !t.runsOn(row, i) {
			start := text.Printable(text.Shorten(cell, maxColumn))
			t.columns[i].width = max(t.columns[i].width, min(utf8.RuneCountInString(start), maxColumn))
		}
	}
	t.rows = append(t.rows, row)
	t.HasRows = true
}

func (t *Table) runsOn(row []string, i int) bool { return i == len(row)-1 && len(row) < len(t.columns) }

// Fit drops columns, in the order of the given titles, until the table fits a terminal's width.
// A width of 0 keeps all. Cells that run on, or whose column has no title, are left to wrap.
func (t *Table) Fit(width int, droppable ...string) {
	excess := -width - len(gap)
	for _, c := range t.columns {
		if c.title != "" {
			excess += c.width + len(gap)
		}
	}
	for _, title := range droppable {
		if width == 0 || excess <= 0 {
			return
		}
		c := &t.columns[slices.IndexFunc(t.columns, func(c column) bool { return c.title == title })]
		c.dropped = true
		excess -= c.width + len(gap)
	}
}

// Write writes the table.
func (t *Table) Write(w io.Writer) error {
	out := bufio.NewWriter(w)
	for _, row := range t.rows {
		var line strings.Builder
		for i, cell := range row {
			c, cell := t.columns[i], text.Printable(cell)
			padding := strings.Repeat(" ", max(c.width-utf8.RuneCountInString(cell), 0))
			switch {
			case t.runsOn(row, i):
				line.WriteString(cell)
			case c.dropped:
			case c.rightAligned:
				line.WriteString(padding + cell + gap)
			default:
				line.WriteString(cell + padding + gap)
			}
		}
		_, _ = out.WriteString(strings.TrimRight(line.String(), " ") + "\n") // Flush reports any error
	}
	return out.Flush()
}
