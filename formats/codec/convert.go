package codec

import (
	"fmt"
	"math"

	"github.com/x448/float16"

	"modelfs/internal/cpulevel"
)

// tileLen is how many values Convert decodes at a time: a multiple of every
// block length, and small enough to stay in the first-level cache.
const tileLen = 1024

// Convert writes the values of the whole blocks in src, of type from, to dst as
// type to, which is F32, F16 or BF16. Each value is the float32 that
// [Type.Decode] gives, rounded to nearest-even; a type converted to itself is
// copied. Neither slice need be aligned.
func Convert(to, from *Type, dst, src []byte) {
	if (to != F32 && to != F16 && to != BF16) || len(dst)%to.BlockBytes != 0 {
		panic(fmt.Sprintf("codec: cannot convert to %d bytes of %s", len(dst), to.Name))
	}
	from.mustHold(len(dst)/to.BlockBytes, src)
	switch to {
	case from:
		copy(dst, src)
	case F32:
		from.Decode(Floats(dst), src)
	case F16:
		toF16.convert(recast[uint16](dst), from, src)
	case BF16:
		toBF16.convert(recast[uint16](dst), from, src)
	}
}

type narrowFunc func(dst []uint16, src []float32)

// A narrower rounds float32 values to a 16-bit type.
type narrower struct {
	portable narrowFunc
	kernels  byLevel[narrowFunc]
}

var (
	toF16  = narrower{portable: narrowF16}
	toBF16 = narrower{portable: narrowBF16}
)

func (n *narrower) convert(dst []uint16, from *Type, src []byte) {
	if from == F32 {
		n.narrow(dst, Floats(src))
		return
	}
	var space [tileLen + alignedSlack]float32
	tile, size := aligned(space[:])[:tileLen], from.Size(tileLen)
	for ; len(dst) > tileLen; dst, src = dst[tileLen:], src[size:] {
		from.Decode(tile, src[:size])
		n.narrow(dst[:tileLen], tile)
	}
	from.Decode(tile[:len(dst)], src)
	n.narrow(dst, tile[:len(dst)])
}

func (n *narrower) narrow(dst []uint16, src []float32) {
	dst, src = unescaped(dst), unescaped(src)
	done := 0
	if kernel := n.kernels[cpulevel.Current()]; kernel != nil {
		done = len(dst) &^ (kernelStep - 1)
		kernel(dst[:done], src)
	}
	n.portable(dst[done:], src[done:])
}

func narrowF16(dst []uint16, src []float32) {
	for i, v := range src {
		dst[i] = float16.Fromfloat32(v).Bits()
	}
}

func narrowBF16(dst []uint16, src []float32) {
	for i, v := range src {
		bits := math.Float32bits(v)
		if isNaN(v) {
			bits |= quietBit // or a payload in the low half alone would leave an infinity
		} else {
			bits += 0x7FFF + bits>>16&1
		}
		dst[i] = uint16(bits >> 16)
	}
}

type scaleFunc func(dst, src []float32, factor float32)

var scaleKernels byLevel[scaleFunc]

// Scale multiplies values by factor in place, with one rounding.
func Scale(values []float32, factor float32) {
	if kernel := scaleKernels[cpulevel.Current()]; kernel != nil {
		whole := unescaped(values[:len(values)&^(kernelStep-1)])
		kernel(whole, whole, factor)
		values = values[len(whole):]
	}
	for i, v := range values {
		values[i] = product(v, factor)
	}
}
