package hf

import (
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/strided"
	"modelfs/formats/tensor"
)

// transpose swaps the last two axes of t.
//
// A row of the result takes one value from a block in every row of the source, so a read that
// decoded for itself would throw most of its work away. Such a source is decoded into the cache
// instead, a strip of whole blocks at a time, and the reads that follow transpose from there.
func transpose(t *tensor.Tensor) (*tensor.Tensor, error) {
	data, err := t.Data()
	if err != nil {
		return nil, err
	}
	rank := len(t.Shape)
	if rank < 2 || t.Elements() == 0 {
		return nil, fmt.Errorf("tensor %q is no matrix", t.Name)
	}
	rows, columns := t.Shape[rank-2], t.Shape[rank-1]
	matrices := t.Elements() / (rows * columns)
	shape := append(slices.Clone(t.Shape[:rank-2]), columns, rows)

	grouped, blockLen := len(t.Members) > 0, int64(data.Type.BlockLen)
	if blockLen == 1 && !grouped {
		data.Blob = strided.Gather(data.Blob, data.Type.BlockBytes, []int64{matrices, columns, rows}, []int64{rows * columns, 1, columns})
		return derive(t, "transposed", shape, data), nil
	}
	stripWidth := columns // a grouped weight is decoded along its rows only
	if !grouped && columns%blockLen == 0 {
		stripWidth = blockLen
		perRow := columns / blockLen
		data.Blob = strided.Gather(data.Blob, data.Type.BlockBytes, []int64{matrices, perRow, rows}, []int64{rows * perRow, 1, perRow})
	}
	strips, err := tensor.New(t.Name, data.Type, t.Shape, data.Blob).As(codec.F32)
	if err != nil {
		return nil, err
	}
	stripBytes := codec.F32.Size(rows * stripWidth)
	if stripBytes > maxPieceBytes {
		return nil, fmt.Errorf("tensor %q is too large to transpose: %d MiB would be decoded at once, and the limit is %d",
			t.Name, stripBytes>>20, maxPieceBytes>>20)
	}
	values := &piecewise{src: strips, pieceBytes: stripBytes, arrange: func(strip blob.Bytes) blob.Blob {
		return strided.Gather(strip, codec.F32.BlockBytes, []int64{stripWidth, rows}, []int64{1, stripWidth})
	}}
	return derive(t, "transposed", shape, tensor.Data{Type: codec.F32, Blob: values}), nil
}
