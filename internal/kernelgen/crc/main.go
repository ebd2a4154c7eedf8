// Command crc generates package blob's kernel, which folds bytes into a short block of the same CRC-32.
//
// The method is Gopal and others', "Fast CRC Computation for Generic Polynomials Using PCLMULQDQ
// Instruction" (Intel, 2009). Package crc32 uses it too, but with one vector, so that each
// multiplication waits for the one before.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/internal/kernelgen/simd"
)

// blockBytes is package blob's foldBytes.
const blockBytes, vectorBytes = 256, 64

func main() {
	simd.AVX512.Begin("fold", "func(block *[256]byte, data []byte, factors *[2]uint64)")
	Doc("Needs VPCLMULQDQ too, and one or more whole blocks of data.")
	block, data := Mem{Base: Load(Param("block"), GP64())}, Mem{Base: Load(Param("data").Base(), GP64())}
	left := Load(Param("data").Len(), GP64())
	factors := simd.Into(ZMM(), VBROADCASTI32X4, Mem{Base: Load(Param("factors"), GP64())})
	var sums [blockBytes / vectorBytes]reg.VecVirtual
	for i := range sums {
		sums[i] = simd.Into(ZMM(), VMOVDQU64, block.Offset(i*vectorBytes))
	}

	Label("step")
	for i, sum := range sums {
		const firstHalves, secondHalves, xorOfThree = 0x00, 0x11, 0x96
		first := simd.Into(ZMM(), VPCLMULQDQ, U8(firstHalves), factors, sum)
		VPCLMULQDQ(U8(secondHalves), factors, sum, sum)
		VPTERNLOGQ(U8(xorOfThree), data.Offset(i*vectorBytes), first, sum)
	}
	ADDQ(U32(blockBytes), data.Base)
	SUBQ(U32(blockBytes), left)
	JG(LabelRef("step"))

	for i, sum := range sums {
		VMOVDQU64(sum, block.Offset(i*vectorBytes))
	}
	simd.Return()
	Generate() // not simd's, since VPCLMULQDQ is in no level
}
