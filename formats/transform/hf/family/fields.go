package family

import (
	"bytes"
	"maps"
	"math"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// fields are those of a config.json that is being written, or their defaults.
type fields map[string]any

func (f fields) with(more fields) fields {
	joined := maps.Clone(f)
	maps.Copy(joined, more)
	return joined
}

func (f fields) render() ([]byte, error) {
	text, err := json.Marshal(f, json.Deterministic(true), jsontext.WithIndent("  "))
	return append(text, '\n'), err
}

// A float is a number that Python must read as one: transformers refuses 50 where it wants 50.0.
type float float64

// MarshalJSON implements json.Marshaler.
func (f float) MarshalJSON() ([]byte, error) {
	notation := byte('f')
	if f != 0 && math.Abs(float64(f)) < 1e-4 {
		notation = 'e'
	}
	text := strconv.AppendFloat(nil, float64(f), notation, -1, 64)
	if !bytes.ContainsAny(text, ".e") {
		text = append(text, ".0"...)
	}
	return text, nil
}

// rounded returns x with so many significant digits or, for -1, as few as tell it among float32s.
func rounded(x float64, digits int) float {
	short, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', digits, 32), 64)
	return float(short)
}
