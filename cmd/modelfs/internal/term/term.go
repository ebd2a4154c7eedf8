// Package term writes for people: tables, sizes and progress. Text from a file is escaped on its
// way out, and colour and progress appear on a terminal only.
package term

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"modelfs/internal/text"
)

// Width returns the columns of the terminal that w is, or 0 if it is not one.
func Width(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return 0
	}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

// HasColour reports whether w is a terminal whose user wants colour.
func HasColour(w io.Writer) bool {
	return Width(w) > 0 && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// CopyText shows text from a file as whole lines, with whatever a terminal would act on escaped.
func CopyText(w io.Writer, r io.Reader) error {
	in, out := bufio.NewReader(r), bufio.NewWriter(w)
	for {
		line, err := in.ReadString('\n')
		if line != "" {
			_, _ = out.WriteString(text.Printable(strings.TrimSuffix(line, "\n")) + "\n") // Flush reports any error
		}
		if err == io.EOF {
			return out.Flush()
		}
		if err != nil {
			return err
		}
	}
}

// WriteJSON writes the --json form of a command's result.
func WriteJSON(w io.Writer, value any) error {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := w.Write(text.InertJSON([]byte(out.String())))
	return err
}

// An Object is a JSON object that keeps the order of its members.
type Object []Member

// A Member is a name, which may be any bytes, and its value.
type Member struct {
	Name  string
	Value any
}

// MarshalJSON percent-encodes a name that is not UTF-8, as metadata.json does.
func (o Object) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	for i, member := range o {
		if i > 0 {
			out = append(out, ',')
		}
		name := member.Name
		if !utf8.ValidString(name) {
			name = text.PercentEncode(name)
		}
		value, err := json.Marshal(member.Value)
		if err != nil {
			return nil, err
		}
		out = append(append(text.AppendJSON(out, name), ':'), value...)
	}
	return append(out, '}'), nil
}

// Size formats bytes, as in "1.2 GiB".
func Size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// Count formats a number of values, as in "135 M".
func Count(n int64) string {
	value, prefix := humanize.ComputeSI(float64(n))
	return strings.TrimSpace(strconv.FormatFloat(value, 'g', 4, 64) + " " + prefix)
}

// Shape formats a shape or an index, as in "[128256, 2048]".
func Shape(dims []int64) string { return strings.ReplaceAll(fmt.Sprint(dims), " ", ", ") }
