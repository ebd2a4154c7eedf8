package codec

import (
	"math"
	"sync"

	"modelfs/internal/x86float"

	"github.com/x448/float16"
)

// The floats of eight bits and fewer. Their NaNs keep only their sign.

var (
	decodeF8E4M3 = byteDecoder(func(b byte) float32 {
		if b&0x7F == 0x7F {
			return signedNaN(b)
		}
		return minifloat(b, 3, 7)
	})
	decodeF8E5M2 = byteDecoder(func(b byte) float32 {
		if b&0x7F > 0x7C {
			return signedNaN(b)
		}
		return float16.Frombits(uint16(b) << 8).Float32()
	})
	decodeF8E4M3FNUZ = fnuzDecoder(3, 8)
	decodeF8E5M2FNUZ = fnuzDecoder(2, 16)
	decodeF8E8M0     = byteDecoder(func(b byte) float32 {
		if b == 0xFF {
			return signedNaN(0)
		}
		return float32(math.Ldexp(1, int(b)-127))
	})
)

// fnuzDecoder decodes a type whose only special value is a NaN in place of negative zero.
func fnuzDecoder(mantissaBits, bias int) decoder {
	return byteDecoder(func(b byte) float32 {
		if b == 0x80 {
			return signedNaN(b)
		}
		return minifloat(b, mantissaBits, bias)
	})
}

// byteDecoder decodes by a table of every byte's value, made on first use.
func byteDecoder(value func(byte) float32) decoder {
	table := sync.OnceValue(func() *[256]float32 {
		var values [256]float32
		for b := range values {
			values[b] = value(byte(b))
		}
		return &values
	})
	return func(dst []float32, src []byte) {
		values := table()
		for i, b := range src {
			dst[i] = values[b]
		}
	}
}

func signedNaN(b byte) float32 {
	return math.Float32frombits(uint32(b>>7)*x86float.SignBit | x86float.QuietNaN)
}

// minifloat reads b as a sign, an exponent and a mantissa, with subnormals but
// no infinity or NaN.
func minifloat(b byte, mantissaBits, bias int) float32 {
	exponent, mantissa := int(b&0x7F)>>mantissaBits, int(b)&(1<<mantissaBits-1)
	if exponent > 0 {
		mantissa += 1 << mantissaBits
	}
	magnitude := math.Ldexp(float64(mantissa), max(exponent, 1)-bias-mantissaBits)
	return float32(math.Copysign(magnitude, float64(int8(b))))
}

var f4Values = [16]float32{
	0, .5, 1, 1.5, 2, 3, 4, 6,
	math.Float32frombits(x86float.SignBit), -.5, -1, -1.5, -2, -3, -4, -6,
}

func decodeF4(dst []float32, src []byte) {
	for i, b := range src {
		dst[2*i], dst[2*i+1] = f4Values[b&15], f4Values[b>>4]
	}
}
