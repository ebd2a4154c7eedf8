package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"

	"modelfs/formats/codec/gen/simd"
)

// Immediate operands, as Intel's manual defines them.
const (
	nearestEven = U8(0)
	unordered   = U8(3)
)

func narrowF16(k *kernel) {
	for offset := 0; offset < k.size; offset += k.Bytes() {
		k.store(simd.Into(k.HalfVec(), VCVTPS2PH, nearestEven, k.wide(VMOVUPS, k.src.Offset(offset))))
	}
}

// narrowBF16 rounds with integers, since VCVTNEPS2BF16 flushes subnormals to zero.
func narrowBF16(k *kernel) {
	for offset := 0; offset < k.size; offset += 2 * k.Bytes() {
		low, high := k.roundHighWords(k.src.Offset(offset)), k.roundHighWords(k.src.Offset(offset+k.Bytes()))
		if k.Level == simd.AVX512 {
			oddWords := simd.Tabulate(span, func(i int) uint16 { return uint16(2*i + 1) })
			VPERMT2W(high, k.pinned(ZMM(), oddWords), low)
			k.store(low)
		} else {
			interleaved := ymm(VPACKUSDW, ymm(VPSRLD, U8(16), high), ymm(VPSRLD, U8(16), low))
			k.store(ymm(VPERMQ, U8(0b11_01_10_00), interleaved))
		}
	}
}

// roundHighWords loads a vector of float32 and leaves each one's bfloat16 in its high word.
func (k *kernel) roundHighWords(src Mem) vec {
	const quietBit, lastBit, underHalf = 1 << 22, 1 << 16, 1<<15 - 1
	v := k.wide(VMOVUPS, src)
	rounded := k.wide(VPADDD, k.eachLane(underHalf), v)
	if k.Level == simd.AVX512 {
		VPADDD(k.eachLane(underHalf+1), v, simd.Into(K(), VPTESTMD, k.eachLane(lastBit), v), rounded)
		VPORD(k.eachLane(quietBit), v, simd.Into(K(), VCMPPS, unordered, v, v), rounded)
		return rounded
	}
	rounded = ymm(VPADDD, ymm(VPAND, k.eachLane(1), ymm(VPSRLD, U8(16), v)), rounded)
	return ymm(VBLENDVPS, ymm(VCMPPS, unordered, v, v), ymm(VPOR, k.eachLane(quietBit), v), rounded)
}

// scale multiplies by the parameter factor. The value is the first operand, so its NaN wins.
func scale(k *kernel) {
	factor := k.Vec()
	k.setup = append(k.setup, func() { VBROADCASTSS(NewParamAddr("factor", 48), factor) })
	for offset := 0; offset < k.size; offset += k.Bytes() {
		k.store(k.wide(VMULPS, factor, k.wide(VMOVUPS, k.src.Offset(offset))))
	}
}
