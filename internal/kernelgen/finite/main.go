// Command finite generates package codec's search for infinities and NaNs.
//
// It has only an AVX2 kernel, which already reads as fast as the second-level cache delivers.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/internal/kernelgen/simd"
)

// stepBytes is package codec's finiteStep.
const stepBytes = 128

func main() {
	level := simd.AVX2
	level.Begin("allFinite", "func(values []byte, exponents, ones uint64) bool")
	values := Mem{Base: Load(Param("values").Base(), GP64())}
	left := Load(Param("values").Len(), GP64())
	exponents, ones := broadcast("exponents"), broadcast("ones")
	carries := YMM()
	VPXOR(carries, carries, carries)
	JMP(LabelRef("test"))

	Label("step")
	for offset := 0; offset < stepBytes; offset += level.Bytes() {
		exponent := simd.Into(YMM(), VPAND, values.Offset(offset), exponents)
		VPOR(simd.Into(YMM(), VPADDQ, ones, exponent), carries, carries)
	}
	ADDQ(U32(stepBytes), values.Base)
	Label("test")
	SUBQ(U32(stepBytes), left)
	JGE(LabelRef("step"))

	signs := simd.Into(YMM(), VPADDQ, ones, exponents)
	VPTEST(signs, carries)
	finite := GP8()
	SETEQ(finite)
	Store(finite, ReturnIndex(0))
	simd.Return()
	simd.Generate()
}

func broadcast(parameter string) reg.VecVirtual {
	word := simd.Into(XMM(), VMOVQ, Load(Param(parameter), GP64()))
	return simd.Into(YMM(), VPBROADCASTQ, word)
}
