package codec

import (
	"math"
	"sync"

	"github.com/x448/float16"
)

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
		dst[i] = h.Float32()
	}
}

func decodeBF16(dst []float32, src []byte) {
	for i, h := range recast[uint16](src) {
		dst[i] = math.Float32frombits(uint32(h) << 16)
	}
}

var (
	decodeF8E4M3 = byteDecoder(func(b byte) float32 {
		if b&0x7F == 0x7F {
			return nan(b)
		}
		return minifloat(b, 3, 7)
	})
	decodeF8E5M2 = byteDecoder(func(b byte) float32 {
		if b&0x7F > 0x7C {
			return nan(b)
		}
		return float16.Frombits(uint16(b) << 8).Float32()
	})
	decodeF8E4M3FNUZ = byteDecoder(func(b byte) float32 {
		if b == 0x80 {
			return nan(b)
		}
		return minifloat(b, 3, 8)
	})
	decodeF8E5M2FNUZ = byteDecoder(func(b byte) float32 {
		if b == 0x80 {
			return nan(b)
		}
		return minifloat(b, 2, 16)
	})
	decodeF8E8M0 = byteDecoder(func(b byte) float32 {
		if b == 0xFF {
			return nan(0)
		}
		return float32(math.Ldexp(1, int(b)-127))
	})
)

func nan(sign byte) float32 { return math.Float32frombits(uint32(sign>>7)<<31 | 0x7FC00000) }

func minifloat(b byte, mantissaBits, bias int) float32 {
	exponent, mantissa := int(b&0x7F)>>mantissaBits, int(b)&(1<<mantissaBits-1)
	if exponent > 0 {
		mantissa += 1 << mantissaBits
	}
	v := math.Ldexp(float64(mantissa), max(exponent, 1)-bias-mantissaBits)
	return float32(math.Copysign(v, float64(int8(b))))
}

func byteDecoder(value func(byte) float32) decoder {
	table := sync.OnceValue(func() *[256]float32 {
		var t [256]float32
		for b := range t {
			t[b] = value(byte(b))
		}
		return &t
	})
	return func(dst []float32, src []byte) {
		t := table()
		for i, b := range src {
			dst[i] = t[b]
		}
	}
}

func decodeF4(dst []float32, src []byte) {
	values := [16]float32{0, .5, 1, 1.5, 2, 3, 4, 6}
	for i := range 8 {
		values[8+i] = -values[i]
	}
	for i, b := range src {
		dst[2*i], dst[2*i+1] = values[b&15], values[b>>4]
	}
}
