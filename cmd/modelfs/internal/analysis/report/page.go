package report

import (
	"bufio"
	"fmt"
	"io"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/internal/text"
)

// A page is paragraphs with a blank line between them. Flush reports any error in writing.
type page struct {
	*bufio.Writer
	// width is that of the terminal, or 0.
	width int
	begun bool
}

func newPage(w io.Writer) *page { return &page{Writer: bufio.NewWriter(w), width: term.Width(w)} }

func (p *page) paragraph() {
	if p.begun {
		_ = p.WriteByte('\n')
	}
	p.begun = true
}

func (p *page) line(format string, args ...any) {
	p.begun = true
	_, _ = p.WriteString(text.Printable(fmt.Sprintf(format, args...)) + "\n")
}

// table writes a table as a paragraph, unless it has only headings.
func (p *page) table(t *term.Table) {
	if t.HasRows {
		p.paragraph()
		_ = t.Write(p.Writer)
	}
}
