package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/internal/kernelgen/simd"
)

// prefetchAhead is how far ahead a kernel asks for its source, as the hardware stops at each page.
const prefetchAhead = 1024

// stream emits a loop that stores the value of each field of src. A step loads 16
// bytes, moves the two that hold a field to its lane, and shifts it down.
func (k kernel) stream(value func(codes vec) vec) {
	dst, src, bits := base("dst"), base("src"), k.eachParam("bits")
	lanes := k.op(VMOVUPS, simd.Tabulate(k.Lanes(), func(i int) uint32 { return uint32(i) }))
	firstBit := k.op(VPMULLD, bits, k.op(VXORPS, k.eachParam("flip"), lanes))
	bytePairs := k.op(VPADDD, k.each(0x0100), k.op(VPMULLD, k.each(0x0101), k.op(VPSRLD, U8(3), firstBit)))
	shifts, mask := k.op(VANDPS, k.each(7), firstBit), k.lowBits(bits)
	stepBytes := GP64()
	Load(Param("bits"), stepBytes.As32())
	IMUL3Q(U8(k.Lanes()/8), stepBytes, stepBytes)

	broadcast := map[simd.Level]any{simd.AVX2: VBROADCASTI128, simd.AVX512: VBROADCASTI32X4}[k.Level]
	k.loop(length("dst"), func(at func(reg.Register) Mem) {
		PREFETCHT0(Mem{Base: src, Disp: prefetchAhead})
		pairs := k.op(VPSHUFB, bytePairs, k.op(broadcast, Mem{Base: src}))
		VMOVUPS(value(k.op(VANDPS, mask, k.op(VPSRLVD, shifts, pairs))), at(dst))
		ADDQ(stepBytes, src)
	})
	simd.Return()
}

// lessOffset returns a function that turns codes into their distance from the parameter offset.
func (k kernel) lessOffset() func(codes vec) vec {
	offset := k.eachParam("offset")
	return func(codes vec) vec { return k.op(VCVTDQ2PS, k.op(VPSUBD, offset, codes)) }
}

func (k kernel) unpackStream() {
	k.Begin("unpackStream", "func(dst []float32, src []byte, bits, flip, offset uint32)")
	k.stream(k.lessOffset())
}

func (k kernel) lookUpStream() {
	k.Begin("lookUpStream", "func(dst []float32, src []byte, bits, flip uint32, levels []float32)")
	levels := Mem{Base: base("levels")}
	low := k.op(VMOVUPS, levels)
	if k.Level == simd.AVX512 {
		k.stream(func(codes vec) vec { return k.op(VPERMPS, low, codes) })
		return
	}
	high := k.op(VMOVUPS, levels.Offset(k.Bytes()))
	k.stream(func(codes vec) vec {
		isHigh := k.op(VPSLLD, U8(28), codes)
		return k.op(VBLENDVPS, isHigh, k.op(VPERMPS, high, codes), k.op(VPERMPS, low, codes))
	})
}

func (k kernel) unpackWords() {
	k.Begin("unpackWords", "func(dst []float32, low, high []byte, bits, shift, offset uint32)")
	dst, low, high := base("dst"), base("low"), base("high")
	down, mask, value := k.eachParam("shift"), k.lowBits(k.eachParam("bits")), k.lessOffset()
	up := k.op(VPSUBD, down, k.each(32))
	k.loop(length("dst"), func(at func(reg.Register) Mem) {
		joined := k.op(VORPS, k.op(VPSRLVD, down, k.op(VMOVUPS, at(low))), k.op(VPSLLVD, up, k.op(VMOVUPS, at(high))))
		VMOVUPS(value(k.op(VANDPS, mask, joined)), at(dst))
	})
	simd.Return()
}
