package vector

import (
	"slices"

	"modelfs/internal/cpulevel"
)

// squareLanes is how many sums PyTorch keeps for a norm on x86, with AVX-512 too.
const squareLanes = 8

// AddSquares adds the square of each value to its sum, with one rounding.
func AddSquares(sums, values []float32) {
	for i, v := range values {
		square, before := float64(v)*float64(v), float64(sums[i]) // both are exact
		sum := square + before
		if mayRoundTwice(sum) {
			sum = roundedToOdd(square, before, sum)
		}
		sums[i] = float32(sum)
	}
}

// SumOfSquares rounds as PyTorch's norm of a contiguous row does on x86. It keeps a sum for each
// lane of a vector, adds those in order, and then the squares that are left over.
func SumOfSquares(values []float32) float32 {
	sums, whole := make([]float32, squareLanes), len(values)&^(squareLanes-1)
	if kernels := productKernelsAt[cpulevel.Current()]; kernels != nil {
		kernels.sumSquares(sums, values[:whole])
	} else {
		for vector := range slices.Chunk(values[:whole], squareLanes) {
			AddSquares(sums, vector)
		}
	}
	for _, sum := range sums[1:] {
		sums[0] += sum
	}
	rest := values[whole:]
	unfused := len(rest) &^ 3 // its compiler squares four of them at once
	for _, v := range rest[:unfused] {
		sums[0] += float32(v * v)
	}
	for i := unfused; i < len(rest); i++ {
		AddSquares(sums, rest[i:i+1])
	}
	return sums[0]
}
