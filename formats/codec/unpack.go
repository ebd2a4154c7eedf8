package codec

import (
	"encoding/binary"

	"github.com/x448/float16"
)

// The unpackers work on eight codes at a time, as the bytes of a uint64.

var le = binary.LittleEndian

// eachByte times a byte is that byte eight times over.
const eachByte = 0x01_01_01_01_01_01_01_01

// half returns the float16 that b starts with.
func half(b []byte) float32 { return float16.Frombits(le.Uint16(b)).Float32() }

// field returns the i-th of the width-bit fields in packed, lowest bits first.
// The width divides 8.
func field(packed []byte, width, i int) int {
	bit := uint(i * width)
	return int(packed[bit/8]>>(bit%8)) & (1<<width - 1)
}

// unpack ORs width-bit fields into codes, from bit at upwards. Packed is filled
// in runs of so many bytes, a multiple of 8: the first codes are in the lowest
// bits of a run's bytes, the next in the bits above, and so on.
func unpack(codes, packed []byte, run int, width, at uint) {
	mask := eachByte * (uint64(1)<<width - 1)
	for ; len(packed) > 0; packed = packed[run:] {
		for shift := uint(0); shift < 8; shift += width {
			from, to := packed[:run], codes[:run]
			for i := 0; i+8 <= run; i += 8 {
				or8(to[i:i+8], le.Uint64(from[i:i+8])>>shift&mask<<(at%8))
			}
			codes = codes[run:]
		}
	}
}

// unpackBits ORs each bit of packed, lowest first, into bit at of a code.
func unpackBits(codes, packed []byte, at uint) {
	for i, b := range packed {
		or8(codes[8*i:], spreadBits(b)<<(at%8))
	}
}

func or8(codes []byte, eight uint64) { le.PutUint64(codes, le.Uint64(codes)|eight) }

// spreadBits moves bit k of b to the lowest bit of byte k.
func spreadBits(b byte) uint64 {
	isolated := uint64(b) * eachByte & 0x80_40_20_10_08_04_02_01
	return (isolated + 0x7F*eachByte) >> 7 & eachByte
}
