package reduce

import (
	"bytes"
	"math"
)

// maxBins is the most bins in a [Histogram].
const maxBins = 16

// A Histogram counts values in equal bins. The width is the least power of two with which
// maxBins bins, lying at multiples of it, reach from the least value to the greatest.
//
// That is what lets it be made in one pass, before the range is known: when the range grows,
// neighbouring bins join exactly.
type Histogram struct {
	// Bin i holds the values x for which floor(x / 2^exp) is first + i.
	exp    int
	first  int64
	used   int
	counts [maxBins]int64
	// whole keeps the bins of integers at least 1 wide.
	whole bool
}

// Counts returns the count of each bin. It is empty if no value is finite.
func (h *Histogram) Counts() []int64 { return h.counts[:h.used] }

// Start returns the lower edge of the first bin. A bin includes its lower edge.
func (h *Histogram) Start() float64 { return math.Ldexp(float64(h.first), h.exp) }

// Width returns the width of a bin.
func (h *Histogram) Width() float64 { return math.Ldexp(1, h.exp) }

// binOf returns floor(x * perWidth).
func binOf(x float64, perWidth powerOfTwo) int64 {
	bin := int64(math.Floor(perWidth.times(x)))
	if bin == 0 && x < 0 { // the product is too small to keep its sign
		return -1
	}
	return bin
}

// cover moves to the bins for a range that includes every value counted so far.
func (h *Histogram) cover(least, most float64) {
	const mantissaBits, leastExp = 53, -1074
	exp := leastExp
	switch {
	case h.used > 0:
		exp = h.exp
	case h.whole:
		exp = 0
	}
	// No bin is narrower than the step between floats, so the numbers of bins fit an integer.
	if size := max(-least, most); size > 0 {
		exp = max(exp, exponent(size)-mantissaBits)
	}
	perWidth := twoToThe(-exp)
	first, last := binOf(least, perWidth), binOf(most, perWidth)
	for last-first >= maxBins {
		exp, first, last = exp+1, first>>1, last>>1
	}
	if used := int(last-first) + 1; exp != h.exp || first != h.first || used != h.used {
		wider := Histogram{exp: exp, first: first, used: used, whole: h.whole}
		wider.add(h)
		*h = wider
	}
}

// add takes in a histogram whose range h covers.
func (h *Histogram) add(finer *Histogram) {
	for i, n := range finer.Counts() {
		h.counts[(finer.first+int64(i))>>(h.exp-finer.exp)-h.first] += n
	}
}

func (h *Histogram) addNumbers(values []Number) {
	perWidth := twoToThe(-h.exp)
	for _, x := range values {
		h.counts[binOf(x.Re, perWidth)-h.first]++
	}
}

func (h *Histogram) addDoubles(values []float64) {
	perWidth := twoToThe(-h.exp)
	for _, x := range values {
		h.counts[binOf(x, perWidth)-h.first]++
	}
}

// addFloats counts values that range from least to most. Searching their bins' bytes once for each
// bin is faster than incrementing a counter for each value.
func (h *Histogram) addFloats(values []float32, least, most float64, bins []byte) {
	perWidth := twoToThe(-h.exp)
	first, last := binOf(least, perWidth), binOf(most, perWidth)
	left := len(values)
	if first < last { // then a bin is at least a 16th of the step between these floats, and its number small
		kernels().bins(bins, values, perWidth.times(1))
	}
	for bin := first; bin < last; bin++ {
		n := bytes.Count(bins, []byte{byte(bin)})
		h.counts[bin-h.first] += int64(n)
		left -= n
	}
	h.counts[last-h.first] += int64(left)
}
