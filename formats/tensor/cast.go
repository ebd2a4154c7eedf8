package tensor

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
)

// Cast returns a plain tensor of t's values in F32, F16 or BF16, for use in a model. Where
// [Tensor.As] would round a finite value to an infinity, reading the result fails.
func (t *Tensor) Cast(to *codec.Type) (*Tensor, error) {
	values, err := t.As(to)
	if err != nil {
		return nil, err
	}
	if mayOverflow(t.data.Type, to) {
		values = t.refusingOverflow(to)
	}
	return New(t.Name, to, t.Shape, values), nil
}

// mayOverflow reports whether from has finite values that round to an infinity in to.
func mayOverflow(from, to *codec.Type) bool {
	switch to {
	case codec.F32:
		return from == codec.F64
	case codec.BF16: // only the very top of F32's range is lost, and only Q8_K among blocks has an F32 scale
		return from == codec.F64 || from == codec.F32 || from.Name == "Q8_K"
	}
	return from != to
}

func (t *Tensor) refusingOverflow(to *codec.Type) blob.Blob {
	from, size := t.data.Type, to.Size(t.Elements())
	granule := from.BlockLen * to.BlockBytes
	return blob.Computed(size, granule, func(dst []byte, first int64, in *blob.Loans) error {
		src, err := in.Get(t.data.Blob, first*int64(from.BlockBytes), len(dst)/granule*from.BlockBytes)
		if err != nil || convertFinite(to, from, dst, src) {
			return err
		}
		dst = dst[:min(int64(len(dst)), size-first*int64(granule))]
		return t.findOverflow(to, dst, first*int64(from.BlockLen), in)
	})
}

// convertFinite is [codec.Convert] that reports whether all results are finite. It looks at a tile
// at a time, while that is still in the first-level cache.
func convertFinite(to, from *codec.Type, dst, src []byte) bool {
	const tileBytes = 16 << 10
	granule := from.BlockLen * to.BlockBytes
	blocks, finite := max(tileBytes/granule, 1), true
	for tile := range slices.Chunk(dst, blocks*granule) {
		size := len(tile) / granule * from.BlockBytes
		codec.Convert(to, from, tile, src[:size])
		finite = finite && codec.AllFinite(to, tile)
		src = src[size:]
	}
	return finite
}

// findOverflow compares narrowed, which starts at the value numbered first, with t's exact values.
func (t *Tensor) findOverflow(to *codec.Type, narrowed []byte, first int64, in *blob.Loans) error {
	exact, err := t.Values()
	if err != nil {
		return err
	}
	if !exact.IsFloat() { // an integer, which is as finite in F32
		exact = Data{codec.F32, t.data.convert(codec.F32, t.Elements())}
	}
	count, width := len(narrowed)/to.BlockBytes, exact.Type.BlockBytes
	before, err := in.Get(exact.Blob, first*int64(width), count*width)
	if err != nil {
		return err
	}
	after := codec.Floats(in.Scratch(4 * count))
	to.Decode(after, narrowed)
	for i, rounded := range after {
		if !math.IsInf(float64(rounded), 0) {
			continue
		}
		if value := floatAt(exact.Type, before[i*width:]); !math.IsInf(value, 0) {
			return fmt.Errorf("tensor %.100q has %g at index %d, which would become Inf in %s; "+
				"choose a wider type, or drop the tensor", t.Name, value, first+int64(i), strings.ToLower(to.Name))
		}
	}
	return nil
}

// floatAt returns the first of some F32 or F64 values.
func floatAt(typ *codec.Type, values []byte) float64 {
	if typ == codec.F64 {
		return math.Float64frombits(binary.LittleEndian.Uint64(values))
	}
	return float64(math.Float32frombits(binary.LittleEndian.Uint32(values)))
}
