package reduce

import (
	"bytes"
	"math"
)

// A Difference describes how one run of values, B, departs from another, A. The zero value is
// that of two empty runs. Its figures cover the places where both values are finite.
type Difference struct {
	Len int64
	// Changed counts the places whose values are not equal. NaN equals NaN, and 0 equals -0.
	Changed int64
	// NonFinite are those of them that have NaN or an infinity on either side.
	NonFinite Occurrences
	// MaxAbs is the largest |a-b|, and MaxAt the first index that has it.
	MaxAbs float64
	MaxAt  int64

	finite         int64
	aa, bb, ab, dd scaled // the sums of a·a, b·b, a·b and (a-b)²
}

// Compare returns the difference of two runs of the same length.
func Compare(a, b Values) Difference {
	return compareEachTile(a, b, func(_, _ Values, _, _ *tileSpace) {})
}

// compareEachTile calls after with each pair of tiles that it has compared, while they are still decoded.
func compareEachTile(a, b Values, after func(a, b Values, spaceA, spaceB *tileSpace)) (d Difference) {
	spaceA, spaceB := tileSpaces.Get().(*tileSpace), tileSpaces.Get().(*tileSpace)
	defer tileSpaces.Put(spaceA)
	defer tileSpaces.Put(spaceB)
	for first := 0; first < a.Len; first += tileLen {
		x, y := a.Part(first, tileLen), b.Part(first, tileLen)
		d.Append(compareTiles(x, y, spaceA, spaceB))
		after(x, y, spaceA, spaceB)
	}
	return d
}

// Append extends both runs by those that next describes.
func (d *Difference) Append(next Difference) {
	if next.MaxAbs > d.MaxAbs {
		d.MaxAbs, d.MaxAt = next.MaxAbs, d.Len+next.MaxAt
	}
	d.NonFinite.add(next.NonFinite, d.Len)
	d.Len += next.Len
	d.Changed += next.Changed
	d.finite += next.finite
	d.aa = d.aa.plus(next.aa)
	d.bb = d.bb.plus(next.bb)
	d.ab = d.ab.plus(next.ab)
	d.dd = d.dd.plus(next.dd)
}

// RelL2 returns |A-B| / |A|, which is infinite if only A is all zeros.
func (d *Difference) RelL2() float64 {
	if d.dd.x == 0 {
		return 0
	}
	return d.dd.over(d.aa).sqrt().float()
}

// RMSE returns the root of the mean of |a-b|².
func (d *Difference) RMSE() float64 {
	if d.dd.x == 0 {
		return 0
	}
	return d.dd.over(count(d.finite)).sqrt().float()
}

// Cosine returns A·B / |A||B|. It is 1 for equal runs, and otherwise NaN if either is all zeros.
func (d *Difference) Cosine() float64 {
	if d.dd.x == 0 {
		return 1
	}
	return max(-1, min(d.ab.over(d.aa.times(d.bb).sqrt()).float(), 1))
}

func compareTiles(a, b Values, spaceA, spaceB *tileSpace) Difference {
	spaceA.compared, spaceB.compared = nil, nil
	if a.fillsLanes() {
		if d, ok := compareFloats(a, b, spaceA, spaceB); ok {
			return d
		}
		if d, ok := compareDoubles(a, b, spaceA, spaceB); ok {
			return d
		}
	}
	return compareNumbers(a.numbers(spaceA), b.numbers(spaceB))
}

func compareFloats(a, b Values, spaceA, spaceB *tileSpace) (d Difference, ok bool) {
	x, ok := a.Floats(spaceA.floats[:])
	y := x
	if ok && (a.Type != b.Type || !bytes.Equal(a.Stored, b.Stored)) {
		y, ok = b.Floats(spaceB.floats[:])
	}
	if !ok {
		return d, false
	}
	kernels().difference(&spaceA.differences, x, y)
	d = spaceA.differences.result(a.Len)
	if !isFinite(d.dd.x) {
		return d, false
	}
	spaceA.compared, spaceB.compared = x, y
	return d, true
}

func compareDoubles(a, b Values, spaceA, spaceB *tileSpace) (d Difference, ok bool) {
	if a.isNarrow() && b.isNarrow() { // compareFloats has declined them, so a value is not finite
		return d, false
	}
	x, okA := a.doubles(spaceA)
	y, okB := b.doubles(spaceB)
	if !okA || !okB {
		return d, false
	}
	differencePortable(&spaceA.differences, x, y)
	d = spaceA.differences.result(a.Len)
	return d, isModerate(d.aa.x) && isModerate(d.bb.x) && (d.Changed == 0 || isModerate(d.dd.x))
}

// result joins the lanes of a kernel that took n values.
func (l *differenceLanes) result(n int) Difference {
	d := Difference{
		Len: int64(n), finite: int64(n), Changed: total(&l.changed),
		aa: scaled{x: total(&l.aa)}, bb: scaled{x: total(&l.bb)},
		ab: scaled{x: total(&l.ab)}, dd: scaled{x: total(&l.dd)},
	}
	for lane, peak := range l.peak {
		at := l.peakRow[lane]*lanes + int64(lane)
		if peak > d.MaxAbs || peak == d.MaxAbs && at < d.MaxAt {
			d.MaxAbs, d.MaxAt = peak, at
		}
	}
	return d
}

// compareNumbers overwrites a and b.
func compareNumbers(a, b []Number) Difference {
	d := Difference{Len: int64(len(a))}
	var peakA, peakB float64
	for i, x := range a {
		y := b[i]
		finite := x.isFinite() && y.isFinite()
		if !x.equals(y) {
			d.Changed++
			if !finite {
				d.NonFinite.note(i)
			}
		}
		if !finite {
			a[i], b[i] = Number{}, Number{}
			continue
		}
		d.finite++
		if gap := x.minus(y).abs(); gap > d.MaxAbs {
			d.MaxAbs, d.MaxAt = gap, int64(i)
		}
		if size := x.abs(); size > peakA {
			peakA = size
		}
		if size := y.abs(); size > peakB {
			peakB = size
		}
	}

	expA, expB, expD := exponent(peakA), exponent(peakB), exponent(d.MaxAbs)
	unitA, unitB, unitD := twoToThe(-expA), twoToThe(-expB), twoToThe(-expD)
	overflows := math.IsInf(d.MaxAbs, 0)
	var aa, bb, ab, dd float64
	for i, x := range a {
		y := b[i]
		gap := unitD.scale(x.minus(y))
		if overflows {
			gap = unitD.scale(x).minus(unitD.scale(y))
		}
		x, y = unitA.scale(x), unitB.scale(y)
		aa, bb, ab, dd = aa+x.dot(x), bb+y.dot(y), ab+x.dot(y), dd+gap.dot(gap)
	}
	d.aa, d.bb, d.ab, d.dd = scaled{aa, 2 * expA}, scaled{bb, 2 * expB}, scaled{ab, expA + expB}, scaled{dd, 2 * expD}
	return d
}
