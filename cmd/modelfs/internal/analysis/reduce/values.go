// Package reduce boils runs of values down to a few numbers: a [Summary] of one run, or the
// [Difference] of two. It does no I/O.
//
// Values are decoded a tile at a time, into the first-level cache. A tile of finite values that
// float32 holds exactly goes through vector kernels, which sum in float64, and one of moderate float64
// values through their portable twins. Any other tile is widened to [Number], which loses nothing of
// any type, and summed at a scale of its own, so that no square overflows or vanishes. Kernels add in
// the same lanes and order at every CPU level, and products are rounded before they are added, so
// results are the same bits everywhere.
package reduce

//go:generate go run -C ../../../../../internal/kernelgen ./reduce -pkg reduce -out ../../cmd/modelfs/internal/analysis/reduce/kernels_amd64.s -stubs ../../cmd/modelfs/internal/analysis/reduce/kernels_amd64.go

import (
	"encoding/binary"
	"math"
	"sync"

	"modelfs/formats/codec"
)

// tileLen suits the first-level cache, and is a multiple of every block length.
const tileLen = 2048

// Values is a run of Len values, stored in whole blocks of Type.
type Values struct {
	Type   *codec.Type
	Stored []byte
	Len    int
}

// A tileSpace is the memory that one tile is decoded into.
type tileSpace struct {
	floats  [tileLen]float32
	doubles [tileLen]float64
	numbers [tileLen]Number
	bins    [tileLen]byte
	weights [tileLen]float32
	// compared is the last tile as the kernel compared it, or nil if it went another way.
	compared []float32
	// The kernels are called through variables, so their results would escape from a stack.
	differences differenceLanes
	weighted    weightedLanes
	moments     momentLanes
}

var tileSpaces = sync.Pool{New: func() any { return new(tileSpace) }}

// Part returns at most n values from first on. Both are multiples of the block length.
func (v Values) Part(first, n int) Values {
	n = min(n, v.Len-first)
	return Values{v.Type, v.Stored[v.Type.Size(int64(first)):v.Type.Size(int64(first+n))], n}
}

// isNarrow reports whether float32 holds every value of the type exactly.
func (v Values) isNarrow() bool {
	return v.Type.Class == codec.Quantized || v.Type.BlockBytes <= 2 || v.Type == codec.F32
}

// fillsLanes reports whether the kernels can take a tile of this length.
func (v Values) fillsLanes() bool { return v.Len%lanes == 0 }

// Floats returns the values as float32, and reports false if that might have changed one. They are
// written to room, which must hold whole blocks.
func (v Values) Floats(room []float32) ([]float32, bool) {
	dst := room[:v.Len]
	if v.isNarrow() {
		v.Type.Decode(room[:len(v.Stored)/v.Type.BlockBytes*v.Type.BlockLen], v.Stored)
		return dst, true
	}
	return dst, integers(dst, v, 24)
}

func float64At(stored []byte, i int) float64 {
	return math.Float64frombits(binary.LittleEndian.Uint64(stored[8*i:][:8]))
}

// doubles is [Values.Floats] for float64.
func (v Values) doubles(space *tileSpace) ([]float64, bool) {
	dst := space.doubles[:v.Len]
	switch {
	case v.Type == codec.F64:
		for i := range dst {
			dst[i] = float64At(v.Stored, i)
		}
	case v.isNarrow():
		floats, _ := v.Floats(space.floats[:])
		for i, x := range floats {
			dst[i] = float64(x)
		}
	default:
		return dst, integers(dst, v, 53)
	}
	return dst, true
}

// integers fills dst from integers of 32 or 64 bits, such as tokens. It reports false for any other
// type, and at the first value that needs more than so many bits besides its sign.
func integers[F float](dst []F, v Values, bits int) bool {
	le := binary.LittleEndian
	most, least := int64(1)<<bits, int64(0)
	if v.Type.Class == codec.Signed {
		least = -most
	}
	switch v.Type {
	case codec.I32, codec.U32:
		keep := int64(math.MaxUint32) | least>>63 // the extended sign, if it is one
		for i := range dst {
			n := int64(int32(le.Uint32(v.Stored[4*i:][:4]))) & keep
			dst[i] = F(n)
			if n < least || n > most {
				return false
			}
		}
	case codec.I64, codec.U64:
		for i := range dst {
			n := int64(le.Uint64(v.Stored[8*i:][:8]))
			dst[i] = F(n)
			if n < least || n > most {
				return false
			}
		}
	default:
		return false
	}
	return true
}

func (v Values) numbers(space *tileSpace) []Number {
	return v.Numbers(space.numbers[:], space.floats[:])
}

// Numbers returns the values exactly, in room. scratch is as the room of [Values.Floats].
func (v Values) Numbers(room []Number, scratch []float32) []Number {
	dst, le := room[:v.Len], binary.LittleEndian
	switch v.Type {
	case codec.F64:
		for i := range dst {
			dst[i] = Number{Re: float64At(v.Stored, i)}
		}
	case codec.I32:
		for i := range dst {
			dst[i] = Number{Re: float64(int32(le.Uint32(v.Stored[4*i:])))}
		}
	case codec.U32:
		for i := range dst {
			dst[i] = Number{Re: float64(le.Uint32(v.Stored[4*i:]))}
		}
	case codec.I64:
		for i := range dst {
			n := le.Uint64(v.Stored[8*i:])
			dst[i] = integer(float64(int32(n>>32)), uint32(n))
		}
	case codec.U64:
		for i := range dst {
			n := le.Uint64(v.Stored[8*i:])
			dst[i] = integer(float64(uint32(n>>32)), uint32(n))
		}
	case codec.C64:
		parts := codec.Floats(v.Stored)
		for i := range dst {
			dst[i] = Number{Re: float64(parts[2*i]), Im: float64(parts[2*i+1])}
		}
	case codec.C128:
		for i := range dst {
			dst[i] = Number{Re: float64At(v.Stored, 2*i), Im: float64At(v.Stored, 2*i+1)}
		}
	default:
		floats, _ := v.Floats(scratch)
		for i, x := range floats {
			dst[i] = Number{Re: float64(x)}
		}
	}
	return dst
}
