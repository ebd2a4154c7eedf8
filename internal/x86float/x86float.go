// Package x86float is float32 arithmetic with the same bits on every processor.
//
// Processors agree on every product and difference except the NaNs: which of two they pass on, and
// the sign of the one they make from Inf*0 or Inf-Inf. These functions give x86's answer, since that
// is what the kernels give.
package x86float

import "math"

// Fields and values of a float32.
const (
	SignBit  = 0x8000_0000
	QuietBit = 0x0040_0000
	QuietNaN = infinity | QuietBit

	infinity   = 0x7F80_0000
	invalidNaN = SignBit | QuietNaN
)

// IsFinite reports whether v is neither an infinity nor a NaN.
func IsFinite(v float32) bool { return math.Float32bits(v)&infinity != infinity }

// IsNaN reports whether v is a NaN.
func IsNaN(v float32) bool { return v != v }

// Product returns a * b.
func Product(a, b float32) float32 { return WithNaN(a*b, a, b) }

// Difference returns a - b.
func Difference(a, b float32) float32 { return WithNaN(a-b, a, b) }

// Negated returns -v, or v if that is a NaN: x - Negated(v) is exactly x + v.
func Negated(v float32) float32 { return Product(v, -1) }

// WithNaN returns the result of an operation on a and b, with x86's choice of NaN.
func WithNaN(result, a, b float32) float32 {
	switch {
	case !IsNaN(result):
		return result
	case IsNaN(a):
		b = a
	case !IsNaN(b):
		return math.Float32frombits(invalidNaN)
	}
	return math.Float32frombits(math.Float32bits(b) | QuietBit)
}
