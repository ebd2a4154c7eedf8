// Package term writes the commands' output: tables, sizes, progress and JSON. Text from a file is
// escaped on its way out, and colour and progress appear on a terminal only.
package term

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"modelfs/formats/tensor"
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

// Size formats bytes, as in "1.2 GiB".
func Size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// Count formats a number of values, as in "135 M".
func Count(n int64) string {
	value, prefix := humanize.ComputeSI(float64(n))
	return strings.TrimSpace(strconv.FormatFloat(value, 'g', 4, 64) + " " + prefix)
}

// Shape formats a shape or an index, as in "[128256, 2048]".
func Shape(dims []int64) string { return strings.ReplaceAll(fmt.Sprint(dims), " ", ", ") }

// DType names a tensor's stored type.
func DType(t *tensor.Tensor) string { return cmp.Or(t.DType, "unknown") }

// Undecodable says why a tensor cannot be decoded, for a line that names it already. err is from
// [tensor.Tensor.Data], and nil gives "".
func Undecodable(err error) string {
	if err == nil {
		return ""
	}
	return "cannot be decoded: " + errors.Unwrap(err).Error()
}
