// Package codec turns the stored bytes of a tensor into float32 values, and those
// into float16, bfloat16 or ggml's quantized types. It does no I/O.
//
// A [Type] is a row of one table, and its data is a run of fixed-size blocks
// that decode independently. The result is the same bits on every CPU, NaNs
// included; docs/reference/formats.md has the rules. Nothing here keeps state or
// touches a byte outside its arguments, so every function is safe for
// concurrent use. Lengths that disagree are the caller's bug, and panic.
package codec

import (
	"fmt"

	"modelfs/internal/cpulevel"
	"modelfs/internal/recast"
	"modelfs/internal/whole"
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
	kernels  [len(targetBytes)]cpulevel.Table[kernel]
	encode   encoder // nil for a type that is only read
}

// A decoder fills dst from src, which hold the same whole number of blocks.
type decoder func(dst []float32, src []byte)

// Size returns the bytes that store so many elements, rounded up to whole blocks.
func (t *Type) Size(elements int64) int64 {
	return whole.DivideUp(elements, int64(t.BlockLen)) * int64(t.BlockBytes)
}

// Decode writes the values of the whole blocks in src to dst. It panics if the
// lengths disagree or t is complex.
func (t *Type) Decode(dst []float32, src []byte) {
	t.mustHold(len(dst), src)
	dstLeft, srcLeft := t.accelerate(toF32, Bytes(dst), src)
	if len(dstLeft) > 0 {
		t.decodePortably(recast.Unescaped(Floats(dstLeft)), recast.Unescaped(srcLeft))
	}
}

func (t *Type) decodePortably(dst []float32, src []byte) {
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
