package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"

	"modelfs/internal/kernelgen/simd"
)

var plainTypes = []format{
	elementwise("F32", 4, func(k *kernel, src Mem) vec { return k.wide(VMOVUPS, src) }),
	elementwise("F16", 2, func(k *kernel, src Mem) vec { return k.wide(VCVTPH2PS, src) }),
	elementwise("BF16", 2, func(k *kernel, src Mem) vec { return k.wide(VPSLLD, U8(16), k.wide(VPMOVZXWD, src)) }),
	elementwise("F8_E8M0", 1, powersOfTwo),
	integer("I8", 1, VPMOVSXBD),
	integer("U8", 1, VPMOVZXBD),
	integer("I16", 2, VPMOVSXWD),
	integer("U16", 2, VPMOVZXWD),
	integer("I32", 4, VMOVUPS),
	float8("F8_E4M3", 3, 7, func(k *kernel, _, magnitude vec) vec {
		return ymm(VPCMPEQW, k.eachWord(0x7F00), magnitude)
	}),
	float8("F8_E5M2", 2, 15, func(k *kernel, _, magnitude vec) vec {
		return ymm(VPCMPGTW, k.eachWord(0x7C00), magnitude)
	}),
	float8("F8_E4M3FNUZ", 3, 8, isNegativeZero),
	float8("F8_E5M2FNUZ", 2, 16, isNegativeZero),
	{"F4", span, span / 2, func(k *kernel) {
		// Every value is a float16 whose low byte is zero.
		highBytes := [16]int8{0, 0x38, 0x3C, 0x3E, 0x40, 0x42, 0x44, 0x46}
		for code := range 8 {
			highBytes[8+code] = highBytes[code] | math.MinInt8
		}
		bytes := k.spill(k.lookUp(highBytes, k.unpack(0, packed(0, 1, 4))))
		for e := 0; e < span; e += 16 {
			k.widenHalves(shiftWords(ymm(VPMOVZXBW, bytes.Offset(e)), 8), 1)
		}
	}},
	elementwise("F64", 8, doubles),
}

// elementwise is a type of so many bytes, of which load turns one vector into float32.
func elementwise(name string, bytes int, load func(k *kernel, src Mem) vec) format {
	return format{name, span, span * bytes, func(k *kernel) {
		for e := 0; e < span; e += k.Lanes() {
			k.put(load(k, k.src.Offset(e*bytes)))
		}
	}}
}

func integer(name string, bytes int, widen any) format {
	return elementwise(name, bytes, func(k *kernel, src Mem) vec { return k.wide(VCVTDQ2PS, k.wide(widen, src)) })
}

func doubles(k *kernel, src Mem) vec {
	if k.Level == simd.AVX512 {
		return k.wide(VINSERTF64X4, U8(1), ymm(VCVTPD2PS, src.Offset(64)), ymm(VCVTPD2PS, src).AsZ())
	}
	low, high := simd.Into(XMM(), VCVTPD2PSY, src), simd.Into(XMM(), VCVTPD2PSY, src.Offset(32))
	return ymm(VINSERTF128, U8(1), high, low.AsY())
}

// powersOfTwo decodes F8_E8M0. A byte is a float32's exponent, and the two ends
// also need the top bit of the mantissa: 0 to be 2^-127 and 0xFF to be a NaN.
func powersOfTwo(k *kernel, src Mem) vec {
	const topBit = 1 << 22
	bits := k.wide(VPSLLD, U8(23), k.wide(VPMOVZXBD, src))
	nanBit := k.wide(VPSUBD, k.eachLane(0x7F80_0000-topBit), k.wide(VPMAXUD, k.eachLane(0x7F80_0000-topBit), bits))
	return k.wide(VPADDD, nanBit, k.wide(VPMAXUD, k.eachLane(topBit), bits))
}

// float8 is a type of one-byte floats. It goes by way of float16, whose
// conversion takes care of subnormals. isNaN gets each byte, with and without its
// sign, in the top of a word.
func float8(name string, mantissaBits, bias int, isNaN func(k *kernel, signed, magnitude vec) vec) format {
	const halfBias, halfOne, halfNaN = 15, 1 << 10, 0x7E00
	return format{name, span, span, func(k *kernel) {
		for e := 0; e < span; e += 16 {
			signed := shiftWords(ymm(VPMOVZXBW, k.src.Offset(e)), 8)
			magnitude := ymm(VPAND, k.eachWord(0x7F00), signed)
			sign, nan := ymm(VPXOR, magnitude, signed), isNaN(k, signed, magnitude)
			half, factor := shiftWords(magnitude, 2-mantissaBits), math.Ldexp(1, halfBias-bias)
			if bias > halfBias {
				// The largest exponent would mean infinity, so halve before converting.
				half, factor = ymm(VPMAXSW, ymm(VPSUBW, k.eachWord(halfOne), half), shiftWords(half, -1)), 2*factor
			}
			k.widenHalves(ymm(VPOR, sign, ymm(VPBLENDVB, nan, k.eachWord(halfNaN), half)), float32(factor))
		}
	}}
}

func isNegativeZero(k *kernel, signed, _ vec) vec { return ymm(VPCMPEQW, k.eachWord(0x8000), signed) }

// widenHalves stores sixteen float16 values, times a factor.
func (k *kernel) widenHalves(halves vec, factor float32) {
	parts := []Op{halves}
	if k.Level == simd.AVX2 {
		parts = []Op{halves.AsX(), simd.Into(XMM(), VEXTRACTI128, U8(1), halves)}
	}
	for _, part := range parts {
		v := k.wide(VCVTPH2PS, part)
		if factor != 1 {
			v = k.wide(VMULPS, k.eachLane(math.Float32bits(factor)), v)
		}
		k.put(v)
	}
}
