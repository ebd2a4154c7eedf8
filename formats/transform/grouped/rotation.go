package grouped

import (
	"math"
	"math/bits"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
)

// maxRotation is the largest group in which sums of 8-bit codes are still exact in f32.
const maxRotation = 1 << 16

// isRotationSize reports whether a group is a power of 4 that can be rotated.
func isRotationSize(group int64) bool {
	isPowerOf4 := bits.OnesCount64(uint64(group)) == 1 && bits.TrailingZeros64(uint64(group))%2 == 0
	return isPowerOf4 && 4 <= group && group <= maxRotation
}

// rotated multiplies each group of 8-bit levels by ConvRot's matrix, which is its own inverse: a
// Kronecker power of the regular Hadamard matrix of order 4, normalized. No step rounds.
func rotated(levels blob.Blob, group int) blob.Blob {
	norm := float32(1 / math.Sqrt(float64(group)))
	return blob.Changed(levels, f32Bytes*group, func(run []byte) {
		values := codec.Floats(run)
		for ; len(values) > 0; values = values[group:] {
			rotateGroup(values[:group], norm)
		}
	})
}

func rotateGroup(values []float32, norm float32) {
	for i := 0; i+3 < len(values); i += 4 {
		v := values[i : i+4 : i+4]
		v[0], v[1], v[2], v[3] = hadamard4(v[0]*norm, v[1]*norm, v[2]*norm, v[3]*norm)
	}
	for step := 4; step < len(values); step *= 4 {
		for rest := values; len(rest) > 0; rest = rest[4*step:] {
			a, b, c, d := rest[:step], rest[step:][:step], rest[2*step:][:step], rest[3*step:][:step]
			for i := range a {
				a[i], b[i], c[i], d[i] = hadamard4(a[i], b[i], c[i], d[i])
			}
		}
	}
}

// hadamard4 gives each result the sum of all four, with one of them negated.
func hadamard4(a, b, c, d float32) (_, _, _, _ float32) {
	return a + b + (c - d), a + b - (c - d), c + d + (a - b), c + d - (a - b)
}
