package reduce

import (
	"slices"

	"modelfs/formats/codec"
)

// Screen is [Summarise] for a caller who asks only for Len, NaN, Inf, and whether Zeros equals Len.
// It sums nothing up if all values are finite and one of the first is not zero.
func Screen(v Values) Summary {
	if v.Len > 0 && v.isNarrow() && v.isOrdinary() {
		return Summary{Len: int64(v.Len)}
	}
	return Summarise(v, false)
}

func (v Values) isOrdinary() bool {
	space := tileSpaces.Get().(*tileSpace)
	defer tileSpaces.Put(space)
	tile := func(first int) []float32 {
		values, _ := v.Part(first, tileLen).Floats(space.floats[:])
		return values
	}
	if !slices.ContainsFunc(tile(0), func(x float32) bool { return x != 0 }) {
		return false
	}
	if v.Type == codec.F32 || v.Type == codec.F16 || v.Type == codec.BF16 {
		return codec.AllFinite(v.Type, v.Stored)
	}
	for first := 0; first < v.Len; first += tileLen {
		if !codec.AllFinite(codec.F32, codec.Bytes(tile(first))) {
			return false
		}
	}
	return true
}
