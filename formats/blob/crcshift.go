package blob

import (
	"hash/crc32"
	"math/bits"
	"sync"
)

// A CRC is a polynomial over GF(2), with the coefficient of x^0 in its highest bit. The CRC of a
// whole is the XOR of those of its parts, each times x to the number of bits that follow the part.
// zlib's crc32_combine rests on the same fact.

// shiftCRC returns a part's share in the CRC of a whole, in which so many bytes follow it.
func shiftCRC(crc uint32, following int64) uint32 {
	powers := bytePowers()
	for n := uint64(following); n != 0; n &= n - 1 {
		crc = multiply(crc, powers[bits.TrailingZeros64(n)])
	}
	return crc
}

// bytePowers holds, at index i, x to the number of bits in 2^i bytes.
var bytePowers = sync.OnceValue(func() *[64]uint32 {
	const xToThe8 = 1 << (31 - 8)
	powers := [64]uint32{xToThe8}
	for i := 1; i < len(powers); i++ {
		powers[i] = multiply(powers[i-1], powers[i-1])
	}
	return &powers
})

// multiply returns a times b, modulo the CRC's polynomial.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b * (a >> 31)
		b = b>>1 ^ crc32.IEEE*(b&1) // times x
	}
	return product
}
