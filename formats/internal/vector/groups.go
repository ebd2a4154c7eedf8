package vector

import (
	"bytes"
	"math"

	"modelfs/formats/codec"
	"modelfs/internal/cpulevel"
	"modelfs/internal/recast"
	"modelfs/internal/x86float"
)

// Groups holds what turns the levels of each group into values: (level - zero) * scale + bias,
// rounded after each step. Zeros and Biases are nil or as long as Scales.
type Groups struct{ Scales, Zeros, Biases []float32 }

// cachedLen is how many values stay in the first-level cache while a kernel makes several passes.
const cachedLen = 2048

// From returns the groups from number first on.
func (g Groups) From(first int) Groups {
	from := func(entries []float32) []float32 { return entries[min(first, len(entries)):] }
	return Groups{g.Scales[first:], from(g.Zeros), from(g.Biases)}
}

// neutral is a zero and a bias that change no value, not even the sign of a zero.
var neutral = [2]float32{0, math.Float32frombits(x86float.SignBit)}

// Apply scales values in place. Each group has groupLen of them, except that the first skip
// of the first group lie before values, and that the last may be cut short.
func (g Groups) Apply(values []float32, groupLen, skip int64) {
	if groupLen == 1 && g.Biases == nil {
		g.applyEach(values)
		return
	}
	kernels := groupKernelsAt[cpulevel.Current()]
	for group := 0; len(values) > 0; skip = 0 {
		n, count := int(min(groupLen-skip, int64(len(values)))), 1
		if skip == 0 && n%groupStep == 0 && kernels != nil {
			count = len(values) / n
		}
		scales := g.Scales[group:][:count]
		zeros, zeroStride := stridedOr(g.Zeros, group, count, neutral[:1])
		biases, biasStride := stridedOr(g.Biases, group, count, neutral[1:])
		done := 0
		if whole := n &^ (groupStep - 1); kernels != nil && whole > 0 {
			done = whole * count
			kernels.scaleRuns(recast.Unescaped(values[:done]), whole,
				recast.Unescaped(scales), recast.Unescaped(zeros), recast.Unescaped(biases), zeroStride, biasStride)
		}
		scaleRun(values[done:n*count], zeros[0], scales[0], biases[0])
		values, group = values[n*count:], group+count
	}
}

// noZeros stands in for the zeros of groups that have none.
var noZeros [cachedLen]float32

// applyEach has a group for every value, as a row has when the scales are for columns.
func (g Groups) applyEach(values []float32) {
	kernels := groupKernelsAt[cpulevel.Current()]
	for at := 0; at < len(values); at += cachedLen {
		run := values[at:min(at+cachedLen, len(values))]
		scales, zeros := g.Scales[at:][:len(run)], noZeros[:len(run)]
		if g.Zeros != nil {
			zeros = g.Zeros[at:][:len(run)]
		}
		done := 0
		if kernels != nil && len(run) >= groupStep {
			done = len(run) &^ (groupStep - 1)
			kernels.scaleEach(recast.Unescaped(run[:done]), recast.Unescaped(scales), recast.Unescaped(zeros))
		}
		for i := done; i < len(run); i++ {
			run[i] = x86float.Product(x86float.Difference(run[i], zeros[i]), scales[i])
		}
	}
}

// stridedOr returns count entries and the bytes from one to the next, or the stand-in if there are none.
func stridedOr(entries []float32, first, count int, standIn []float32) ([]float32, int) {
	if entries == nil {
		return standIn, 0
	}
	return entries[first:][:count], 4
}

func scaleRun(values []float32, zero, scale, bias float32) {
	for i, level := range values {
		// The conversion keeps the compiler from fusing the product with the sum.
		v := float32((level-zero)*scale) + bias
		if x86float.IsNaN(v) {
			scaled := x86float.Product(x86float.Difference(level, zero), scale)
			v = x86float.WithNaN(v, scaled, bias)
		}
		values[i] = v
	}
}

// ApplyIndexed scales values in place, each by the group that the matching 32-bit word of index
// names. The caller has checked that those groups exist. Zeros are needed, and Biases do not apply.
func (g Groups) ApplyIndexed(values []float32, index []byte) {
	index, zeros := index[:4*len(values)], g.Zeros[:len(g.Scales)]
	done := 0
	if kernels := groupKernelsAt[cpulevel.Current()]; kernels != nil && len(values) >= groupStep && len(zeros) > 0 {
		done = len(values) &^ (groupStep - 1)
		kernel := kernels.scaleIndexed
		if allEqual := bytes.Equal(codec.Bytes(zeros[1:]), codec.Bytes(zeros[:len(zeros)-1])); allEqual {
			kernel = kernels.scaleIndexedOneZero
		}

		for at := 0; at < done; at += cachedLen {
			kernel(recast.Unescaped(values[at:min(at+cachedLen, done)]), recast.Unescaped(index[4*at:]),
				recast.Unescaped(g.Scales), recast.Unescaped(zeros))
		}
	}
	rest := values[done:]
	for i, group := range recast.Slice[uint32](index[4*done:]) {
		rest[i] = x86float.Product(x86float.Difference(rest[i], zeros[group]), g.Scales[group])
	}
}
