package reduce

import (
	"encoding/binary"
	"io"
	"math"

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

// WriteCanonical writes an encoding of v that is the same for two runs exactly when [Compare] finds
// no change, whatever their types. w must not fail, as a hash does not.
//
// Each tile is written as float32 if that holds all its values, and else as [Number]s.
func WriteCanonical(w io.Writer, v Values) {
	space := tileSpaces.Get().(*tileSpace)
	defer tileSpaces.Put(space)
	for first := 0; first < v.Len; first += tileLen {
		tile := v.tile(first)
		if floats, exact := tile.floats(space); exact {
			writeNarrow(w, floats, space)
			continue
		}
		numbers := tile.numbers(space)
		if floats := space.floats[:len(numbers)]; narrowed(floats, numbers) {
			writeNarrow(w, floats, space)
		} else {
			writeWide(w, numbers, space)
		}
	}
}

// narrowed fills floats, and reports whether they equal the numbers.
func narrowed(floats []float32, numbers []Number) bool {
	for i, x := range numbers {
		switch {
		case x.isNaN():
			floats[i] = float32(math.NaN())
		case x == Number{Re: float64(float32(x.Re))}:
			floats[i] = float32(x.Re)
		default:
			return false
		}
	}
	return true
}

func writeNarrow(w io.Writer, values []float32, space *tileSpace) {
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
	_, _ = w.Write(append(space.encoded[:0], narrowTile))
	_, _ = w.Write(codec.Bytes(values))
}

func writeWide(w io.Writer, values []Number, space *tileSpace) {
	encoded := append(space.encoded[:0], wideTile)
	for _, x := range values {
		if x.isNaN() {
			x = Number{Re: math.Float64frombits(wideNaN)}
		}
		for _, part := range [...]float64{x.Re, x.Rest, x.Im} {
			if part == 0 {
				part = 0
			}
			encoded = binary.LittleEndian.AppendUint64(encoded, math.Float64bits(part))
		}
	}
	_, _ = w.Write(encoded)
}
