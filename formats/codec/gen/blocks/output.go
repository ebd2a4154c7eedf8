package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"

	"modelfs/formats/codec/gen/simd"
)

// An output is a type that kernels write.
type output struct {
	name   string
	writer func(k *kernel) (put func(vec))
}

var (
	f32  = output{"F32", func(k *kernel) func(vec) { return k.store }}
	f16  = output{"F16", f16Writer}
	bf16 = output{"BF16", bf16Writer}
)

// Immediate operands, as Intel's manual defines them.
const (
	nearestEven = U8(0)
	unordered   = U8(3)
)

func f16Writer(k *kernel) func(vec) {
	return func(v vec) { k.store(simd.Into(k.HalfVec(), VCVTPS2PH, nearestEven, v)) }
}

// bf16Writer packs vectors in pairs, of which a span always makes a whole number.
func bf16Writer(k *kernel) func(vec) {
	var waiting vec
	return func(v vec) {
		if waiting == nil {
			waiting = k.roundHighWords(v)
			return
		}
		k.store(k.packHighWords(waiting, k.roundHighWords(v)))
		waiting = nil
	}
}

// roundHighWords leaves the bfloat16 of each float32 in its high word. It rounds
// with integers, since VCVTNEPS2BF16 flushes subnormals to zero.
func (k *kernel) roundHighWords(v vec) vec {
	const quietBit, lastBit, underHalf = 1 << 22, 1 << 16, 1<<15 - 1
	rounded := k.wide(VPADDD, k.eachLane(underHalf), v)
	if k.Level == simd.AVX512 {
		VPADDD(k.eachLane(underHalf+1), v, simd.Into(K(), VPTESTMD, k.eachLane(lastBit), v), rounded)
		VPORD(k.eachLane(quietBit), v, simd.Into(K(), VCMPPS, unordered, v, v), rounded)
		return rounded
	}
	rounded = ymm(VPADDD, ymm(VPAND, k.eachLane(1), ymm(VPSRLD, U8(16), v)), rounded)
	return ymm(VBLENDVPS, ymm(VCMPPS, unordered, v, v), ymm(VPOR, k.eachLane(quietBit), v), rounded)
}

func (k *kernel) packHighWords(first, second vec) vec {
	if k.Level == simd.AVX512 {
		oddWords := simd.Tabulate(span, func(i int) uint16 { return uint16(2*i + 1) })
		return simd.Into(first, VPERMT2W, second, k.pinned(ZMM(), VMOVUPS, oddWords))
	}
	interleaved := ymm(VPACKUSDW, ymm(VPSRLD, U8(16), second), ymm(VPSRLD, U8(16), first))
	return ymm(VPERMQ, U8(0b11_01_10_00), interleaved)
}
