package codec

import "math"

// Processors agree on every product and difference except the NaNs: which of two
// they pass on, and the sign of the one they make from Inf*0 or Inf-Inf. These
// functions give x86's answer everywhere, since that is what the kernels give.

const (
	signBit    = 0x8000_0000
	infinity   = 0x7F80_0000
	quietBit   = 0x0040_0000
	quietNaN   = infinity | quietBit
	invalidNaN = signBit | quietNaN
)

func isFinite(v float32) bool { return math.Float32bits(v)&infinity != infinity }

func isNaN(v float32) bool { return v != v }

func product(a, b float32) float32 { return withX86NaN(a*b, a, b) }

func difference(a, b float32) float32 { return withX86NaN(a-b, a, b) }

// negated returns -v, or v if that is a NaN: x - negated(v) is exactly x + v.
func negated(v float32) float32 { return product(v, -1) }

// withX86NaN returns the result of an operation on a and b, with x86's choice of NaN.
func withX86NaN(result, a, b float32) float32 {
	switch {
	case !isNaN(result):
		return result
	case isNaN(a):
		b = a
	case !isNaN(b):
		return math.Float32frombits(invalidNaN)
	}
	return math.Float32frombits(math.Float32bits(b) | quietBit)
}
