package vector

import (
	"math"
	"slices"

	"modelfs/internal/cpulevel"
	"modelfs/internal/recast"
)

// Hadamard multiplies each group of values by a normalized Kronecker power of the regular Hadamard
// matrix of order 4. That matrix is its own inverse. group is a power of 4, and divides the values.
func Hadamard(values []float32, group int) {
	norm := float32(1 / math.Sqrt(float64(group)))
	kernels := groupKernelsAt[cpulevel.Current()]
	for run := range slices.Chunk(values, max(group, cachedLen)) {
		if kernels == nil || group < groupStep {
			hadamardPortably(run, group, norm)
			continue
		}
		run = recast.Unescaped(run)
		kernels.hadamardNear(run, norm)
		kernels.hadamardByFours(run, 4)
		for step := groupStep; step < group; step *= 4 {
			kernels.hadamardFar(run, step)
		}
	}
}

func hadamardPortably(values []float32, group int, norm float32) {
	Scale(values, norm)
	for step := 1; step < group; step *= 4 {
		for rest := values; len(rest) > 0; rest = rest[4*step:] {
			a, b, c, d := rest[:step], rest[step:][:step], rest[2*step:][:step], rest[3*step:][:step]
			for i := range a {
				// Each row of the matrix is all ones but for one -1.
				sum := (a[i] + b[i]) + (c[i] + d[i])
				a[i], b[i], c[i], d[i] = sum-(d[i]+d[i]), sum-(c[i]+c[i]), sum-(b[i]+b[i]), sum-(a[i]+a[i])
			}
		}
	}
}
