package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/internal/kernelgen/simd"
)

// scaleRuns takes groups of neighbours. Zeros and biases have strides, in bytes, so
// that one neutral value can stand for all. Nothing is fused: each step rounds.
func (k kernel) scaleRuns() {
	k.Begin("scaleRuns",
		"func(values []float32, groupLen int, scales, zeros, biases []float32, zeroStride, biasStride int)")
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

// scaleEach has a group for every value.
func (k kernel) scaleEach() {
	k.Begin("scaleEach", "func(values, scales, zeros []float32)")
	values, scales, zeros := base("values"), base("scales"), base("zeros")
	k.loop(length("values"), func(at func(reg.Register) Mem) {
		VMOVUPS(k.op(VMULPS, at(scales), k.op(VSUBPS, at(zeros), k.op(VMOVUPS, at(values)))), at(values))
	})
	simd.Return()
}

// A lookup emits the code that finds each lane's entry of a table.
type lookup func(groups vec) Op

// scaleIndexed takes each value's group from an index. No index leads outside the tables.
// Lookups are what it spends its time on, so there is a kernel for groups that share one zero.
func (k kernel) scaleIndexed(name string, oneZero bool) {
	k.Begin(name, "func(values []float32, index []byte, scales, zeros []float32)")
	scales, zeros := base("scales"), base("zeros")
	lookups := func(in func(table reg.Register) lookup) (scaleOf, zeroOf lookup) {
		if !oneZero {
			return in(scales), in(zeros)
		}
		zero := k.op(VBROADCASTSS, Mem{Base: zeros})
		return in(scales), func(vec) Op { return zero }
	}
	if k.Level == simd.AVX512 {
		k.scaleByPermuting(lookups)
	} else {
		k.scaleByGathering(lookups)
	}
	simd.Return()
}

// lookupsFunc returns the lookups of scales and of zeros, given how to make one from a table's address.
type lookupsFunc func(in func(table reg.Register) lookup) (scaleOf, zeroOf lookup)

func (k kernel) scaleByGathering(lookups lookupsFunc) {
	values, index := base("values"), base("index")
	last := k.op(VPSUBD, k.each(1), k.op(VPBROADCASTD, simd.Into(XMM(), VMOVQ, length("scales"))))
	scaleOf, zeroOf := lookups(func(table reg.Register) lookup {
		return func(groups vec) Op {
			// A gather faults if two of its registers are one, and avo would make them so.
			checked, mask, entries := reg.Y13, reg.Y14, reg.Y15
			VPMINUD(groups, last, checked)
			VPCMPEQD(last, last, mask)
			VPXOR(last, last, entries)
			VGATHERDPS(mask, Mem{Base: table, Index: checked, Scale: 4}, entries)
			return entries
		}
	})
	k.loop(length("values"), func(at func(reg.Register) Mem) {
		groups := k.op(VMOVUPS, at(index))
		centred := k.op(VSUBPS, zeroOf(groups), k.op(VMOVUPS, at(values)))
		VMOVUPS(k.op(VMULPS, scaleOf(groups), centred), at(values))
	})
}

// scaleByPermuting makes one pass for every 32 groups, whose tables fit in registers.
// For the few hundred groups of a row, that is faster than gathering.
func (k kernel) scaleByPermuting(lookups lookupsFunc) {
	const perPass = 32
	values, index, count, groupsLeft := base("values"), base("index"), length("values"), length("scales")
	firstGroup, width, passed := k.each(0), k.each(perPass), GP64()
	XORQ(passed, passed)

	Label("pass")
	n, present, lowHalf, highHalf := GP64(), GP64(), K(), K()
	MOVQ(U32(perPass), n)
	CMPQ(groupsLeft, n)
	CMOVQLT(groupsLeft, n)
	MOVQ(I32(-1), present)
	BZHIQ(n, present, present)
	KMOVQ(present, lowHalf)
	KSHIFTRQ(U8(16), lowHalf, highHalf)
	scaleOf, zeroOf := lookups(func(table reg.Register) lookup {
		at := Mem{Base: table, Index: passed, Scale: 4}
		low, high := k.op(VMOVUPS_Z, at, lowHalf), k.op(VMOVUPS_Z, at.Offset(k.Bytes()), highHalf)
		return func(groups vec) Op {
			entries := k.op(VMOVUPS, groups)
			VPERMI2PS(high, low, entries)
			return entries
		}
	})
	k.loop(count, func(at func(reg.Register) Mem) {
		const lessThan = 1
		groups, ours := k.op(VPSUBD, firstGroup, k.op(VMOVUPS, at(index))), K()
		VPCMPUD(U8(lessThan), width, groups, ours)
		v := k.op(VMOVUPS, at(values))
		VMULPS(scaleOf(groups), k.op(VSUBPS, zeroOf(groups), v), ours, v)
		VMOVUPS(v, at(values))
	})
	VPADDD(width, firstGroup, firstGroup)
	ADDQ(U8(perPass), passed)
	SUBQ(U8(perPass), groupsLeft)
	JGT(LabelRef("pass"))
}
