package grouped

import (
	"math/bits"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/vector"
)

// maxRotation is the largest group in which sums of 8-bit codes are still exact in f32.
const maxRotation = 1 << 16

// isRotationSize reports whether a group is a power of 4 that can be rotated.
func isRotationSize(group int64) bool {
	isPowerOf4 := bits.OnesCount64(uint64(group)) == 1 && bits.TrailingZeros64(uint64(group))%2 == 0
	return isPowerOf4 && 4 <= group && group <= maxRotation
}

// rotated undoes ConvRot in each group of 8-bit levels. No step rounds.
func rotated(levels blob.Blob, group int) blob.Blob {
	return blob.Changed(levels, f32Bytes*group, func(run []byte) { vector.Hadamard(codec.Floats(run), group) })
}
