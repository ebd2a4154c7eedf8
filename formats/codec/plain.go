package codec

import (
	"math"

	"github.com/x448/float16"
)

// decodeCast rounds each number once, to nearest-even.
func decodeCast[T int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64 | float64](dst []float32, src []byte) {
	for i, v := range recast[T](src) {
		dst[i] = float32(v)
	}
}

func decodeBool(dst []float32, src []byte) {
	for i, b := range src {
		dst[i] = float32(min(b, 1))
	}
}

func decodeF32(dst []float32, src []byte) { copy(Bytes(dst), src) }

func decodeF16(dst []float32, src []byte) {
	for i, h := range recast[float16.Float16](src) {
		// Normal numbers only need a new bias. Doing that here saves a call.
		if exponent := h >> 10 & 31; exponent != 0 && exponent != 31 {
			dst[i] = math.Float32frombits(uint32(int16(h))<<13&0x8FFF_E000 + (127-15)<<23)
		} else {
			dst[i] = h.Float32()
		}
	}
}

func decodeBF16(dst []float32, src []byte) {
	for i, h := range recast[uint16](src) {
		dst[i] = math.Float32frombits(uint32(h) << 16)
	}
}
