package codec

import (
	"fmt"
	"math"
	"sync"

	"github.com/x448/float16"
)

// tileLen is how many values Convert decodes at a time: a multiple of every
// block length, and small enough to stay in the first-level cache.
const tileLen = 2048

// Convert writes the values of the whole blocks in src, of type from, to dst as
// type to, which is F32, F16 or BF16. Each value is the float32 that
// [Type.Decode] gives, rounded to nearest-even. Neither slice need be aligned.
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
	default:
		tile := tiles.Get().(*[tileLen]float32)
		defer tiles.Put(tile)
		for halves := recast[uint16](dst); len(halves) > 0; {
			n := min(len(halves), tileLen)
			size := from.Size(int64(n))
			from.Decode(tile[:n], src[:size])
			for i, v := range tile[:n] {
				if to == F16 {
					halves[i] = float16.Fromfloat32(v).Bits()
				} else if bits := math.Float32bits(v); v != v {
					halves[i] = uint16(bits>>16) | 0x40
				} else {
					halves[i] = uint16((bits + 0x7FFF + bits>>16&1) >> 16)
				}
			}
			halves, src = halves[n:], src[size:]
		}
	}
}

var tiles = sync.Pool{New: func() any { return new([tileLen]float32) }}

// Scale multiplies values by factor in place, with one rounding.
func Scale(values []float32, factor float32) {
	for i := range values {
		values[i] *= factor
	}
}
