// Command product generates the kernels of Product, AddTimes and SumOfSquares in package vector.
package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/internal/kernelgen/simd"
)

const (
	// stripLen is the width of a strip of the right matrix, as package vector has it.
	stripLen = 64
	quietNaN = uint32(0x7FC0_0000)
	// unordered is the predicate of VCMPPS that holds for a NaN.
	unordered = 3
)

func main() {
	for _, level := range simd.Levels {
		addProduct(level, 4)
		addProduct(level, 1)
		addTimes(level)
	}
	sumSquares()
	simd.Generate()
}

func base(name string) Mem { return Mem{Base: Load(Param(name).Base(), GP64())} }

// An adder adds multiples of vectors to memory.
type adder struct {
	level       simd.Level
	factor, nan reg.VecVirtual
}

func newAdder(level simd.Level) adder {
	return adder{
		level:  level,
		factor: simd.Into(level.Vec(), VBROADCASTSS, Load(Param("factor"), XMM())),
		nan:    simd.Into(level.Vec(), VBROADCASTSS, simd.Table(quietNaN)),
	}
}

// add multiplies and then adds, since a fused instruction would round only once. It spoils term.
func (a adder) add(term reg.VecVirtual, to Mem) {
	VMULPS(a.factor, term, term)
	VADDPS(to, term, term)
	if a.level == simd.AVX512 {
		VMOVAPS(a.nan, simd.Into(K(), VCMPPS, U8(unordered), term, term), term)
	} else {
		VBLENDVPS(simd.Into(YMM(), VCMPPS, U8(unordered), term, term), a.nan, term, term)
	}
	VMOVUPS(term, to)
}

// addProduct does so many rows of whole strips. Every sum has a lane to itself, from its first term to its last.
func addProduct(level simd.Level, rows int) {
	level.Begin(fmt.Sprintf("addProduct%d", rows),
		"func(values []float32, rowBytes int, left, strips []float32, rank int, factor float32)")
	values, left, strip := base("values"), base("left"), base("strips")
	rowBytes, rank := Load(Param("rowBytes"), GP64()), Load(Param("rank"), GP64())
	end := simd.Into(GP64(), LEAQ, strip.Idx(Load(Param("strips").Len(), GP64()), 4))
	valueRows, leftRows := []Mem{values}, []Mem{left}
	for row := 1; row < rows; row++ {
		valueRows = append(valueRows, Mem{Base: simd.Into(GP64(), LEAQ, valueRows[row-1].Idx(rowBytes, 1))})
		leftRows = append(leftRows, Mem{Base: simd.Into(GP64(), LEAQ, leftRows[row-1].Idx(rank, 4))})
	}
	a := newAdder(level)
	vectors := 4
	if level == simd.AVX2 && rows > 1 { // it has 16 registers
		vectors = 2
	}

	Label("strip")
	right := GP64()
	for column := 0; column < stripLen; column += vectors * level.Lanes() {
		sums := make([]reg.VecVirtual, rows*vectors)
		for i := range sums {
			sums[i] = level.Vec()
			VXORPS(a.factor, a.factor, sums[i])
		}
		MOVQ(strip.Base, right)
		k := simd.Into(GP64(), MOVQ, U32(0))
		term := fmt.Sprint("term", column)
		Label(term)
		rights := make([]reg.VecVirtual, vectors)
		for v := range rights {
			rights[v] = simd.Into(level.Vec(), VMOVUPS, Mem{Base: right, Disp: 4*column + v*level.Bytes()})
		}
		for row := range rows {
			l := simd.Into(level.Vec(), VBROADCASTSS, leftRows[row].Idx(k, 4))
			for v, r := range rights {
				VFMADD231PS(r, l, sums[row*vectors+v])
			}
		}
		ADDQ(U32(4*stripLen), right)
		INCQ(k)
		CMPQ(k, rank)
		JL(LabelRef(term))
		for i, sum := range sums {
			a.add(sum, valueRows[i/vectors].Offset(4*column+i%vectors*level.Bytes()))
		}
	}
	for _, row := range valueRows {
		ADDQ(U32(4*stripLen), row.Base)
	}
	MOVQ(right, strip.Base)
	CMPQ(strip.Base, end)
	JB(LabelRef("strip"))
	simd.Return()
}

func addTimes(level simd.Level) {
	level.Begin("addTimes", "func(values, terms []float32, factor float32)")
	values, terms := base("values"), base("terms")
	left := Load(Param("terms").Len(), GP64())
	a := newAdder(level)
	JMP(LabelRef("test"))

	Label("step")
	for at := 0; at < 4*stripLen; at += level.Bytes() {
		a.add(simd.Into(level.Vec(), VMOVUPS, terms.Offset(at)), values.Offset(at))
	}
	ADDQ(U32(4*stripLen), terms.Base)
	ADDQ(U32(4*stripLen), values.Base)
	Label("test")
	SUBQ(U32(stripLen), left)
	JGE(LabelRef("step"))
	simd.Return()
}

// sumSquares sets eight sums, each of every eighth value. A wider vector would round otherwise.
func sumSquares() {
	level := simd.AVX2
	level.Begin("sumSquares", "func(sums, values []float32)")
	values, left := base("values"), Load(Param("values").Len(), GP64())
	sums := level.Vec()
	VXORPS(sums, sums, sums)
	JMP(LabelRef("test"))

	Label("step")
	v := simd.Into(level.Vec(), VMOVUPS, values)
	VFMADD231PS(v, v, sums)
	ADDQ(U32(level.Bytes()), values.Base)
	Label("test")
	SUBQ(U32(level.Lanes()), left)
	JGE(LabelRef("step"))
	VMOVUPS(sums, base("sums"))
	simd.Return()
}
