package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"

	"modelfs/internal/kernelgen/simd"
)

// A scaling emits the code that finds the scale of a group. It returns a
// function that emits the arithmetic on one vector of the group's levels.
type scaling func(group int) func(levels vec) vec

// expand emits the values of a block: codes gives each span of levels as signed
// bytes, in a register or in memory, and each of so many groups has one scale.
func (k *kernel) expand(groups int, scale scaling, codes func(first int) Op) {
	groupLen := k.elements / groups
	spans := k.inMemory(codes)
	var apply func(vec) vec
	for e := 0; e < k.elements; e += k.Lanes() {
		if e%groupLen == 0 {
			apply = scale(e / groupLen)
		}
		k.put(apply(k.wide(VCVTDQ2PS, k.wide(VPMOVSXBD, spans[e/span].Offset(e%span)))))
	}
}

// expandFew is like expand, for codes that pick one of up to sixteen levels. Those
// fit one AVX-512 vector, so it scales the levels instead of every value.
func (k *kernel) expandFew(groups int, scale scaling, levels [16]int8, codes func(first int) Op) {
	groupLen := k.elements / groups
	if k.Level != simd.AVX512 || groupLen < span {
		k.expand(groups, scale, func(e int) Op {
			if levels == biased(0) {
				return codes(e)
			}
			return k.lookUp(levels, codes(e))
		})
		return
	}
	floats := k.pinned(ZMM(), VMOVUPS, simd.Tabulate(len(levels), func(i int) float32 { return float32(levels[i]) }))
	var put func(codes Mem)
	for i, bytes := range k.inMemory(codes) {
		if i*span%groupLen == 0 {
			put = k.tabulate(scale(i * span / groupLen)(floats))
		}
		put(bytes)
	}
}

// biased returns the levels in which a code stands for itself less bias.
func biased(bias int8) (levels [16]int8) {
	for code := range levels {
		levels[code] = int8(code) - bias
	}
	return levels
}

// inMemory returns where each span of a block's codes is. Unpacking them all
// before any is used shortens the chains of dependent instructions.
func (k *kernel) inMemory(codes func(first int) Op) (spans []Mem) {
	for e := 0; e < k.elements; e += span {
		switch bytes := codes(e).(type) {
		case Mem:
			spans = append(spans, bytes)
		case vec:
			spans = append(spans, k.spill(bytes))
		}
	}
	return spans
}

// half returns the float16 at a byte offset, in every lane.
func (k *kernel) half(offset int) vec { return k.broadcastHalf(k.src.Offset(offset)) }

func (k *kernel) broadcastHalf(h Op) vec {
	d := k.wide(VCVTPH2PS, simd.Into(k.HalfVec(), VPBROADCASTW, h))
	if k.to == bf16 {
		// A value's NaN is its scale's, or has no payload. Clearing one bit of it
		// here saves testing every value when it is rounded.
		k.replaceNaNs(d, d, VANDPS, ^halfBit)
		k.nansRoundDown = true
	}
	return d
}

// times scales every group by s.
func (k *kernel) times(s vec) scaling {
	return func(int) func(vec) vec {
		return func(levels vec) vec { return k.wide(VMULPS, s, levels) }
	}
}

// timesEach scales each group by the float32 that at finds for it.
func (k *kernel) timesEach(at func(group int) Mem) scaling {
	return func(group int) func(vec) vec { return k.times(k.wide(VBROADCASTSS, at(group)))(group) }
}

// timesEntry scales each group by the entry that its field picks from an array in package codec.
func (k *kernel) timesEntry(array string, index layout) scaling {
	return k.timesEach(func(group int) Mem { return k.entry(array, 4, k.scalar(index, group)) })
}

// timesOdd scales each group by d * (2s+1) / divisor, where s is its field.
func (k *kernel) timesOdd(d vec, divisor float32, s layout) scaling {
	odd := simd.Tabulate(16, func(s int) float32 { return float32(2*s+1) / divisor })
	return func(group int) func(vec) vec {
		factor := k.wide(VBROADCASTSS, k.indexed(odd, 4, k.scalar(s, group)))
		return k.times(k.wide(VMULPS, factor, d))(group)
	}
}

// then follows a scaling by adding or subtracting each group's offset. The two
// are not fused, which could change which NaN comes out.
func (k *kernel) then(scale scaling, instruction any, offset func(group int) vec) scaling {
	return func(group int) func(vec) vec {
		apply, m := scale(group), offset(group)
		return func(levels vec) vec { return k.wide(instruction, m, apply(levels)) }
	}
}

// multiples computes d times each of n signed bytes, and returns where each product is.
func (k *kernel) multiples(d vec, bytes Mem, n int) func(group int) Mem {
	var eights []Mem
	for i := 0; i < n; i += 8 {
		eights = append(eights, k.spill(ymm(VMULPS, d.AsY(), ymm(VCVTDQ2PS, ymm(VPMOVSXBD, bytes.Offset(i))))))
	}
	return func(group int) Mem { return eights[group/8].Offset(group % 8 * 4) }
}

// timesLess is the scaling of n groups, whose factors are n multiples of the
// float16 at an offset to scale by, then n multiples of the next one to subtract.
func (k *kernel) timesLess(offset int, factors vec, n int) scaling {
	bytes := k.spill(factors)
	scales, minimums := k.multiples(k.half(offset), bytes, n), k.multiples(k.half(offset+2), bytes.Offset(n), n)
	return k.then(k.timesEach(scales), VSUBPS, func(group int) vec { return k.wide(VBROADCASTSS, minimums(group)) })
}
