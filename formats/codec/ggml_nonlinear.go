package codec

import (
	"math"

	"modelfs/internal/x86float"
)

// ggml's types in which a four-bit code picks one of sixteen uneven levels.

var (
	iq4Levels = levels{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
	// Twice the values of F4, except that ggml has no negative zero.
	fp4Levels = levels{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}
)

func decodeIQ4NL(dst []float32, b []byte) {
	var codes [32]byte
	unpack(codes[:], b[2:], 16, 4, 0)
	iq4Levels.scale(dst, codes[:], half(b))
}

func decodeIQ4XS(dst []float32, b []byte) {
	var codes [256]byte
	unpack(codes[:], b[8:], 16, 4, 0)
	d := half(b)
	for g := range 8 {
		s := field(b[4:], 4, g) + 16*field(b[2:], 2, g) - 32
		iq4Levels.scale(dst[32*g:], codes[32*g:][:32], x86float.Product(d, float32(s)))
	}
}

func decodeMXFP4(dst []float32, b []byte) {
	var codes [32]byte
	unpack(codes[:], b[1:], 16, 4, 0)
	fp4Levels.scale(dst, codes[:], mxfp4Scales[b[0]])
}

func decodeNVFP4(dst []float32, b []byte) {
	var codes [64]byte
	unpack(codes[:], b[4:], 8, 4, 0)
	for g, s := range b[:4] {
		fp4Levels.scale(dst[16*g:], codes[16*g:][:16], nvfp4Scales[s])
	}
}

// The scales are halved to match fp4Levels, and none is a NaN: ggml reads
// MXFP4's 0xFF as a power of two like the rest, and NVFP4's 0x7F as zero. It
// ignores the sign bit of NVFP4's.
var mxfp4Scales, nvfp4Scales = func() (mx, nv [256]float32) {
	for b := range 256 {
		mx[b] = float32(math.Ldexp(1, b-128))
		nv[b] = minifloat(byte(b)&0x7F, 3, 7) / 2
	}
	nv[0x7F] = 0
	return mx, nv
}()
