package codec

import (
	"math"

	"modelfs/internal/recast"
	"modelfs/internal/x86float"

	"github.com/x448/float16"
)

type number interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64 | float64
}

// decodeCast rounds each number once, to nearest-even.
func decodeCast[T number](dst []float32, src []byte) {
	for i, v := range recast.Slice[T](src) {
		dst[i] = float32(v)
	}
}

func decodeBool(dst []float32, src []byte) {
	for i, b := range src {
		dst[i] = float32(min(b, 1))
	}
}

func decodeF32(dst []float32, src []byte) { copy(Bytes(dst), src) }

// halfRebias is the gap between the exponent biases of float32 and float16.
const halfRebias = (127 - 15) << 23

func decodeF16(dst []float32, src []byte) {
	const signAndField = x86float.SignBit | 0x7FFF<<13
	halves := recast.Slice[int16](src)
	for i := 0; i < len(halves); i++ {
		// A run of normal numbers needs only the new bias, in a loop free of calls.
		for ; i < len(halves)-1 && (halves[i]+0x0400)&0x7800 != 0; i++ {
			dst[i] = math.Float32frombits(uint32(halves[i])<<13&signAndField + halfRebias)
		}
		dst[i] = float16.Float16(halves[i]).Float32()
	}
}

func decodeBF16(dst []float32, src []byte) {
	for i, h := range recast.Slice[uint16](src) {
		dst[i] = math.Float32frombits(uint32(h) << 16)
	}
}
