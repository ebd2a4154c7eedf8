package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/internal/kernelgen/simd"
)

// hadamardNear mixes each four neighbours, after multiplying them by norm.
func (k kernel) hadamardNear() {
	const swapNeighbours, swapPairs, reverse = 0xB1, 0x4E, 0x1B
	k.Begin("hadamardNear", "func(values []float32, norm float32)")
	values := base("values")
	norm := k.op(VBROADCASTSS, Load(Param("norm"), XMM()))
	k.loop(length("values"), func(at func(reg.Register) Mem) {
		x := k.op(VMULPS, at(values), norm)
		pairs := k.op(VADDPS, x, k.op(VPERMILPS, U8(swapNeighbours), x))
		sum := k.op(VADDPS, pairs, k.op(VPERMILPS, U8(swapPairs), pairs))
		opposite := k.op(VPERMILPS, U8(reverse), x)
		VMOVUPS(k.op(VSUBPS, k.op(VADDPS, opposite, opposite), sum), at(values))
	})
	simd.Return()
}

// hadamardFar mixes values that are step apart, in vectors of so many lanes. step is a multiple of that.
func (k kernel) hadamardFar(name string, lanes int, vector func() vec) {
	k.Begin(name, "func(values []float32, step int)")
	start, left, step := base("values"), length("values"), Load(Param("step"), GP64())
	op := func(instruction any, sources ...Op) vec { return simd.Into(vector(), instruction, sources...) }

	Label("block")
	quarters := [4]reg.Register{start, GP64(), GP64(), GP64()}
	for i := range 3 {
		LEAQ(Mem{Base: quarters[i], Index: step, Scale: 4}, quarters[i+1])
	}
	at := GP64()
	XORQ(at, at)
	Label("vector")
	var x [4]vec
	for i, quarter := range quarters {
		x[i] = op(VMOVUPS, Mem{Base: quarter, Index: at, Scale: 4})
	}
	sum := op(VADDPS, op(VADDPS, x[0], x[1]), op(VADDPS, x[2], x[3]))
	for i, quarter := range quarters {
		VMOVUPS(op(VSUBPS, op(VADDPS, x[3-i], x[3-i]), sum), Mem{Base: quarter, Index: at, Scale: 4})
	}
	ADDQ(U8(lanes), at)
	CMPQ(at, step)
	JLT(LabelRef("vector"))

	LEAQ(Mem{Base: quarters[3], Index: step, Scale: 4}, start)
	SHLQ(U8(2), at)
	SUBQ(at, left)
	JGT(LabelRef("block"))
	simd.Return()
}
