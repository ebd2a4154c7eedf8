package fermion

import (
	"encoding/binary"
	"math/bits"

	"modelfs/internal/cpulevel"
)

//go:generate go run -C ../../internal/kernelgen ./fermion -pkg fermion -out ../../formats/fermion/vector_amd64.s -stubs ../../formats/fermion/vector_amd64.go

// A five_value weight is decoded by way of a code of one byte: its base-3 digit, which is its sign
// plus one, and isHi if its magnitude is hi.
const (
	tritsPerByte = 5
	largestTrits = 242
	zeroDigit    = 1
	isHi         = 4

	eachByte = 0x01_01_01_01_01_01_01_01
)

// levels holds the value of each code.
type levels [2 * isHi]float32

const (
	// step is how many codes or packed bytes a kernel takes at a time.
	step = 32
	// runUnit is a number of codes that is whole bytes of trits and whole steps.
	runUnit = tritsPerByte * step
	// tileSlack is the room that expandTrits and markHi need after the codes.
	tileSlack = 2 * step
)

// vectorKernels are the twins of the loops in this file. Each takes whole steps only.
type vectorKernels struct {
	countZeros  func(trits []byte) (zeros int, largest byte)
	expandTrits func(codes, trits []byte)
	markHi      func(codes, plane []byte, bit int) int
	lookUp      func(dst []float32, codes []byte, levels *[8]float32)
	translate   func(dst, codes []byte, table uint64)
	unpackInt6  func(dst, src []byte)
}

// avx2 also serves AVX-512 processors. It is set on amd64 only.
var avx2 vectorKernels

// inSteps returns how many of n items are for a kernel that takes size at a time.
func inSteps(n, size int) int {
	if cpulevel.Current() < cpulevel.AVX2 {
		return 0
	}
	return n - n%size
}

// digitsOf holds the five digits of each byte, one to a byte, lowest first.
var digitsOf = func() (table [256]uint64) {
	for i := 1; i <= largestTrits; i++ {
		table[i] = table[i/3]<<8 | uint64(i%3)
	}
	return table
}()

// nonZeroFrom counts the non-zero weights in a byte of trits, from the given digit on.
func nonZeroFrom(trits byte, digit int) int {
	return tritsPerByte - digit - bits.OnesCount64(digitsOf[trits]>>(8*digit)&eachByte)
}

// countZeros counts the digits that stand for zero. The count is void if largest is above largestTrits.
func countZeros(trits []byte) (zeros int, largest byte) {
	if done := inSteps(len(trits), step); done > 0 {
		zeros, largest = avx2.countZeros(trits[:done])
		trits = trits[done:]
	}
	for _, b := range trits {
		zeros += bits.OnesCount64(digitsOf[b] & eachByte)
		largest = max(largest, b)
	}
	return zeros, largest
}

// expandTrits writes five digits for each byte. It may overwrite the three codes after them.
func expandTrits(codes, trits []byte) {
	const tritsPerStep = 16
	if done := inSteps(len(trits), tritsPerStep); done > 0 {
		avx2.expandTrits(codes[:tritsPerByte*done], trits[:done])
		codes, trits = codes[tritsPerByte*done:], trits[done:]
	}
	for i, b := range trits {
		binary.LittleEndian.PutUint64(codes[tritsPerByte*i:], digitsOf[b])
	}
}

// bitRoom returns the bytes that markHi may read to reach so many bits.
func bitRoom(bits int) int { return bits/8 + 8 }

// markHi gives each non-zero digit the next bit of the plane, starting at bit, and returns the bit
// to go on from. It may overwrite a step of codes after the last, which must be within their capacity.
func markHi(codes, plane []byte, bit int) int {
	plane = plane[:bitRoom(bit+len(codes))]
	padded := codes[:len(codes)+step]
	for i := len(codes); i < len(padded); i += 8 {
		binary.LittleEndian.PutUint64(padded[i:], zeroDigit*eachByte)
	}
	if whole := inSteps(len(padded)-1, step); whole > 0 {
		return avx2.markHi(padded[:whole], plane, bit)
	}
	for i := 0; i < len(codes); i += 8 {
		digits := binary.LittleEndian.Uint64(padded[i:])
		nonZero := ^digits & eachByte
		ranks := nonZero * eachByte // in each byte, the non-zero digits up to it
		window := binary.LittleEndian.Uint64(plane[bit/8:]) >> (bit % 8) & 0xFF << 1
		picked := window>>(ranks&15)&1 | window>>(ranks>>8&15)&1<<8 |
			window>>(ranks>>16&15)&1<<16 | window>>(ranks>>24&15)&1<<24 |
			window>>(ranks>>32&15)&1<<32 | window>>(ranks>>40&15)&1<<40 |
			window>>(ranks>>48&15)&1<<48 | window>>(ranks>>56&15)&1<<56
		binary.LittleEndian.PutUint64(padded[i:], digits|picked&nonZero*isHi)
		bit += int(ranks >> 56)
	}
	return bit
}

// lookUp writes the level of each code.
func lookUp(dst []float32, codes []byte, l *levels) {
	dst = dst[:len(codes)]
	if done := inSteps(len(codes), step); done > 0 {
		avx2.lookUp(dst[:done], codes[:done], (*[8]float32)(l))
		dst, codes = dst[done:], codes[done:]
	}
	for i, code := range codes {
		dst[i] = l[code&7]
	}
}

// translate writes, for each code, that byte of table.
func translate(dst, codes []byte, table uint64) {
	dst = dst[:len(codes)]
	if done := inSteps(len(codes), step); done > 0 {
		avx2.translate(dst[:done], codes[:done], table)
		dst, codes = dst[done:], codes[done:]
	}
	for i, code := range codes {
		dst[i] = byte(table >> (code & 7 * 8))
	}
}

// unpackInt6 turns whole groups into signed bytes: each field less 32.
func unpackInt6(dst, src []byte) {
	if done := inSteps(len(dst), step); done > 0 {
		size := done / groupLen * groupBytes
		avx2.unpackInt6(dst[:done], src[:size])
		dst, src = dst[done:], src[size:]
	}
	for ; len(dst) >= groupLen; dst, src = dst[groupLen:], src[groupBytes:] {
		group := uint32(src[2])<<16 | uint32(binary.LittleEndian.Uint16(src))
		fields := group&0x3F | group<<2&0x3F00 | group<<4&0x3F_0000 | group<<6&0x3F00_0000
		binary.LittleEndian.PutUint32(dst, (fields+0x60606060)^0x80808080) // no byte carries or borrows
	}
}
