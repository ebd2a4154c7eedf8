package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"

	"modelfs/internal/kernelgen/simd"
)

var (
	iq4Levels = [16]int8{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
	fp4Levels = [16]int8{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}
	// In eighths: -1, 0 and 1 moved up by one and, from code 4, down.
	iq1Levels = [16]int8{-7, 1, 9, 4: -9, -1, 7}
)

// Each row gives the number of groups in a block, how each is scaled, and where
// the codes are. Package codec's portable decoders spell out the same formulas.
var ggmlTypes = []format{
	{"Q4_0", 32, 18, func(k *kernel) { k.expandFew(1, k.times(k.half(0)), biased(8), k.unsigned(packed(2, 16, 4))) }},
	{"Q4_1", 32, 20, func(k *kernel) { k.expandFew(1, k.timesPlus(), biased(0), k.unsigned(packed(4, 16, 4))) }},
	{"Q5_0", 32, 22, func(k *kernel) {
		k.expand(1, k.times(k.half(0)), k.signed(16, packed(6, 16, 4), packed(2, 1, 1)))
	}},
	{"Q5_1", 32, 24, func(k *kernel) { k.expand(1, k.timesPlus(), k.unsigned(packed(8, 16, 4), packed(4, 1, 1))) }},
	{"Q8_0", 32, 34, func(k *kernel) { k.expand(1, k.times(k.half(0)), k.stored(2)) }},
	{"Q8_1", 32, 36, func(k *kernel) { k.expand(1, k.times(k.half(0)), k.stored(4)) }},
	{"Q1_0", 128, 18, func(k *kernel) {
		k.expandFew(1, k.times(k.half(0)), [16]int8{-1, 1}, k.unsigned(packed(2, 1, 1)))
	}},
	{"Q2_0", 64, 18, func(k *kernel) { k.expandFew(1, k.times(k.half(0)), biased(1), k.unsigned(packed(2, 1, 2))) }},

	{"Q2_K", 256, 84, func(k *kernel) {
		k.expand(16, k.timesLess(80, k.unpack(0, packed(0, 16, 4)), 16), k.unsigned(packed(16, 32, 2)))
	}},
	{"Q3_K", 256, 110, func(k *kernel) {
		scale := k.timesSixBits(k.half(108), 16, packed(96, 8, 4), packed(104, 4, 2))
		k.expand(16, scale, k.signed(4, packed(32, 32, 2), packed(0, 32, 1)))
	}},
	{"Q4_K", 256, 144, func(k *kernel) {
		k.expandFew(8, k.timesLess(0, k.sixBitPairs(), 8), biased(0), k.unsigned(packed(16, 32, 4)))
	}},
	{"Q5_K", 256, 176, func(k *kernel) {
		k.expand(8, k.timesLess(0, k.sixBitPairs(), 8), k.unsigned(packed(48, 32, 4), packed(16, 32, 1)))
	}},
	{"Q6_K", 256, 210, func(k *kernel) {
		scale := k.timesEach(k.multiples(k.half(208), k.src.Offset(192), 16))
		k.expand(16, scale, k.signed(32, packed(0, 64, 4), packed(128, 32, 2)))
	}},
	{"Q8_K", 256, 292, func(k *kernel) { k.expand(1, k.times(k.wide(VBROADCASTSS, k.src)), k.stored(4)) }},

	{"IQ1_S", 256, 50, func(k *kernel) {
		down := strided(34, 2, 15, 1).via(func(e int) int { return e / 32 })
		k.expand(8, k.timesOdd(k.half(0), 8, strided(34, 2, 12, 3)), k.iq1(packed(2, 1, 8), inWords(34, 2, 3), down))
	}},
	{"IQ1_M", 256, 56, func(k *kernel) {
		d, nibbles := k.scatteredHalf(48), packed(32, 1, 4)
		down := layout{1, func(e int) int { return nibbles.bit(e/8) + 3 }}
		k.expand(16, k.timesOdd(d, 8, inWords(48, 2, 3)), k.iq1(packed(0, 1, 8), layout{3, nibbles.bit}, down))
	}},
	{"IQ2_XXS", 256, 66, func(k *kernel) {
		k.expand(8, k.timesOdd(k.half(0), 8, strided(6, 8, 28, 4)), func(e int) Op {
			return k.evenSigns(e, inWords(6, 8, 7), k.codebook(e, "gridIQ2XXS", 8, inWords(2, 8, 8)))
		})
	}},
	{"IQ2_XS", 256, 74, func(k *kernel) {
		k.expand(16, k.timesOdd(k.half(0), 8, packed(66, 1, 4)), func(e int) Op {
			return k.evenSigns(e, strided(2, 2, 9, 7), k.codebook(e, "gridIQ2XS", 8, strided(2, 2, 0, 9)))
		})
	}},
	{"IQ2_S", 256, 82, func(k *kernel) {
		k.expand(16, k.timesOdd(k.half(0), 8, packed(74, 1, 4)), func(e int) Op {
			return k.signs(e, packed(34, 1, 1), k.codebook(e, "gridIQ2S", 8, packed(2, 1, 8), packed(66, 1, 2)))
		})
	}},
	{"IQ3_XXS", 256, 98, func(k *kernel) {
		k.expand(8, k.timesOdd(k.half(0), 4, strided(66, 4, 28, 4)), func(e int) Op {
			return k.evenSigns(e, inWords(66, 4, 7), k.codebook(e, "gridIQ3XXS", 4, packed(2, 1, 8)))
		})
	}},
	{"IQ3_S", 256, 110, func(k *kernel) {
		k.expand(8, k.timesOdd(k.half(0), 1, packed(106, 1, 4)), func(e int) Op {
			return k.signs(e, packed(74, 1, 1), k.codebook(e, "gridIQ3S", 4, packed(2, 1, 8), packed(66, 1, 1)))
		})
	}},

	{"IQ4_NL", 32, 18, func(k *kernel) { k.expandFew(1, k.times(k.half(0)), iq4Levels, k.unsigned(packed(2, 16, 4))) }},
	{"IQ4_XS", 256, 136, func(k *kernel) {
		k.expandFew(8, k.timesSixBits(k.half(0), 8, packed(4, 1, 4), packed(2, 1, 2)), iq4Levels,
			k.unsigned(packed(8, 16, 4)))
	}},
	{"TQ1_0", 256, 54, func(k *kernel) { k.expandFew(1, k.times(k.half(52)), biased(1), k.trits) }},
	{"TQ2_0", 256, 66, func(k *kernel) {
		k.expandFew(1, k.times(k.half(64)), biased(1), k.unsigned(packed(0, 32, 2)))
	}},
	{"MXFP4", 32, 17, func(k *kernel) {
		k.expandFew(1, k.timesEntry("mxfp4Scales", packed(0, 1, 8)), fp4Levels, k.unsigned(packed(1, 16, 4)))
	}},
	{"NVFP4", 64, 36, func(k *kernel) {
		k.expandFew(4, k.timesEntry("nvfp4Scales", packed(0, 1, 8)), fp4Levels, k.unsigned(packed(4, 8, 4)))
	}},
}

// stored finds levels that are signed bytes already.
func (k *kernel) stored(offset int) func(int) Op {
	return func(e int) Op { return k.src.Offset(offset + e) }
}

func (k *kernel) unsigned(parts ...layout) func(int) Op {
	return func(e int) Op { return k.unpack(e, parts...) }
}

func (k *kernel) signed(bias int, parts ...layout) func(int) Op {
	return func(e int) Op { return k.less(bias, k.unpack(e, parts...)) }
}

// iq1 finds levels, in eighths, from the two parts of each index and the bit that moves them down.
func (k *kernel) iq1(low, high, down layout) func(int) Op {
	return func(e int) Op {
		return k.lookUp(iq1Levels, ymm(VPOR, k.fields(down, e, 2), k.codebook(e, "gridIQ1", 8, low, high)))
	}
}

// signs negates each magnitude whose bit is set.
func (k *kernel) signs(first int, bits layout, magnitudes vec) vec {
	return ymm(VPSIGNB, k.lookUp([16]int8{1, -1}, k.unpack(first, bits)), magnitudes)
}

// evenSigns is like signs, where seven bits and their parity serve eight magnitudes.
func (k *kernel) evenSigns(first int, sevens layout, magnitudes vec) vec {
	mask := k.codebook(first, "evenSigns", 8, sevens)
	return ymm(VPSUBB, mask, ymm(VPXOR, mask, magnitudes))
}

// scatteredHalf is like half, for a float16 kept in the top nibbles of four words.
func (k *kernel) scatteredHalf(offset int) vec {
	words := simd.Into(GP64(), MOVQ, k.src.Offset(offset))
	topNibbles := simd.Into(GP64(), MOVQ, U64(0xF000_F000_F000_F000))
	return k.broadcastHalf(simd.Into(XMM(), VMOVQ, simd.Into(GP64(), PEXTQ, topNibbles, words)))
}

// timesPlus is the scaling of Q4_1 and Q5_1.
func (k *kernel) timesPlus() scaling {
	return k.then(k.times(k.half(0)), VADDPS, func(int) vec { return k.half(2) })
}

// timesSixBits scales each of n groups by d times a six-bit factor less 32.
func (k *kernel) timesSixBits(d vec, n int, low, high layout) scaling {
	wrap := func(i int) int { return i % n }
	return k.timesEach(k.multiples(d, k.spill(k.less(32, k.unpack(0, low.via(wrap), high.via(wrap)))), n))
}

// sixBitPairs unpacks the eight scales and then eight minimums of Q4_K and Q5_K.
// The first four of each fill six bits of a byte. The others have their low bits
// in the last four bytes, and their high bits on top of the first four.
func (k *kernel) sixBitPairs() vec {
	place := func(i int) (ownByte, kind int, late bool) { return 4 + i/8%2*4 + i%4, i / 8 % 2, i%8 >= 4 }
	low := layout{4, func(i int) int {
		ownByte, kind, late := place(i)
		if late {
			return 8*(12+i%4) + 4*kind
		}
		return 8 * ownByte
	}}
	high := layout{2, func(i int) int {
		ownByte, _, late := place(i)
		if late {
			return 8*ownByte + 6
		}
		return 8*ownByte + 4
	}}
	return k.unpack(0, low, high)
}
