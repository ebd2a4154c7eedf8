package codec

import (
	"fmt"
	"math"

	"modelfs/internal/recast"
	"modelfs/internal/x86float"

	"github.com/x448/float16"
)

// tileLen is how many values are decoded at a time on the way to a narrower type:
// a multiple of every block length, and few enough to stay in the first-level cache.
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
		from.narrow(toF16, dst, src)
	case BF16:
		from.narrow(toBF16, dst, src)
	}
}

// narrow converts to a 16-bit type: directly if a kernel can, or else by way of float32.
func (t *Type) narrow(to target, dst, src []byte) {
	dst, src = t.accelerate(to, dst, src)
	if len(dst) == 0 {
		return
	}
	switch {
	case t != F32:
		t.narrowByTiles(to, dst, src)
	case to == toF16:
		narrowF16(recast.Slice[uint16](dst), Floats(src))
	default:
		narrowBF16(recast.Slice[uint16](dst), Floats(src))
	}
}

func (t *Type) narrowByTiles(to target, dst, src []byte) {
	var space [tileLen + alignedSlack]float32
	for tile := aligned(space[:]); len(dst) > 0; {
		n := min(len(dst)/2, tileLen)
		size := t.Size(int64(n))
		t.Decode(tile[:n], src[:size])
		F32.narrow(to, dst[:2*n], Bytes(tile[:n]))
		dst, src = dst[2*n:], src[size:]
	}
}

// roundOff drops the lowest n bits, rounding to nearest-even.
func roundOff(bits uint32, n uint) uint32 { return (bits + 1<<(n-1) - 1 + bits>>n&1) >> n }

func narrowF16(dst []uint16, src []float32) {
	const smallestNormal, tooLarge = (127 - 14) << 23, (127 + 16) << 23
	for i, v := range src {
		// The library branches on how a value rounds, which no processor can predict.
		bits := math.Float32bits(v)
		if magnitude := bits &^ x86float.SignBit; smallestNormal <= magnitude && magnitude < tooLarge {
			dst[i] = uint16(bits&x86float.SignBit>>16 | roundOff(magnitude-halfRebias, 13))
		} else {
			dst[i] = float16.Fromfloat32(v).Bits()
		}
	}
}

func narrowBF16(dst []uint16, src []float32) {
	for i, v := range src {
		if bits := math.Float32bits(v); x86float.IsNaN(v) {
			// Without the quiet bit, a payload in the low half alone would leave an infinity.
			dst[i] = uint16((bits | x86float.QuietBit) >> 16)
		} else {
			dst[i] = uint16(roundOff(bits, 16))
		}
	}
}
