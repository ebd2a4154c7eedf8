// Command vector generates the kernels of Gather, Scale and AddScaled in package vector.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/internal/kernelgen/simd"
)

const (
	step = 32
	// prefetchAhead reaches into the next page of a mapped file, which the hardware does not.
	prefetchAhead = 4096
)

func main() {
	for _, level := range simd.Levels {
		gather(level)
		scale(level)
		addScaled(level)
	}
	simd.Generate()
}

func base(name string) Mem { return Mem{Base: Load(Param(name).Base(), GP64())} }

// gather copies rows that are at least a vector wide. A row's last vector overlaps the one before.
func gather(level simd.Level) {
	level.Begin("gather", "func(dst, table, indices []byte, rowBytes, rows int) (done int)")
	dst, table, indices := base("dst"), base("table"), base("indices")
	count := Load(Param("indices").Len(), GP64())
	SHRQ(U8(1), count)
	rowBytes, rows := Load(Param("rowBytes"), GP64()), Load(Param("rows"), GP64())
	last := simd.Into(GP64(), LEAQ, Mem{Base: rowBytes, Disp: -level.Bytes()})
	done := simd.Into(GP64(), MOVQ, U32(0))
	JMP(LabelRef("test"))

	Label("row")
	row := simd.Into(GP64(), MOVWQZX, indices.Idx(done, 2))
	CMPQ(row, rows)
	JAE(LabelRef("end"))
	IMULQ(rowBytes, row)
	ADDQ(table.Base, row)
	move := func(offset reg.Register) {
		VMOVUPS(simd.Into(level.Vec(), VMOVUPS, Mem{Base: row}.Idx(offset, 1)), dst.Idx(offset, 1))
	}
	offset := simd.Into(GP64(), MOVQ, U32(0))
	Label("vector")
	move(offset)
	ADDQ(U32(level.Bytes()), offset)
	CMPQ(offset, last)
	JL(LabelRef("vector"))
	move(last)
	ADDQ(rowBytes, dst.Base)
	INCQ(done)

	Label("test")
	CMPQ(done, count)
	JL(LabelRef("row"))
	Label("end")
	Store(done, Return("done"))
	simd.Return()
}

// scale has the value as the first operand, so of two NaNs that is the one that comes out.
func scale(level simd.Level) {
	level.Begin("scale", "func(values []float32, factor float32)")
	values := base("values")
	left := Load(Param("values").Len(), GP64())
	factor := simd.Into(level.Vec(), VBROADCASTSS, Load(Param("factor"), XMM()))
	JMP(LabelRef("test"))

	Label("step")
	for at := 0; at < step; at += level.Lanes() {
		value := simd.Into(level.Vec(), VMOVUPS, values.Offset(4*at))
		VMOVUPS(simd.Into(level.Vec(), VMULPS, factor, value), values.Offset(4*at))
	}
	ADDQ(U32(4*step), values.Base)
	Label("test")
	SUBQ(U32(step), left)
	JGE(LabelRef("step"))
	simd.Return()
}

// addScaled multiplies and then adds: a fused instruction would round only once.
func addScaled(level simd.Level) {
	level.Begin("addScaled", "func(values []float32, codes []byte, factor float32)")
	values, codes := base("values"), base("codes")
	left := Load(Param("codes").Len(), GP64())
	factor := simd.Into(level.Vec(), VBROADCASTSS, Load(Param("factor"), XMM()))
	wide := func(instruction any, sources ...Op) Op { return simd.Into(level.Vec(), instruction, sources...) }
	JMP(LabelRef("test"))

	Label("step")
	PREFETCHT0(codes.Offset(prefetchAhead))
	for at := 0; at < step; at += level.Lanes() {
		product := wide(VMULPS, factor, wide(VCVTDQ2PS, wide(VPMOVSXBD, codes.Offset(at))))
		VMOVUPS(wide(VADDPS, product, wide(VMOVUPS, values.Offset(4*at))), values.Offset(4*at))
	}
	ADDQ(U32(step), codes.Base)
	ADDQ(U32(4*step), values.Base)
	Label("test")
	SUBQ(U32(step), left)
	JGE(LabelRef("step"))
	simd.Return()
}
