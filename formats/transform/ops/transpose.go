package ops

import (
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/strided"
	"modelfs/formats/tensor"
)

// Transpose swaps the last two axes of t.
func Transpose(t *tensor.Tensor) (*tensor.Tensor, error) {
	data, err := t.Data()
	if err != nil {
		return nil, err
	}
	return TransposeBlocks(t, data.Type.BlockLen, func(reorder func(blob.Blob) blob.Blob) (tensor.Data, error) {
		if data.Type.BlockLen == 1 {
			return data, nil
		}
		return tensor.New(t.Name, data.Type, t.Shape, reorder(data.Blob)).Values()
	})
}

// A BlockDecoder returns a tensor's values in a plain type. It first passes whatever is stored for
// each block, such as codes and scales, through reorder.
type BlockDecoder func(reorder func(blob.Blob) blob.Blob) (tensor.Data, error)

// TransposeBlocks is [Transpose] for a caller who knows that t is stored in blocks of blockLen values.
//
// A row of the result takes one value from a block in every row of the source. So the blocks are
// first reordered, still encoded, into strips of a few columns, each of which is then decoded from
// start to end and transposed by itself. No block is decoded for the sake of another strip.
func TransposeBlocks(t *tensor.Tensor, blockLen int, decode BlockDecoder) (*tensor.Tensor, error) {
	rank := len(t.Shape)
	if rank < 2 || t.Elements() == 0 {
		return nil, fmt.Errorf("tensor %q is no matrix", t.Name)
	}
	rows, columns := t.Shape[rank-2], t.Shape[rank-1]
	matrices := t.Elements() / (rows * columns)
	width := stripWidth(rows, columns, int64(blockLen))
	strips := columns / width
	data, err := decode(func(stored blob.Blob) blob.Blob {
		if strips == 1 {
			return stored
		}
		pieceBytes := stored.Size() / (matrices * rows * strips)
		lengths, strides := []int64{matrices, strips, rows}, []int64{rows * strips, 1, strips}
		return strided.Gather(stored, int(pieceBytes), lengths, strides)
	})
	if err != nil {
		return nil, err
	}
	lengths, strides := []int64{matrices * strips, width, rows}, []int64{rows * width, 1, width}
	data.Blob = strided.Gather(data.Blob, data.Type.BlockBytes, lengths, strides)
	return derive("transposed", append(slices.Clone(t.Shape[:rank-2]), columns, rows), data, t), nil
}

// stripWidth returns the fewest columns, in whole blocks, that divide a row evenly and make a strip
// larger than one read. Only a strip that large is cached by [strided.Gather] for the next reads.
func stripWidth(rows, columns, blockLen int64) int64 {
	const mostBlocks = 256
	for width := blockLen; blockLen > 1 && width <= min(columns, mostBlocks*blockLen); width += blockLen {
		if columns%width == 0 && codec.F32.Size(rows*width) > blob.MaxFill {
			return width
		}
	}
	return columns
}
