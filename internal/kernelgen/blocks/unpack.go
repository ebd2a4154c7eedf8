package main

import (
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/internal/kernelgen/simd"
)

// A layout says where a block keeps a series of equally wide fields.
type layout struct {
	width int             // in bits
	bit   func(i int) int // of field i, counted from the start of the block
}

// packed is the layout of an area that starts at a byte offset and is filled in
// runs of so many bytes: the lowest bits of each byte in a run, then the bits above.
func packed(offset, run, width int) layout {
	perByte := 8 / width
	return layout{width, func(i int) int {
		return 8*(offset+i/(run*perByte)*run+i%run) + i/run%perByte*width
	}}
}

// inWords is the layout of fields that lie in fours, side by side from some bit
// of a word, with a stride in bytes from one word to the next.
func inWords(offset, stride, width int) layout {
	return layout{width, func(i int) int { return 8*(offset+i/4*stride) + i%4*width }}
}

// strided is the layout of one field every so many bytes.
func strided(offset, stride, bit, width int) layout {
	return layout{width, func(i int) int { return 8*(offset+i*stride) + bit }}
}

// via returns the layout whose field i is field index(i) of l.
func (l layout) via(index func(i int) int) layout {
	return layout{l.width, func(i int) int { return l.bit(index(i)) }}
}

// scalar unpacks field i into a general register.
func (k *kernel) scalar(l layout, i int) reg.GPVirtual {
	offset, shift := l.bit(i)/8, l.bit(i)%8
	load, loaded := MOVBLZX, 8
	if shift+l.width > 8 {
		load, loaded = MOVWLZX, 16
	}
	r := simd.Into(GP32(), load, k.src.Offset(offset))
	if shift > 0 {
		SHRL(U8(shift), r)
	}
	if shift+l.width < loaded {
		ANDL(U32(1<<l.width-1), r)
	}
	return r
}

// unpack returns the span of fields from first, one in each byte. Given several
// layouts it joins their fields, the first lowest.
func (k *kernel) unpack(first int, parts ...layout) vec {
	codes, at := k.fields(parts[0], first, 0), parts[0].width
	for _, part := range parts[1:] {
		codes = ymm(VPOR, k.fields(part, first, at), codes)
		at += part.width
	}
	return codes
}

// fields returns the span of fields from first, each from bit at of its byte. It
// picks the shortest sequence that the pattern of shifts allows.
func (k *kernel) fields(l layout, first, at int) vec {
	var offsets, shifts [span]int
	for i := range span {
		offsets[i], shifts[i] = l.bit(first+i)/8, l.bit(first+i)%8
	}
	if slices.Max(shifts[:])+l.width > 8 {
		panic("a field straddles two bytes")
	}
	v := k.gather(offsets)
	switch {
	case constantInRuns(shifts, span):
		v = shiftWords(v, at-shifts[0])
	case constantInRuns(shifts, 4):
		v = ymm(VPSRLVD, k.constant(simd.Tabulate(span/4, func(i int) uint32 { return uint32(shifts[4*i]) })), v)
		v = shiftWords(v, at)
	case l.width == 1:
		bit := k.constant(simd.Tabulate(span, func(i int) uint8 { return 1 << shifts[i] }))
		v = ymm(VPCMPEQB, bit, ymm(VPAND, bit, v))
	default:
		// Nothing shifts each byte by its own count, but words can be multiplied.
		raise := func(parity int, bytes vec) vec {
			powers := simd.Tabulate(span/2, func(i int) uint16 { return 1 << (8 - shifts[2*i+parity]) })
			return ymm(VPMULLW, k.constant(powers), bytes)
		}
		even, odd := raise(0, v), raise(1, shiftWords(v, -8))
		v = shiftWords(ymm(VPOR, shiftWords(even, -8), ymm(VPAND, k.eachWord(0xFF00), odd)), at)
	}
	return ymm(VPAND, k.eachByte((1<<l.width-1)<<at), v)
}

func constantInRuns(values [span]int, run int) bool {
	for i, v := range values {
		if v != values[i-i%run] {
			return false
		}
	}
	return true
}

// shiftWords shifts left by a positive count and right by a negative one.
func shiftWords(v vec, count int) vec {
	switch {
	case count > 0:
		return ymm(VPSLLW, U8(count), v)
	case count < 0:
		return ymm(VPSRLW, U8(-count), v)
	}
	return v
}

// gather loads the bytes at these offsets. Each half must come from a window of
// sixteen bytes, which is moved back if need be so as to stay inside the block.
func (k *kernel) gather(offsets [span]int) vec {
	const half = span / 2
	window := func(of []int) int { return min(slices.Min(of), k.size-half) }
	windows := [2]int{window(offsets[:half]), window(offsets[half:])}
	if shared := window(offsets[:]); slices.Max(offsets[:]) < shared+half {
		windows = [2]int{shared, shared}
	}

	var v vec
	switch low := k.src.Offset(windows[0]); windows[1] - windows[0] {
	case half:
		v = ymm(VMOVDQU, low)
	case 0:
		v = ymm(VBROADCASTI128, low)
	default:
		v = ymm(VINSERTI128, U8(1), k.src.Offset(windows[1]), ymm(VBROADCASTI128, low))
	}

	order, inPlace := make([]uint8, span), true
	for i, offset := range offsets {
		order[i] = uint8(offset - windows[i/half])
		if order[i] >= half {
			panic("bytes too far apart to gather")
		}
		inPlace = inPlace && int(order[i]) == i%half
	}
	if inPlace {
		return v
	}
	return ymm(VPSHUFB, k.constant(simd.Table(order...)), v)
}

// trits returns the span of TQ1_0's base-3 digits from first. Digit t of a byte
// is what carries out when it is tripled for the t+1st time.
func (k *kernel) trits(first int) Op {
	var offsets, powers [span]int
	for i := range span {
		e, offset, run := first+i, 0, 32
		if e >= 240 {
			e, offset, run = e-240, 48, 4
		} else if e >= 160 {
			e, offset, run = e-160, 32, 16
		}
		offsets[i], powers[i] = offset+e%run, []int{1, 3, 9, 27, 81}[e/run]
	}
	digit := func(highBytes vec) vec {
		power := simd.Tabulate(span/2, func(i int) uint16 { return uint16(powers[2*i]) })
		return ymm(VPMULHUW, k.eachWord(3), ymm(VPMULLW, k.constant(power), highBytes))
	}
	v := k.gather(offsets)
	even, odd := digit(shiftWords(v, 8)), digit(ymm(VPAND, k.eachWord(0xFF00), v))
	return ymm(VPOR, even, shiftWords(odd, 8))
}

// less subtracts a bias from every code.
func (k *kernel) less(bias int, codes vec) vec { return ymm(VPSUBB, k.eachByte(bias), codes) }

// lookUp replaces every code with one of up to sixteen levels.
func (k *kernel) lookUp(levels [16]int8, codes Op) vec {
	return ymm(VPSHUFB, codes, k.pinned(YMM(), VBROADCASTI128, simd.Table(levels[:]...)))
}

// codebook returns the span of codes from first, out of an array in package codec
// whose entries hold n codes each. The index of an entry is a field of low, which
// must be a byte if a field of high goes on top of it.
func (k *kernel) codebook(first int, array string, n int, low layout, high ...layout) vec {
	broadcast := map[int]any{4: VPBROADCASTD, 8: VPBROADCASTQ}[n]
	var codes vec
	for i := range span / n {
		var index reg.GPVirtual
		if which := first/n + i; len(high) == 0 {
			index = k.scalar(low, which)
		} else {
			index = k.scalar(high[0], which)
			SHLL(U8(8), index)
			MOVB(k.src.Offset(low.bit(which)/8), index.As8L())
		}
		// Loads and blends beat the gather instructions on most processors.
		if entry := ymm(broadcast, k.entry(array, n, index)); i == 0 {
			codes = entry
		} else {
			codes = ymm(VPBLENDD, U8((1<<(n/4)-1)<<(i*n/4)), entry, codes)
		}
	}
	return codes
}
