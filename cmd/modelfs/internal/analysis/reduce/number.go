package reduce

import (
	"math"
	"math/big"
)

// A Number holds a value of any type exactly, and equal values the same way.
type Number struct {
	// Re is the real part, rounded to nearest-even. Rest is what that takes from a 64-bit integer.
	Re, Rest float64
	Im       float64
}

// integer returns high * 2^32 + low.
func integer(high float64, low uint32) Number {
	high *= 1 << 32
	rounded := high + float64(low)
	return Number{Re: rounded, Rest: float64(low) - (rounded - high)}
}

// Int returns the value of a number that came from an integer.
func (x Number) Int() *big.Int {
	n, _ := big.NewFloat(x.Re).Int(nil)
	return n.Add(n, big.NewInt(int64(x.Rest)))
}

func isFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

func (x Number) isFinite() bool { return isFinite(x.Re) && isFinite(x.Im) }

// IsNaN reports whether either part is NaN.
func (x Number) IsNaN() bool { return math.IsNaN(x.Re) || math.IsNaN(x.Im) }

// equals takes any NaN for any other, and 0 for -0.
func (x Number) equals(y Number) bool { return x == y || x.IsNaN() && y.IsNaN() }

// below orders finite real numbers.
func (x Number) below(y Number) bool { return x.Re < y.Re || x.Re == y.Re && x.Rest < y.Rest }

// minus subtracts before it rounds, so that neighbours among the largest integers are 1 apart.
func (x Number) minus(y Number) Number {
	return Number{Re: (x.Re - y.Re) + (x.Rest - y.Rest), Im: x.Im - y.Im}
}

func (x Number) abs() float64 {
	if x.Im == 0 {
		return math.Abs(x.Re)
	}
	return math.Hypot(x.Re, x.Im)
}

// dot is the real part of x times the conjugate of y.
func (x Number) dot(y Number) float64 { return float64(x.Re*y.Re) + float64(x.Im*y.Im) }

// A powerOfTwo is kept as two factors, since it may lie beyond the range of one.
type powerOfTwo struct{ first, second float64 }

func twoToThe(exp int) powerOfTwo { return powerOfTwo{math.Ldexp(1, exp/2), math.Ldexp(1, exp-exp/2)} }

func (p powerOfTwo) times(x float64) float64 { return float64(x * p.first * p.second) }

func (p powerOfTwo) scale(x Number) Number {
	return Number{p.times(x.Re), p.times(x.Rest), p.times(x.Im)}
}

// exponent returns the least exp for which |x| < 2^exp, or 0 for 0. Infinity counts as just beyond
// the largest float.
func exponent(x float64) int {
	_, exp := math.Frexp(min(math.Abs(x), math.MaxFloat64))
	return exp
}

// A scaled is x * 2^exp: a float whose range holds the square of any float64.
type scaled struct {
	x   float64
	exp int
}

func (s scaled) float() float64 { return math.Ldexp(s.x, s.exp) }

func (s scaled) normal() scaled {
	x, exp := math.Frexp(s.x)
	return scaled{x, s.exp + exp}
}

func (s scaled) plus(t scaled) scaled {
	switch {
	case s.exp == t.exp:
		return scaled{s.x + t.x, s.exp}
	case s.x == 0:
		return t
	case t.x == 0:
		return s
	case s.exp < t.exp:
		s, t = t, s
	}
	return scaled{s.x + math.Ldexp(t.x, t.exp-s.exp), s.exp}
}

// by multiplies by a factor of modest size, such as a count.
func (s scaled) by(factor float64) scaled { return scaled{float64(s.x * factor), s.exp} }

func (s scaled) times(t scaled) scaled {
	s, t = s.normal(), t.normal()
	return scaled{float64(s.x * t.x), s.exp + t.exp}
}

func (s scaled) over(t scaled) scaled {
	s, t = s.normal(), t.normal()
	return scaled{s.x / t.x, s.exp - t.exp}
}

func (s scaled) sqrt() scaled { return scaled{math.Sqrt(math.Ldexp(s.x, s.exp&1)), s.exp >> 1} }

func count(n int64) scaled { return scaled{x: float64(n)} }

// Occurrences count the values of some kind, and remember the first.
type Occurrences struct {
	Count int64
	// First is an index into the run, if Count is not 0.
	First int64
}

func (t *Occurrences) note(index int) { t.add(Occurrences{Count: 1}, int64(index)) }

// add takes in those of a run that starts at offset.
func (t *Occurrences) add(next Occurrences, offset int64) {
	if t.Count == 0 && next.Count > 0 {
		t.First = offset + next.First
	}
	t.Count += next.Count
}
