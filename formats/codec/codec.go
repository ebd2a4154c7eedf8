// Package codec turns the stored bytes of a tensor into float32 values, and
// narrows those to float16 or bfloat16. It does no I/O.
//
// A [Type] is a row of one table, and its data is a run of fixed-size blocks
// that decode independently. The result is the same bits on every CPU, NaNs
// included; docs/types.md has the rules. Nothing here allocates, keeps state or
// touches a byte outside its arguments, so every function is safe for
// concurrent use. Lengths that disagree are the caller's bug, and panic.
package codec

//go:generate go run -C gen ./blocks -pkg codec -out ../blocks_amd64.s -stubs ../blocks_amd64.go -index ../blocks_index_amd64.go

import (
	"fmt"

	"modelfs/internal/cpulevel"
)

// Class says what kind of number a [Type] holds.
type Class uint8

// The classes of [Type].
const (
	Float Class = iota
	Quantized
	Signed
	Unsigned
	Bool
	Complex
)

// Type describes one way of storing numbers. Compare types by pointer.
type Type struct {
	Name       string
	Class      Class
	BlockLen   int // elements in a block
	BlockBytes int // stored bytes in a block

	portable decoder // nil for the complex types; a quantized type's gets one block at a time
	kernels  byLevel[decoder]
}

// A decoder fills dst from src, which hold the same whole number of blocks.
type decoder func(dst []float32, src []byte)

// byLevel holds a function's kernels. It is nil where there is none, as at the portable level.
type byLevel[F any] [cpulevel.AVX512 + 1]F

// kernelStep is how many elements a kernel takes at a time, unless a block has more.
// Portable code does what is left over.
const kernelStep = 32

// Size returns the bytes that store so many elements, rounded up to whole blocks.
func (t *Type) Size(elements int64) int64 {
	blocks := elements / int64(t.BlockLen)
	if elements%int64(t.BlockLen) != 0 {
		blocks++
	}
	return blocks * int64(t.BlockBytes)
}

// Decode writes the values of the whole blocks in src to dst. It panics if the
// lengths disagree or t is complex.
func (t *Type) Decode(dst []float32, src []byte) {
	t.mustHold(len(dst), src)
	dst, src = unescaped(dst), unescaped(src)
	if kernel := t.kernels[cpulevel.Current()]; kernel != nil {
		n := len(dst) &^ (kernelStep - 1)
		kernel(dst[:n], src)
		if n == len(dst) {
			return
		}
		dst, src = dst[n:], src[t.Size(int64(n)):]
	}
	if t.Class != Quantized {
		t.portable(dst, src)
		return
	}
	for ; len(dst) > 0; dst, src = dst[t.BlockLen:], src[t.BlockBytes:] {
		t.portable(dst[:t.BlockLen], src[:t.BlockBytes])
	}
}

// mustHold panics unless src is whole blocks of exactly so many real elements.
func (t *Type) mustHold(elements int, src []byte) {
	if t.Class == Complex {
		panic("codec: " + t.Name + " has no float32 value")
	}
	if blocks := elements / t.BlockLen; blocks*t.BlockLen != elements || blocks*t.BlockBytes != len(src) {
		panic(fmt.Sprintf("codec: %d bytes of %s are not %d elements", len(src), t.Name, elements))
	}
}

// Kernels names the code that this process decodes with: "avx512", "avx2" or "portable".
func Kernels() string { return cpulevel.Current().String() }
