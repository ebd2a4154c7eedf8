package vector

//go:generate go run -C ../../../internal/kernelgen ./product -pkg vector -out ../../formats/internal/vector/product_amd64.s -stubs ../../formats/internal/vector/product_amd64.go

import (
	"math"

	"modelfs/internal/cpulevel"
	"modelfs/internal/recast"
	"modelfs/internal/x86float"
)

// StripLen is the number of columns in a strip of a matrix.
const StripLen = 64

// A productKernel does some rows, rowBytes apart, of one or more whole strips.
type productKernel func(values []float32, rowBytes int, left, strips []float32, rank int, factor float32)

type productKernels struct {
	fourRows, oneRow productKernel
	addTimes         func(values, terms []float32, factor float32)
	sumSquares       func(sums, values []float32)
}

var productKernelsAt cpulevel.Table[*productKernels]

// A Product is the matrix Factor × Left × Right, or some columns of it.
type Product struct {
	// Left has rows of Rank values, which is at least 1.
	Left []float32
	Rank int
	// Strips is Right, cut into strips of [StripLen] columns. Each strip is Rank rows of that many
	// values. What the last one has past Columns is ignored.
	Strips  []float32
	Columns int
	Factor  float32
}

// AddTo adds p to the start of the rows of values, which are rowLen apart.
//
// Each element of Left × Right starts at 0 and takes one fused multiply-add for each term, in
// rising order, as in PyTorch's product on x86. It is then added as by [AddTimes].
func (p Product) AddTo(values []float32, rowLen int) {
	rows, whole := len(p.Left)/p.Rank, p.Columns&^(StripLen-1)
	if rows == 0 {
		return
	}
	values = values[:(rows-1)*rowLen+p.Columns]
	kernels := productKernelsAt[cpulevel.Current()]
	if kernels == nil {
		p.addPortably(values, rowLen)
		return
	}
	for row := 0; row < rows && whole > 0; {
		run, step := kernels.fourRows, 4
		if rows-row < step {
			run, step = kernels.oneRow, 1
		}
		run(values[row*rowLen:], 4*rowLen, p.Left[row*p.Rank:], p.Strips[:whole*p.Rank], p.Rank, p.Factor)
		row += step
	}
	if whole == p.Columns {
		return
	}
	padded, last := make([]float32, StripLen), p.Strips[whole*p.Rank:(whole+StripLen)*p.Rank]
	for row := range rows {
		rest := values[row*rowLen:][whole:p.Columns]
		copy(padded, rest)
		kernels.oneRow(padded, 0, p.Left[row*p.Rank:], last, p.Rank, p.Factor)
		copy(rest, padded)
	}
}

func (p Product) addPortably(values []float32, rowLen int) {
	for row := range len(p.Left) / p.Rank {
		for column := 0; column < p.Columns; column += StripLen {
			var sums [StripLen]float32
			for k, left := range p.Left[row*p.Rank:][:p.Rank] {
				addFused(&sums, left, (*[StripLen]float32)(p.Strips[column*p.Rank+k*StripLen:]))
			}
			AddTimes(values[row*rowLen:][column:min(column+StripLen, p.Columns)], sums[:], p.Factor)
		}
	}
}

// addFused adds left × right to sums with one rounding, which Go has only for float64.
func addFused(sums *[StripLen]float32, left float32, right *[StripLen]float32) {
	for i, r := range right {
		product, before := float64(left)*float64(r), float64(sums[i]) // both are exact
		sum := product + before
		if mayRoundTwice(sum) {
			sum = roundedToOdd(product, before, sum)
		}
		sums[i] = float32(sum)
	}
}

// mayRoundTwice reports whether a float64 sum may have landed on a tie of float32. Only there does
// rounding it again go wrong.
func mayRoundTwice(sum float64) bool {
	const belowTie, smallestNormal = 1<<28 - 1, 0x1p-126
	return math.Float64bits(sum)&belowTie == 0 || math.Abs(sum) < smallestNormal
}

// roundedToOdd returns a + b, given its nearest float64: that if it is exact, or else the neighbour of the
// exact sum whose last bit is 1.
func roundedToOdd(a, b, sum float64) float64 {
	fromB := sum - a
	lost := (a - (sum - fromB)) + (b - fromB)
	bits := math.Float64bits(sum)
	switch {
	case lost == 0 || math.IsNaN(lost) || bits&1 == 1:
		return sum
	case lost > 0 == (sum > 0):
		return math.Float64frombits(bits + 1)
	}
	return math.Float64frombits(bits - 1)
}

// AddTimes adds to each value its term times factor. The product is rounded to float32 before the
// sum is. Every NaN that comes out is the positive quiet one.
func AddTimes(values, terms []float32, factor float32) {
	terms = terms[:len(values)]
	if kernels := productKernelsAt[cpulevel.Current()]; kernels != nil {
		done := len(values) &^ (StripLen - 1)
		kernels.addTimes(values[:done], recast.Unescaped(terms[:done]), factor)
		values, terms = values[done:], terms[done:]
	}
	for i, term := range terms {
		// The conversion keeps the compiler from fusing the two operations.
		values[i] = OneNaN(values[i] + float32(term*factor))
	}
}

// OneNaN returns v, or the positive quiet NaN for any NaN: processors disagree on which they pass on.
func OneNaN(v float32) float32 {
	if x86float.IsNaN(v) {
		return math.Float32frombits(x86float.QuietNaN)
	}
	return v
}
