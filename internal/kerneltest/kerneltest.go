// Package kerneltest compares vector kernels with their portable twins.
package kerneltest

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"modelfs/internal/cpulevel"
)

// SpecialWords are zeros, subnormals, extremes, infinities, NaNs of both kinds and
// rounding ties, as a float16 or as either half of a float32.
var SpecialWords = []uint16{
	0x0000, 0x8000, 0x0001, 0x83FF, 0x7BFF, 0x7C00, 0xFC00, 0x7C01, 0xFD55, 0x7E00, 0xFE33,
	0x7F7F, 0x7F80, 0xFF80, 0x7F81, 0xFFC1, 0x7FFF, 0xFFFF, 0x1000, 0x3000, 0x477F,
}

// AwkwardBytes returns random bytes in which many words are special, so that
// special scales meet each other and zero codes wherever a type keeps them.
func AwkwardBytes(random *rand.Rand, size int) []byte {
	b := make([]byte, size+1)
	for i := 0; i < size; i += 2 {
		word := uint16(random.Uint32())
		if random.IntN(2) == 0 {
			word = SpecialWords[random.IntN(len(SpecialWords))]
		}
		binary.LittleEndian.PutUint16(b[i:], word)
	}
	return b[:size]
}

// SameValues fails the test at the first value, of so many bytes, that differs.
func SameValues(t *testing.T, what string, got, want []byte, size int) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: %d bytes, want %d", what, len(got), len(want))
	}
	for i := 0; i < len(want); i += size {
		if g, w := got[i:i+size], want[i:i+size]; !bytes.Equal(g, w) {
			t.Fatalf("%s, %s: value %d is the bytes % x, want % x", what, cpulevel.Current(), i/size, g, w)
		}
	}
}

// SameAtEveryLevel checks that each level writes what the portable one does, to
// a buffer that starts out dirty.
func SameAtEveryLevel(t *testing.T, what string, dst []byte, size int, write func()) {
	t.Helper()
	var portable []byte
	for level := range cpulevel.Each() {
		copy(dst, bytes.Repeat([]byte{0xA0 + byte(level)}, len(dst)))
		write()
		if level == cpulevel.Portable {
			portable = slices.Clone(dst)
		}
		SameValues(t, what, dst, portable, size)
	}
}
