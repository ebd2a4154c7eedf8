// Command transpose generates package strided's kernels, one for each size of element.
//
// A tile is one vector from each of a few rows. Rounds of interleaving turn it into short pieces
// of columns, which are stored one by one. Memory is the limit, so AVX-512 would add nothing.
package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/internal/kernelgen/simd"
)

const (
	laneBytes   = 16
	vectorBytes = 32
	// maxTileRows leaves registers to interleave into.
	maxTileRows = 8
)

// unpack holds the instructions that interleave the low and the high halves of lanes, by the size of their units.
var unpack = map[int][2]func(...Op){
	1: {VPUNPCKLBW, VPUNPCKHBW},
	2: {VPUNPCKLWD, VPUNPCKHWD},
	4: {VPUNPCKLDQ, VPUNPCKHDQ},
	8: {VPUNPCKLQDQ, VPUNPCKHQDQ},
}

func main() {
	for size := 1; size <= 8; size *= 2 {
		kernel(size)
	}
	scatter()
	simd.Generate()
}

func param(name string) reg.Register { return Load(Param(name), GP64()) }

func scatter() {
	simd.AVX2.Begin("scatter", "func(dst *byte, dstStride int, src *byte, rows, rowBytes int)")
	Doc(fmt.Sprintf("Copies packed rows of at least %d bytes, and prefetches what follows each in dst.", vectorBytes))
	dst, dstStride, src, rowBytes := param("dst"), param("dstStride"), param("src"), param("rowBytes")
	next := GP64()
	overTiles("row", param("rows"), 1, func(reg.Register) {
		LEAQ(Mem{Base: dst, Index: rowBytes, Scale: 1}, next)
		overTiles("vector", rowBytes, vectorBytes, func(at reg.Register) {
			VMOVDQU(simd.Into(YMM(), VMOVDQU, Mem{Base: src, Index: at, Scale: 1}), Mem{Base: dst, Index: at, Scale: 1})
			PREFETCHT1(Mem{Base: next, Index: at, Scale: 1})
		})
		ADDQ(dstStride, dst)
		ADDQ(rowBytes, src)
	})
	simd.Return()
}

func kernel(size int) {
	simd.AVX2.Begin(fmt.Sprint("transpose", 8*size),
		"func(dst *byte, dstStride int, src *byte, srcStride, rows, columns, ahead int)")
	tileRows, tileColumns := min(laneBytes/size, maxTileRows), vectorBytes/size
	Doc(fmt.Sprintf("Needs at least %d rows and %d columns. It prefetches ahead bytes past what it loads.",
		tileRows, tileColumns))
	dst, dstStride := param("dst"), param("dstStride")
	src, srcStride := param("src"), param("srcStride")
	ahead := param("ahead")

	columns := param("columns")
	overTiles("row", param("rows"), tileRows, func(row reg.Register) {
		overTiles("column", columns, tileColumns, func(column reg.Register) {
			vectors := load(address(src, row, srcStride, column, size), srcStride, ahead, tileRows)
			store(address(dst, column, dstStride, row, size), dstStride, interleave(vectors, size), tileRows*size)
		})
	})
	simd.Return()
}

// overTiles runs body at each multiple of step below count. The last tile is moved back to end at
// count, so that it overlaps the one before it.
func overTiles(label string, count reg.Register, step int, body func(index reg.Register)) {
	index, last := GP64(), GP64()
	LEAQ(Mem{Base: count, Disp: -step}, last)
	XORQ(index, index)
	Label(label)
	CMPQ(index, last)
	CMOVQGT(last, index)
	body(index)
	CMPQ(index, last)
	LEAQ(Mem{Base: index, Disp: step}, index)
	JLT(LabelRef(label))
}

// address returns base + major*stride + minor*size.
func address(base, major, stride, minor reg.Register, size int) reg.Register {
	at := simd.Into(GP64(), MOVQ, major)
	IMULQ(stride, at)
	ADDQ(base, at)
	return simd.Into(at, LEAQ, Mem{Base: at, Index: minor, Scale: uint8(size)})
}

func load(at, stride, ahead reg.Register, rows int) (vectors []reg.VecVirtual) {
	for range rows {
		vectors = append(vectors, simd.Into(YMM(), VMOVDQU, Mem{Base: at}))
		// A zip member starts anywhere, so a vector may lie in two cache lines.
		PREFETCHT0(Mem{Base: at, Index: ahead, Scale: 1})
		PREFETCHT0(Mem{Base: at, Index: ahead, Scale: 1, Disp: vectorBytes - 1})
		ADDQ(stride, at)
	}
	return vectors
}

// interleave shuffles the rows perfectly until each lane of the first vector starts with a column,
// and the other columns follow it through that lane of all the vectors.
func interleave(vectors []reg.VecVirtual, size int) []reg.VecVirtual {
	half := len(vectors) / 2
	for done := 1; done < len(vectors); done *= 2 {
		var next []reg.VecVirtual
		for i := range half {
			for _, instruction := range unpack[size] {
				next = append(next, simd.Into(YMM(), instruction, vectors[i+half], vectors[i]))
			}
		}
		vectors = next
	}
	return vectors
}

func store(at, stride reg.Register, vectors []reg.VecVirtual, columnBytes int) {
	for lane := range vectorBytes / laneBytes {
		for _, vector := range vectors {
			columns := vector.AsX()
			if lane > 0 {
				columns = simd.Into(XMM(), VEXTRACTI128, U8(1), vector)
			}
			if columnBytes == laneBytes {
				VMOVDQU(columns, Mem{Base: at})
			} else {
				VMOVQ(columns, Mem{Base: at})
				ADDQ(stride, at)
				VMOVHPS(columns, Mem{Base: at})
			}
			ADDQ(stride, at)
		}
	}
}
