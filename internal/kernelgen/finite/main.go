// Command finite generates package codec's search for infinities and NaNs.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/internal/kernelgen/simd"
)

// stepBytes is package codec's finiteStep.
const stepBytes = 256

func main() {
	for _, level := range simd.Levels {
		kernel(level)
	}
	simd.Generate()
}

func kernel(level simd.Level) {
	level.Begin("allFinite", "func(values []byte, exponents, ones uint64) bool")
	values := Mem{Base: Load(Param("values").Base(), GP64())}
	left := Load(Param("values").Len(), GP64())
	exponents, ones := broadcast(level, "exponents"), broadcast(level, "ones")
	// The largest exponents so far. There are several, so that no maximum waits for the one before.
	var largest [4]reg.VecVirtual
	for i := range largest {
		largest[i] = simd.Into(level.Vec(), VPSUBQ, ones, ones)
	}
	JMP(LabelRef("test"))

	Label("step")
	for i := range stepBytes / level.Bytes() {
		exponent := simd.Into(level.Vec(), VANDPS, values.Offset(i*level.Bytes()), exponents)
		VPMAXUW(exponent, largest[i%len(largest)], largest[i%len(largest)])
	}
	ADDQ(U32(stepBytes), values.Base)
	Label("test")
	SUBQ(U32(stepBytes), left)
	JGE(LabelRef("step"))

	for _, other := range largest[1:] {
		VPMAXUW(other, largest[0], largest[0])
	}
	all := largest[0].AsY()
	if level == simd.AVX512 {
		VPMAXUW(simd.Into(YMM(), VEXTRACTI64X4, U8(1), largest[0]), all, all)
	}
	signs := simd.Into(YMM(), VPADDQ, ones.AsY(), exponents.AsY())
	VPTEST(signs, simd.Into(YMM(), VPADDQ, ones.AsY(), all))
	finite := GP8()
	SETEQ(finite)
	Store(finite, ReturnIndex(0))
	simd.Return()
}

func broadcast(level simd.Level, parameter string) reg.VecVirtual {
	word := simd.Into(XMM(), VMOVQ, Load(Param(parameter), GP64()))
	return simd.Into(level.Vec(), VPBROADCASTQ, word)
}
