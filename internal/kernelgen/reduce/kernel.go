package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/internal/kernelgen/simd"
)

type vec = reg.VecVirtual

const lanes = 8

// The predicates of VCMPPD.
const (
	equal   = 0x00
	unequal = 0x04
	greater = 0x1E
)

// A kernel emits the operations on float64 lanes that differ between levels.
type kernel struct{ simd.Level }

// width returns the lanes in a vector.
func (k kernel) width() int { return k.Bytes() / 8 }

func (k kernel) op(instruction any, sources ...Op) vec {
	return simd.Into(k.Vec(), instruction, sources...)
}

func (k kernel) splat(bits uint64) vec { return k.op(VBROADCASTSD, simd.Table(bits)) }

func (k kernel) zero() vec { return k.splat(0) }

func (k kernel) broadcast(parameter string) vec {
	return k.op(VBROADCASTSD, Load(Param(parameter), XMM()))
}

// compare returns a mask of the lanes in which x and y stand in the relation.
func (k kernel) compare(x vec, predicate uint8, y vec) Op {
	if k.Level == simd.AVX512 {
		return simd.Into(K(), VCMPPD, U8(predicate), y, x)
	}
	return k.op(VCMPPD, U8(predicate), y, x)
}

func (k kernel) moveIf(mask Op, src, dst vec) {
	if k.Level == simd.AVX512 {
		VMOVAPD(src, mask, dst)
	} else {
		VBLENDVPD(mask, src, dst, dst)
	}
}

func (k kernel) countIf(mask Op, minusOne, counts vec) {
	if k.Level == simd.AVX512 {
		VPSUBQ(minusOne, counts, mask, counts)
	} else {
		VPSUBQ(mask, counts, counts)
	}
}

func slice(parameter string) reg.Register { return Load(Param(parameter).Base(), GP64()) }

// at is a loop's place among the values.
type at struct{ index reg.Register }

func (i at) in(floats reg.Register) Mem { return Mem{Base: floats, Index: i.index, Scale: 4} }

// loop repeats body at every stride values of a slice parameter, from first. It runs at least once.
func loop(label, over string, first, stride int, body func(at)) {
	index, length := GP64(), Load(Param(over).Len(), GP64())
	MOVQ(U32(first), index)
	Label(label)
	body(at{index})
	ADDQ(U8(stride), index)
	CMPQ(index, length)
	JL(LabelRef(label))
}

// accumulate makes a pass over a slice parameter for each vector of lanes, and ends the function.
// begin sets up a pass. It returns the results, which become the rows of parameter out, and the
// body of the loop.
func (k kernel) accumulate(over string, begin func() (results []vec, body func(at))) {
	out := Mem{Base: Load(Param("out"), GP64())}
	for lane := 0; lane < lanes; lane += k.width() {
		results, body := begin()
		loop(fmt.Sprint("lane", lane), over, lane, lanes, body)
		for row, result := range results {
			VMOVUPD(result, out.Offset(8*(row*lanes+lane)))
		}
	}
	simd.Return()
}
