// Package report writes the results of diff, stats, verify and hash, for people and as JSON.
package report

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/internal/text"
)

// rows are the members of an object that is written one a line, as they are made.
type rows iter.Seq2[string, any]

// rowsOf makes a row of each item.
func rowsOf[T any](items []T, row func(T) (string, any)) rows {
	return func(yield func(string, any) bool) {
		for _, item := range items {
			if !yield(row(item)) {
				return
			}
		}
	}
}

// writeJSON writes an object with a line for each member and each of their [rows], so that the
// output diffs well and is never held whole.
func writeJSON(w io.Writer, object term.Object) error {
	out := bufio.NewWriter(w)
	err := writeRows(out, "\n", rowsOf(object, func(m term.Member) (string, any) { return m.Name, m.Value }))
	_ = out.WriteByte('\n') // Flush reports any error in writing
	return cmp.Or(err, out.Flush())
}

func writeRows(out *bufio.Writer, newline string, members rows) error {
	separator, end := "", "}"
	_ = out.WriteByte('{')
	for name, value := range members {
		nested, isNested := value.(rows)
		if isNested {
			value = term.Object{}
		}
		line, err := term.Object{{Name: name, Value: value}}.MarshalJSON()
		if err != nil {
			return err
		}
		member := string(text.InertJSON(line[1 : len(line)-1]))
		if isNested {
			member = strings.TrimSuffix(member, "{}")
		}
		_, _ = out.WriteString(separator + newline + "  " + member)
		if isNested {
			if err := writeRows(out, newline+"  ", nested); err != nil {
				return err
			}
		}
		separator, end = ",", newline+"}"
	}
	_, _ = out.WriteString(end)
	return nil
}

// A figure is null in JSON if it is NaN, and a string if it is infinite, as in metadata.json.
type figure float64

func (f figure) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(f)) {
		return []byte("null"), nil
	}
	return meta.Of(float64(f)).MarshalJSON()
}

// digits writes a figure with three significant digits.
func digits(x float64) string {
	switch {
	case math.IsNaN(x):
		return "-"
	case x == 0:
		return "0"
	case math.IsInf(x, 0):
		return strings.TrimPrefix(strings.ToLower(strconv.FormatFloat(x, 'g', -1, 64)), "+")
	}
	return strings.TrimSuffix(fmt.Sprintf("%#.3g", x), ".")
}

// percent never rounds a share to none or to all.
func percent(share float64) string {
	switch {
	case math.IsNaN(share):
		return "-"
	case share == 0 || share == 1:
		return fmt.Sprint(100*share, "%")
	case share < 0.001:
		return "<0.1%"
	case share > 0.999:
		return ">99.9%"
	}
	return fmt.Sprintf("%.1f%%", 100*share)
}

// counted writes a count and its noun.
func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// valuesText writes a small number of values in full, and a large one as in "135 M values".
func valuesText(n int64) string {
	if n < 1e6 {
		return counted(n, "value")
	}
	return term.Count(n) + " values"
}

// indexIn turns a flat index into one of the tensor's own shape.
func indexIn(t *tensor.Tensor, flat int64) []int64 {
	index := make([]int64, len(t.Shape))
	for axis, dim := range slices.Backward(t.Shape) {
		index[axis], flat = flat%dim, flat/dim
	}
	return index
}

func dtypeText(t *tensor.Tensor) string { return cmp.Or(t.DType, "unknown") }

// dtypeJSON is null for an unknown type, as in metadata.json.
func dtypeJSON(t *tensor.Tensor) meta.Value {
	if t == nil || t.DType == "" {
		return meta.Value{}
	}
	return meta.Of(t.DType)
}

// shapeJSON is null for an absent tensor, and empty for a scalar.
func shapeJSON(t *tensor.Tensor) *[]int64 {
	if t == nil {
		return nil
	}
	return new(append([]int64{}, t.Shape...))
}

// message returns an error's text, or "" for none.
func message(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// cause is why a tensor cannot be decoded, for a line that names the tensor already.
func cause(undecodable error) string { return message(errors.Unwrap(undecodable)) }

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

func (p *page) table(t *term.Table) {
	p.paragraph()
	_ = t.Write(p.Writer)
}
