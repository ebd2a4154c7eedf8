// Command groups generates the kernels of package vector that weights stored as
// several tensors need: unpacking fields of any width, and scaling by group.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/internal/kernelgen/simd"
)

type vec = reg.VecVirtual

// A kernel emits code for one level.
type kernel struct{ simd.Level }

func main() {
	for _, level := range simd.Levels {
		k := kernel{level}
		k.unpackStream()
		k.lookUpStream()
		k.unpackWords()
		k.scaleRuns()
		k.scaleEach()
		k.hadamardNear()
		k.hadamardFar("hadamardByFours", 4, XMM)
		k.hadamardFar("hadamardFar", k.Lanes(), k.Vec)
		k.scaleIndexed("scaleIndexed", false)
		k.scaleIndexed("scaleIndexedOneZero", true)
	}
	simd.Generate()
}

// op emits an instruction whose result is a new vector.
func (k kernel) op(instruction any, sources ...Op) vec {
	return simd.Into(k.Vec(), instruction, sources...)
}

// each returns a constant in every lane.
func (k kernel) each(value uint32) vec { return k.op(VPBROADCASTD, simd.Table(value)) }

// eachParam returns a 32-bit parameter in every lane.
func (k kernel) eachParam(name string) vec {
	return k.op(VPBROADCASTD, simd.Into(XMM(), VMOVD, Load(Param(name), GP32())))
}

// lowBits returns lanes in which as many of the lowest bits are set as count says.
func (k kernel) lowBits(count vec) vec {
	one := k.each(1)
	return k.op(VPSUBD, one, k.op(VPSLLVD, count, one))
}

func base(slice string) reg.Register { return Load(Param(slice).Base(), GP64()) }

func length(slice string) reg.Register { return Load(Param(slice).Len(), GP64()) }

// loop repeats step for each vector of count > 0 values. step is given a way to
// address the current vector in any array of 32-bit elements.
func (k kernel) loop(count reg.Register, step func(at func(array reg.Register) Mem)) {
	i := GP64()
	XORQ(i, i)
	Label("vector")
	step(func(array reg.Register) Mem { return Mem{Base: array, Index: i, Scale: 4} })
	ADDQ(U8(k.Lanes()), i)
	CMPQ(i, count)
	JLT(LabelRef("vector"))
}
