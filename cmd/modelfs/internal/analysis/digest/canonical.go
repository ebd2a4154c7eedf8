package digest

import (
	"encoding/binary"
	"hash"
	"math"
	"sync"

	"modelfs/cmd/modelfs/internal/analysis/reduce"
	"modelfs/formats/codec"
)

// The first byte of a tile's canonical encoding, which is the size of each value that follows.
const (
	narrowTile = 4
	wideTile   = 24
)

// The only NaN and the only zero of the canonical encoding are positive.
const (
	narrowNaN = 0x7FC0_0000
	wideNaN   = 0x7FF8_0000_0000_0000
)

// A tileSpace is the memory in which one tile is encoded.
type tileSpace struct {
	floats  [tileValues]float32
	numbers [tileValues]reduce.Number
	encoded [1 + tileValues*wideTile]byte
}

var tileSpaces = sync.Pool{New: func() any { return new(tileSpace) }}

// writeCanonical writes an encoding of v that is the same for two runs exactly when [reduce.Compare]
// finds no change, whatever their types.
//
// Each tile is written as float32 if that holds all its values, and else as [reduce.Number]s.
func writeCanonical(w hash.Hash, v reduce.Values) {
	space := tileSpaces.Get().(*tileSpace)
	defer tileSpaces.Put(space)
	for first := 0; first < v.Len; first += tileValues {
		tile := v.Part(first, tileValues)
		floats, exact := tile.Floats(space.floats[:])
		if exact || narrowed(floats, tile.Numbers(space.numbers[:], space.floats[:])) {
			writeNarrow(w, floats, space)
		} else {
			writeWide(w, space.numbers[:tile.Len], space)
		}
	}
}

// narrowed fills floats, and reports whether they equal the numbers.
func narrowed(floats []float32, numbers []reduce.Number) bool {
	for i, x := range numbers {
		switch {
		case x.IsNaN():
			floats[i] = float32(math.NaN())
		case x == reduce.Number{Re: float64(float32(x.Re))}:
			floats[i] = float32(x.Re)
		default:
			return false
		}
	}
	return true
}

func writeNarrow(w hash.Hash, values []float32, space *tileSpace) {
	const infinity = 0x7F80_0000
	for i, x := range values {
		bits := math.Float32bits(x)
		if bits<<1 == 0 {
			bits = 0
		}
		if bits<<1 > infinity<<1 {
			bits = narrowNaN
		}
		values[i] = math.Float32frombits(bits)
	}
	w.Write(append(space.encoded[:0], narrowTile))
	w.Write(codec.Bytes(values))
}

func writeWide(w hash.Hash, values []reduce.Number, space *tileSpace) {
	encoded := append(space.encoded[:0], wideTile)
	for _, x := range values {
		if x.IsNaN() {
			x = reduce.Number{Re: math.Float64frombits(wideNaN)}
		}
		for _, part := range [...]float64{x.Re, x.Rest, x.Im} {
			if part == 0 {
				part = 0 // and not -0
			}
			encoded = binary.LittleEndian.AppendUint64(encoded, math.Float64bits(part))
		}
	}
	w.Write(encoded)
}
