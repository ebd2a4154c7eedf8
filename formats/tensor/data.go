package tensor

import (
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
)

// Data is values in one of the codec's types: row-major, little-endian, in whole blocks.
type Data struct {
	Type *codec.Type
	blob.Blob
}

// IsFloat reports whether the values are real numbers, plain or quantized.
func (d Data) IsFloat() bool { return d.Type.Class == codec.Float || d.Type.Class == codec.Quantized }

func (d Data) convert(to *codec.Type, elements int64) blob.Blob {
	from := d.Type
	if from == to {
		return d.Blob
	}
	granule := from.BlockLen * to.BlockBytes
	return blob.Computed(to.Size(elements), granule, func(dst []byte, first int64, in *blob.Loans) error {
		src, err := in.Get(d.Blob, first*int64(from.BlockBytes), len(dst)/granule*from.BlockBytes)
		if err == nil {
			codec.Convert(to, from, dst, src)
		}
		return err
	})
}

// LayoutBigEndian is the [Tensor.Layout] of numbers stored with their high byte first.
const LayoutBigEndian = "big-endian"

// SwapBytes turns big-endian values of a plain type into little-endian ones.
func SwapBytes(typ *codec.Type, stored blob.Blob) blob.Blob {
	if typ.Class == codec.Complex {
		return SwapFields(stored, typ.BlockBytes/2, typ.BlockBytes/2, 0)
	}
	return SwapFields(stored, typ.BlockBytes, typ.BlockBytes, 0)
}

// SwapFields reverses the fields of width bytes at the given offsets in each block.
func SwapFields(stored blob.Blob, blockBytes, width int, offsets ...int) blob.Blob {
	return blob.Computed(stored.Size(), blockBytes, func(dst []byte, first int64, _ *blob.Loans) error {
		err := blob.Fill(stored, dst, first*int64(blockBytes))
		for _, offset := range offsets {
			for at := offset; at < len(dst); at += blockBytes {
				slices.Reverse(dst[at : at+width])
			}
		}
		return err
	})
}
