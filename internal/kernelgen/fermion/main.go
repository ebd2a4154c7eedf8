// Command fermion generates the kernels of package fermion, whose kernels.go says what each does.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/internal/kernelgen/simd"
)

type vec = reg.VecVirtual

const (
	step      = 32
	zeroDigit = 1
	isHi      = 4
	// prefetchAhead reaches into the next page of a mapped file, which the hardware does not.
	prefetchAhead = 4096
)

func main() {
	countZeros()
	expandTrits()
	markHi()
	lookUp()
	translate()
	unpackInt6()
	simd.Generate()
}

func ymm(instruction any, sources ...Op) vec { return simd.Into(YMM(), instruction, sources...) }

func eachByte(b uint8) vec { return ymm(VMOVDQU, simd.Splat(step, b)) }

func eachWord(w int) vec { return ymm(VMOVDQU, simd.Splat(step, uint16(w))) }

// A stream is a slice parameter that a loop walks, so many bytes a step.
type stream struct {
	Mem
	name  string
	bytes int
}

func walk(name string, bytes int) stream {
	return stream{Mem{Base: Load(Param(name).Base(), GP64())}, name, bytes}
}

// loop repeats body until the first stream, which is of bytes and not empty, ends.
func loop(body func(), streams ...stream) {
	left := Load(Param(streams[0].name).Len(), GP64())
	Label("step")
	body()
	for _, s := range streams {
		ADDQ(U32(s.bytes), s.Base)
	}
	SUBQ(U32(streams[0].bytes), left)
	JG(LabelRef("step"))
}

// reciprocal returns the factor by which the high word of a product divides a byte.
func reciprocal(divisor int) int { return 1<<16/divisor + 1 }

// countZeros splits each byte into two digits, two digits and one, and looks up their zeros.
func countZeros() {
	simd.AVX2.Begin("countZeros", "func(trits []byte) (zeros int, largest byte)")
	trits := walk("trits", step/2)
	zerosInPair := ymm(VMOVDQU, simd.Tabulate(step, func(i int) uint8 {
		pair := i % 16
		return uint8(pair%3%2 + pair/3%3%2)
	}))
	by27, by3, w27, w3 := eachWord(reciprocal(27)), eachWord(reciprocal(3)), eachWord(27), eachWord(3)
	none, sums, largest := eachByte(0), eachByte(0), eachByte(0)
	loop(func() {
		PREFETCHT0(trits.Offset(prefetchAhead))
		bytes := ymm(VPMOVZXBW, trits.Mem)
		VPMAXUB(bytes, largest, largest)
		top := ymm(VPMULHUW, by27, bytes)
		rest := ymm(VPSUBW, ymm(VPMULLW, w27, top), bytes)
		middle := ymm(VPMULHUW, by3, rest)
		bottom := ymm(VPSUBW, ymm(VPMULLW, w3, middle), rest)
		zeros := ymm(VPADDB, ymm(VPSHUFB, top, zerosInPair), ymm(VPSHUFB, middle, zerosInPair))
		zeros = ymm(VPADDB, zeros, ymm(VPSHUFB, bottom, zerosInPair))
		VPADDQ(ymm(VPSADBW, none, zeros), sums, sums)
	}, trits)
	Store(fold(sums, VPADDQ, 8), Return("zeros"))
	Store(fold(largest, VPMAXUB, 2).As8(), Return("largest"))
	simd.Return()
}

// fold combines all the fields of so many bytes in v into the lowest.
func fold(v vec, combine any, fieldBytes int) reg.GPVirtual {
	x := simd.Into(XMM(), combine, simd.Into(XMM(), VEXTRACTI128, U8(1), v), v.AsX())
	for shift := 8; shift >= fieldBytes; shift /= 2 {
		x = simd.Into(XMM(), combine, simd.Into(XMM(), VPSRLDQ, U8(shift), x), x)
	}
	return simd.Into(GP64(), VMOVQ, x)
}

// expandTrits gives each digit a word that holds its byte. Multiplied by 2^16 / 3^(place+1), the
// word wraps to a fraction whose first base-3 digit is the one wanted.
func expandTrits() {
	simd.AVX2.Begin("expandTrits", "func(codes, trits []byte)")
	const words = step / 2
	trits, codes := walk("trits", words), walk("codes", 5*words)
	three := eachWord(3)
	loop(func() {
		PREFETCHT0(trits.Offset(prefetchAhead))
		bytes := ymm(VBROADCASTI128, trits.Mem)
		// digits returns sixteen digits: eight from low in the lower half, eight from high in the upper.
		digits := func(low, high int) vec {
			place := func(word int) int { return []int{low, high}[word/8] + word%8 }
			spread := simd.Tabulate(words, func(word int) uint16 { return 0x8000 | uint16(place(word)/5) })
			factors := simd.Tabulate(words, func(word int) uint16 {
				return uint16(reciprocal([]int{3, 9, 27, 81, 243}[place(word)%5]))
			})
			return ymm(VPMULHUW, three, ymm(VPMULLW, factors, ymm(VPSHUFB, spread, bytes)))
		}
		for _, at := range []int{0, 32} {
			VMOVDQU(ymm(VPACKUSWB, digits(at+8, at+24), digits(at, at+16)), codes.Offset(at))
		}
		last := digits(64, 72)
		VMOVDQU(simd.Into(XMM(), VPACKUSWB, simd.Into(XMM(), VEXTRACTI128, U8(1), last), last.AsX()), codes.Offset(64))
	}, trits, codes)
	simd.Return()
}

// markHi deposits the plane's next bits at the non-zero digits, and widens each to its byte.
func markHi() {
	simd.AVX2.Begin("markHi", "func(codes, plane []byte, bit int) int")
	codes := walk("codes", step)
	plane, bit := Load(Param("plane").Base(), GP64()), Load(Param("bit"), GP64())
	zero, flag := eachByte(zeroDigit), eachByte(isHi)
	ownByte := ymm(VMOVDQU, simd.Tabulate(step, func(i int) uint8 { return uint8(i / 8) }))
	ownBit := ymm(VMOVDQU, simd.Tabulate(step, func(i int) uint8 { return 1 << (i % 8) }))
	loop(func() {
		digits := ymm(VMOVDQU, codes.Mem)
		nonZero := GP64()
		VPMOVMSKB(ymm(VPCMPEQB, zero, digits), nonZero.As32())
		NOTL(nonZero.As32())
		offset, shift := simd.Into(GP64(), MOVQ, bit), simd.Into(GP64(), MOVQ, bit)
		SHRQ(U8(3), offset)
		ANDQ(U8(7), shift)
		window := simd.Into(GP64(), SHRXQ, shift, Mem{Base: plane, Index: offset, Scale: 1})
		picked := simd.Into(GP64(), PDEPQ, nonZero, window)
		ADDQ(simd.Into(GP64(), POPCNTQ, nonZero), bit)
		bytes := ymm(VPSHUFB, ownByte, ymm(VPBROADCASTD, simd.Into(XMM(), VMOVQ, picked)))
		set := ymm(VPCMPEQB, ownBit, ymm(VPAND, ownBit, bytes))
		VMOVDQU(ymm(VPOR, digits, ymm(VPAND, flag, set)), codes.Mem)
	}, codes)
	Store(bit, ReturnIndex(0))
	simd.Return()
}

func lookUp() {
	simd.AVX2.Begin("lookUp", "func(dst []float32, codes []byte, levels *[8]float32)")
	codes, dst := walk("codes", step), walk("dst", 4*step)
	levels := ymm(VMOVUPS, Mem{Base: Load(Param("levels"), GP64())})
	loop(func() {
		for at := 0; at < step; at += 8 {
			VMOVUPS(ymm(VPERMPS, levels, ymm(VPMOVZXBD, codes.Offset(at))), dst.Offset(4*at))
		}
	}, codes, dst)
	simd.Return()
}

func translate() {
	simd.AVX2.Begin("translate", "func(dst, codes []byte, table uint64)")
	codes, dst := walk("codes", step), walk("dst", step)
	table := ymm(VPBROADCASTQ, simd.Into(XMM(), VMOVQ, Load(Param("table"), GP64())))
	loop(func() { VMOVDQU(ymm(VPSHUFB, codes.Mem, table), dst.Mem) }, codes, dst)
	simd.Return()
}

// unpackInt6 gives each group four bytes, and shifts each field into its own.
func unpackInt6() {
	simd.AVX2.Begin("unpackInt6", "func(dst, src []byte)")
	dst, src := walk("dst", step), walk("src", step/4*3)
	// The upper half is loaded from byte 8, not 12, so that it ends with the step.
	spread := ymm(VMOVDQU, simd.Tabulate(step, func(i int) uint8 { return uint8(i/16*4 + i%16/4*3 + min(i%4, 2)) }))
	var masks [4]vec
	for field := range masks {
		masks[field] = ymm(VMOVDQU, simd.Splat(step, uint32(0x3F)<<(8*field)))
	}
	bias := eachByte(32)
	loop(func() {
		PREFETCHT0(src.Offset(prefetchAhead))
		groups := ymm(VPSHUFB, spread, ymm(VINSERTI128, U8(1), src.Offset(8), simd.Into(XMM(), VMOVDQU, src.Mem).AsY()))
		fields := ymm(VPAND, masks[0], groups)
		for field := 1; field < len(masks); field++ {
			fields = ymm(VPOR, fields, ymm(VPAND, masks[field], ymm(VPSLLD, U8(2*field), groups)))
		}
		VMOVDQU(ymm(VPSUBB, bias, fields), dst.Mem)
	}, dst, src)
	simd.Return()
}
