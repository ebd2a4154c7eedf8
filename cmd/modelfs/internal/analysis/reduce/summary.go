package reduce

import (
	"math"
	"slices"

	"modelfs/formats/codec"
)

// A Summary describes a run of values. The zero value is that of an empty run. Its figures cover
// the finite values, and take a complex value by its magnitude.
type Summary struct {
	Len, Zeros int64
	NaN, Inf   Occurrences
	// Min and Max mean nothing unless Finite is above 0.
	Finite    int64
	Min, Max  Number
	Histogram Histogram

	sum scaled
	// The spread is taken around one of the values, so that a large mean costs it no digits:
	// offset is the mean less origin, and squares sums the squared distances from the mean.
	origin          Number
	offset, squares scaled
}

// Summarise returns the summary of a run, with a histogram only if binned is set.
func Summarise(v Values, binned bool) (s Summary) {
	space := tileSpaces.Get().(*tileSpace)
	defer tileSpaces.Put(space)
	s.Histogram.whole = v.Type.Class == codec.Signed || v.Type.Class == codec.Unsigned || v.Type.Class == codec.Bool
	for first := 0; first < v.Len; first += tileLen {
		s.appendTile(v.Part(first, tileLen), space, binned)
	}
	return s
}

// Append extends the run by the one that next describes.
func (s *Summary) Append(next Summary) {
	s.appendFigures(&next)
	if next.Histogram.used > 0 {
		s.Histogram.whole = next.Histogram.whole
		s.Histogram.cover(s.Min.Re, s.Max.Re)
		s.Histogram.add(&next.Histogram)
	}
}

func (s *Summary) appendFigures(next *Summary) {
	s.NaN.add(next.NaN, s.Len)
	s.Inf.add(next.Inf, s.Len)
	s.Len += next.Len
	s.Zeros += next.Zeros
	if next.Finite == 0 {
		return
	}
	if s.Finite == 0 {
		s.Min, s.Max, s.origin = next.Min, next.Max, next.origin
	}
	s.include(next.Min)
	s.include(next.Max)
	// The pairwise update of Chan, Golub and LeVeque.
	share := float64(next.Finite) / float64(s.Finite+next.Finite)
	step := distance(next.origin, s.origin).plus(next.offset).plus(s.offset.by(-1))
	s.offset = s.offset.plus(step.by(share))
	s.squares = s.squares.plus(next.squares).plus(step.times(step).by(float64(s.Finite) * share))
	s.sum = s.sum.plus(next.sum)
	s.Finite += next.Finite
}

func (s *Summary) include(x Number) {
	if x.below(s.Min) {
		s.Min = x
	}
	if s.Max.below(x) {
		s.Max = x
	}
}

// distance returns x - y, which may be too large for a float64.
func distance(x, y Number) scaled {
	if d := x.minus(y).Re; isFinite(d) {
		return scaled{x: d}.normal()
	}
	return scaled{x.Re/2 - y.Re/2, 1}.normal()
}

// Mean returns the mean, or NaN if no value is finite.
func (s *Summary) Mean() float64 { return s.sum.over(count(s.Finite)).float() }

// Std returns the population's standard deviation, or NaN if no value is finite.
func (s *Summary) Std() float64 { return s.squares.over(count(s.Finite)).sqrt().float() }

func (s *Summary) appendTile(v Values, space *tileSpace, binned bool) {
	if v.fillsLanes() && (s.appendFloats(v, space, binned) || s.appendDoubles(v, space, binned)) {
		return
	}
	var tile Summary
	finite := tile.ofNumbers(v.numbers(space), v.Type.Class == codec.Complex)
	s.appendFigures(&tile)
	if binned && len(finite) > 0 {
		s.Histogram.cover(s.Min.Re, s.Max.Re)
		s.Histogram.addNumbers(finite)
	}
}

// appendFloats, like appendDoubles, reports false and changes nothing if the tile does not suit it.
func (s *Summary) appendFloats(v Values, space *tileSpace, binned bool) bool {
	values, exact := v.Floats(space.floats[:])
	if !exact {
		return false
	}
	var tile Summary
	kernels().moments(&space.moments, values, float64(values[0]))
	tile.ofLanes(&space.moments, v.Len, float64(values[0]))
	if !isFinite(tile.sum.x) {
		return false
	}
	s.appendFigures(&tile)
	if binned {
		s.Histogram.cover(s.Min.Re, s.Max.Re)
		s.Histogram.addFloats(values, tile.Min.Re, tile.Max.Re, space.bins[:v.Len])
	}
	return true
}

func (s *Summary) appendDoubles(v Values, space *tileSpace, binned bool) bool {
	if v.isNarrow() { // appendFloats has declined it, so a value is not finite
		return false
	}
	values, exact := v.doubles(space)
	if !exact {
		return false
	}
	momentsPortable(&space.moments, values, values[0])
	if !isModerate(total(&space.moments.squares)) {
		return false
	}
	var tile Summary
	tile.ofLanes(&space.moments, v.Len, values[0])
	s.appendFigures(&tile)
	if binned {
		s.Histogram.cover(s.Min.Re, s.Max.Re)
		s.Histogram.addDoubles(values)
	}
	return true
}

// ofLanes joins the lanes of a kernel that took n values.
func (s *Summary) ofLanes(l *momentLanes, n int, origin float64) {
	s.origin.Re = origin
	s.Len, s.Finite, s.Zeros = int64(n), int64(n), total(&l.zeros)
	s.Min.Re, s.Max.Re = slices.Min(l.least[:]), slices.Max(l.most[:])
	s.setMoments(total(&l.sum), total(&l.offsets), total(&l.squares), 0)
}

// ofNumbers returns the finite values, which it moves to the front.
func (s *Summary) ofNumbers(values []Number, isComplex bool) []Number {
	s.Len = int64(len(values))
	finite := values[:0]
	for i, x := range values {
		switch {
		case x.IsNaN():
			s.NaN.note(i)
		case !x.isFinite():
			s.Inf.note(i)
		case isComplex:
			finite = append(finite, Number{Re: min(x.abs(), math.MaxFloat64)})
		default:
			finite = append(finite, x)
		}
	}
	if len(finite) == 0 {
		return nil
	}
	s.Finite, s.origin, s.Min, s.Max = int64(len(finite)), finite[0], finite[0], finite[0]
	for _, x := range finite {
		s.include(x)
		if x.Re == 0 {
			s.Zeros++
		}
	}
	exp := exponent(max(-s.Min.Re, s.Max.Re))
	unit := twoToThe(-exp)
	origin := unit.scale(s.origin)
	var sum, rests, offsets, squares float64
	for _, x := range finite {
		x = unit.scale(x)
		d := x.minus(origin).Re
		sum, rests, offsets, squares = sum+x.Re, rests+x.Rest, offsets+d, squares+float64(d*d)
	}
	s.setMoments(sum+rests, offsets, squares, exp)
	return finite
}

// setMoments takes one tile's sums of x, x-origin and its square, in units of 2^exp. As the origin is
// among the values, the subtraction cancels no more than a factor of the tile's length.
func (s *Summary) setMoments(sum, offsets, squares float64, exp int) {
	offset := offsets / float64(s.Finite)
	s.sum, s.offset = scaled{sum, exp}, scaled{offset, exp}
	s.squares = scaled{max(squares-float64(offsets*offset), 0), 2 * exp}
}
