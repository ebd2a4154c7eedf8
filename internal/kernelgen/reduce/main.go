// Command reduce generates the kernels of package internal/reduce, whose portable twins say what
// each computes.
//
// Values are widened to float64, and value i is summed in lane i%8. AVX-512 holds all eight lanes in
// a register. AVX2 passes over the values twice, four lanes at a time, and so gives the same bits.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"

	"modelfs/internal/kernelgen/simd"
)

func main() {
	for _, level := range simd.Levels {
		difference(kernel{level})
		weighted(kernel{level})
		moments(kernel{level})
		bins(kernel{level})
	}
	simd.Generate()
}

func difference(k kernel) {
	k.Begin("difference", "func(out *[7][8]uint64, a, b []float32)")
	a, b := slice("a"), slice("b")
	magnitude, minusOne := k.splat(1<<63-1), k.splat(1<<64-1)
	k.accumulate("a", func() ([]vec, func(at)) {
		aa, bb, ab, dd, peak, peakRow, changed := k.zero(), k.zero(), k.zero(), k.zero(), k.zero(), k.zero(), k.zero()
		row := k.zero()
		return []vec{aa, bb, ab, dd, peak, peakRow, changed}, func(i at) {
			x, y := k.op(VCVTPS2PD, i.in(a)), k.op(VCVTPS2PD, i.in(b))
			d := k.op(VANDPD, magnitude, k.op(VSUBPD, y, x))
			VFMADD231PD(x, x, aa)
			VFMADD231PD(y, y, bb)
			VFMADD231PD(x, y, ab)
			VADDPD(k.op(VMULPD, d, d), dd, dd)
			k.moveIf(k.compare(d, greater, peak), row, peakRow)
			VMAXPD(peak, d, peak)
			k.countIf(k.compare(x, unequal, y), minusOne, changed)
			VPSUBQ(minusOne, row, row)
		}
	})
}

func weighted(k kernel) {
	k.Begin("weighted", "func(out *[2][8]uint64, a, b, weights []float32)")
	a, b, weights := slice("a"), slice("b"), slice("weights")
	k.accumulate("a", func() ([]vec, func(at)) {
		aa, dd := k.zero(), k.zero()
		return []vec{aa, dd}, func(i at) {
			x, w := k.op(VCVTPS2PD, i.in(a)), k.op(VCVTPS2PD, i.in(weights))
			d := k.op(VSUBPD, k.op(VCVTPS2PD, i.in(b)), x)
			VADDPD(k.op(VMULPD, w, k.op(VMULPD, x, x)), aa, aa)
			VADDPD(k.op(VMULPD, w, k.op(VMULPD, d, d)), dd, dd)
		}
	})
}

func moments(k kernel) {
	k.Begin("moments", "func(out *[6][8]uint64, values []float32, origin float64)")
	values, origin := slice("values"), k.broadcast("origin")
	zero, minusOne := k.zero(), k.splat(1<<64-1)
	k.accumulate("values", func() ([]vec, func(at)) {
		sum, offsets, squares, zeros := k.zero(), k.zero(), k.zero(), k.zero()
		least, most := k.op(VMOVAPD, origin), k.op(VMOVAPD, origin)
		return []vec{sum, offsets, squares, least, most, zeros}, func(i at) {
			x := k.op(VCVTPS2PD, i.in(values))
			d := k.op(VSUBPD, origin, x)
			VADDPD(x, sum, sum)
			VADDPD(d, offsets, offsets)
			VADDPD(k.op(VMULPD, d, d), squares, squares)
			VMINPD(least, x, least)
			VMAXPD(most, x, most)
			k.countIf(k.compare(x, equal, zero), minusOne, zeros)
		}
	})
}

func bins(k kernel) {
	const roundDown = 0b1001 // and raise no exception
	k.Begin("bins", "func(out []byte, values []float32, factor float64)")
	out, values, factor := slice("out"), slice("values"), k.broadcast("factor")
	lowBytes := simd.Into(XMM(), VMOVDQU, simd.Splat(16, uint32(0x0C080400)))
	loop("next", "values", 0, k.width(), func(i at) {
		x := k.op(VMULPD, factor, k.op(VCVTPS2PD, i.in(values)))
		dst := Mem{Base: out, Index: i.index, Scale: 1}
		if k.Level == simd.AVX512 {
			whole := ZMM()
			VCVTPD2QQ_RD_SAE(x, whole)
			VPMOVQB(whole, dst)
			return
		}
		whole := simd.Into(XMM(), VCVTPD2DQY, k.op(VROUNDPD, U8(roundDown), x))
		VMOVD(simd.Into(XMM(), VPSHUFB, lowBytes, whole), dst)
	})
	simd.Return()
}
