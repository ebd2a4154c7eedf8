// Package report writes the results of diff, stats, verify and hash, for people and as JSON.
package report

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// A Report is a command's result.
type Report interface {
	// WriteText writes it for a person.
	WriteText(io.Writer) error
	// JSON returns it for a script.
	JSON() term.Object
}

// A figure is null in JSON if it is NaN, and a string if it is infinite, as in metadata.json.
type figure float64

func (f figure) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(f)) {
		return []byte("null"), nil
	}
	return meta.Of(float64(f)).MarshalJSON()
}

func (f figure) String() string { return digits(float64(f)) }

// digits writes a figure with three significant digits.
func digits(x float64) string {
	switch {
	case math.IsNaN(x):
		return "-"
	case x == 0:
		return "0"
	case math.IsInf(x, 0):
		return strings.TrimPrefix(strings.ToLower(fmt.Sprint(x)), "+")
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
	return &t.Shape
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
