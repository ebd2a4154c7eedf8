package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/formats/codec/gen/simd"
)

// scaleRuns takes groups of neighbours. Zeros and biases have strides, in bytes, so
// that one neutral value can stand for all. Nothing is fused: each step rounds.
func (k kernel) scaleRuns() {
	k.Begin("scaleRuns", "func(values []float32, groupLen int, scales, zeros, biases []float32, zeroStride, biasStride int)")
	values, left, groupLen := base("values"), length("values"), Load(Param("groupLen"), GP64())
	scales, zeros, biases := base("scales"), base("zeros"), base("biases")
	zeroStride, biasStride := Load(Param("zeroStride"), GP64()), Load(Param("biasStride"), GP64())

	Label("group")
	scale, zero := k.op(VBROADCASTSS, Mem{Base: scales}), k.op(VBROADCASTSS, Mem{Base: zeros})
	bias := k.op(VBROADCASTSS, Mem{Base: biases})
	k.loop(groupLen, func(at func(reg.Register) Mem) {
		VMOVUPS(k.op(VADDPS, bias, k.op(VMULPS, scale, k.op(VSUBPS, zero, k.op(VMOVUPS, at(values))))), at(values))
	})
	ADDQ(U8(4), scales)
	ADDQ(zeroStride, zeros)
	ADDQ(biasStride, biases)
	LEAQ(Mem{Base: values, Index: groupLen, Scale: 4}, values)
	SUBQ(groupLen, left)
	JGT(LabelRef("group"))
	simd.Return()
}

// scaleIndexed takes each value's group from an index. No index leads outside the tables.
func (k kernel) scaleIndexed() {
	k.Begin("scaleIndexed", "func(values []float32, index []byte, scales, zeros []float32)")
	if k.Level == simd.AVX512 {
		k.scaleByPermuting()
	} else {
		k.scaleByGathering()
	}
	simd.Return()
}

func (k kernel) scaleByGathering() {
	values, index, scales, zeros := base("values"), base("index"), base("scales"), base("zeros")
	last := k.op(VPSUBD, k.each(1), k.op(VPBROADCASTD, simd.Into(XMM(), VMOVQ, length("scales"))))
	// A gather faults if two of its registers are one, and avo would make them so.
	groups, mask, scale, zero := reg.Y12, reg.Y13, reg.Y14, reg.Y15
	k.loop(length("values"), func(at func(reg.Register) Mem) {
		VPMINUD(at(index), last, groups)
		gather := func(table reg.Register, into reg.VecPhysical) {
			VPCMPEQD(last, last, mask)
			VPXOR(last, last, into)
			VGATHERDPS(mask, Mem{Base: table, Index: groups, Scale: 4}, into)
		}
		gather(scales, scale)
		gather(zeros, zero)
		VMOVUPS(k.op(VMULPS, scale, k.op(VSUBPS, zero, k.op(VMOVUPS, at(values)))), at(values))
	})
}

// scaleByPermuting makes one pass for every 32 groups, whose tables fit in registers.
// For the few hundred groups of a row, that is faster than gathering.
func (k kernel) scaleByPermuting() {
	const perPass = 32
	values, index, count := base("values"), base("index"), length("values")
	scales, zeros, groupsLeft := base("scales"), base("zeros"), length("scales")
	firstGroup, width := k.each(0), k.each(perPass)

	Label("pass")
	n, present, lowHalf, highHalf := GP64(), GP64(), K(), K()
	MOVQ(U32(perPass), n)
	CMPQ(groupsLeft, n)
	CMOVQLT(groupsLeft, n)
	MOVQ(I32(-1), present)
	BZHIQ(n, present, present)
	KMOVQ(present, lowHalf)
	KSHIFTRQ(U8(16), lowHalf, highHalf)
	table := func(at reg.Register) func(groups vec) vec {
		low, high := k.op(VMOVUPS_Z, Mem{Base: at}, lowHalf), k.op(VMOVUPS_Z, Mem{Base: at, Disp: k.Bytes()}, highHalf)
		return func(groups vec) vec {
			entries := k.op(VMOVUPS, groups)
			VPERMI2PS(high, low, entries)
			return entries
		}
	}
	scaleOf, zeroOf := table(scales), table(zeros)
	k.loop(count, func(at func(reg.Register) Mem) {
		const lessThan = 1
		groups, ours := k.op(VPSUBD, firstGroup, k.op(VMOVUPS, at(index))), K()
		VPCMPUD(U8(lessThan), width, groups, ours)
		v := k.op(VMOVUPS, at(values))
		VMULPS(scaleOf(groups), k.op(VSUBPS, zeroOf(groups), v), ours, v)
		VMOVUPS(v, at(values))
	})
	VPADDD(width, firstGroup, firstGroup)
	ADDQ(U32(4*perPass), scales)
	ADDQ(U32(4*perPass), zeros)
	SUBQ(U8(perPass), groupsLeft)
	JGT(LabelRef("pass"))
}
