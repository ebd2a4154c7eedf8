package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"

	"modelfs/internal/kernelgen/simd"
)

// An output is a type that kernels write.
type output string

const (
	f32  output = "F32"
	f16  output = "F16"
	bf16 output = "BF16"
)

// Immediate operands, as Intel's manual defines them.
const (
	nearestEven = U8(0)
	unordered   = U8(3)
)

// Bits of a float32.
const (
	quietBit uint32 = 1 << 22
	lastBit  uint32 = 1 << 16 // the last that bfloat16 keeps
	halfBit  uint32 = 1 << 15
)

// put appends a wide vector of float32 to the output.
func (k *kernel) put(v vec) {
	switch {
	case k.to == f32:
		k.store(v)
	case k.to == f16:
		k.store(simd.Into(k.HalfVec(), VCVTPS2PH, nearestEven, v))
	case k.waiting == nil: // bfloat16 is packed in pairs, of which a span makes a whole number
		k.waiting = k.roundHighWords(v)
	default:
		k.store(k.packHighWords(k.waiting, k.roundHighWords(v)))
		k.waiting = nil
	}
}

// tabulate narrows the sixteen values that a group's codes can have. It returns a
// function that appends the values of a span of codes, and needs AVX-512.
func (k *kernel) tabulate(values vec) func(codes Mem) {
	switch k.to {
	case f32:
		return func(codes Mem) {
			k.store(k.wide(VPERMPS, values, k.wide(VPMOVZXBD, codes)))
			k.store(k.wide(VPERMPS, values, k.wide(VPMOVZXBD, codes.Offset(16))))
		}
	case f16:
		values = ymm(VCVTPS2PH, nearestEven, values)
	case bf16:
		values = k.wide(VPERMW, k.roundHighWords(values), k.oddWords())
	}
	return func(codes Mem) { k.store(k.wide(VPERMW, values.AsZ(), k.wide(VPMOVZXBW, codes))) }
}

// roundHighWords leaves the bfloat16 of each float32 in its high word. It rounds
// with integers, since VCVTNEPS2BF16 flushes subnormals to zero.
func (k *kernel) roundHighWords(v vec) vec {
	rounded := k.wide(VPADDD, k.eachLane(halfBit-1), v)
	if k.Level == simd.AVX512 {
		VPADDD(k.eachLane(halfBit), v, simd.Into(K(), VPTESTMD, k.eachLane(lastBit), v), rounded)
	} else {
		VPADDD(ymm(VPAND, k.eachLane(1), ymm(VPSRLD, U8(16), v)), rounded, rounded)
	}
	if !k.nansRoundDown {
		k.replaceNaNs(rounded, v, VORPS, quietBit)
	}
	return rounded
}

// replaceNaNs overwrites dst, wherever v is a NaN, with a bitwise operation on v and bits.
func (k *kernel) replaceNaNs(dst, v vec, operation any, bits uint32) {
	if k.Level == simd.AVX512 {
		simd.Into(dst, operation, k.eachLane(bits), v, simd.Into(K(), VCMPPS, unordered, v, v))
	} else {
		VBLENDVPS(ymm(VCMPPS, unordered, v, v), ymm(operation, k.eachLane(bits), v), dst, dst)
	}
}

func (k *kernel) packHighWords(first, second vec) vec {
	if k.Level == simd.AVX512 {
		return simd.Into(first, VPERMT2W, second, k.oddWords())
	}
	interleaved := ymm(VPACKUSDW, ymm(VPSRLD, U8(16), second), ymm(VPSRLD, U8(16), first))
	return ymm(VPERMQ, U8(0b11_01_10_00), interleaved)
}

func (k *kernel) oddWords() vec {
	return k.pinned(ZMM(), VMOVUPS, simd.Tabulate(span, func(i int) uint16 { return uint16(2*i + 1) }))
}
