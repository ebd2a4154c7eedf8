package hf

import (
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/strided"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/grouped"
)

// transpose swaps the last two axes of t.
//
// A row of the result takes one value from a block in every row of the source. So the blocks are
// first regrouped, still encoded, into strips of a few columns, each of which is then decoded from
// start to end and transposed by itself. No block is decoded for the sake of another strip.
func transpose(t *tensor.Tensor) (*tensor.Tensor, error) {
	data, err := t.Data()
	if err != nil {
		return nil, err
	}
	rank := len(t.Shape)
	if rank < 2 || t.Elements() == 0 {
		return nil, fmt.Errorf("tensor %q is no matrix", t.Name)
	}
	cut := strips{rows: t.Shape[rank-2], columns: t.Shape[rank-1], width: t.Shape[rank-1]}
	cut.matrices = t.Elements() / (cut.rows * cut.columns)
	switch blockLen := int64(data.Type.BlockLen); {
	case isGrouped(t) && t.Members[0].Name == t.Name+"_blocks":
		data, err = cut.decodeMXFP4(t)
	case blockLen > 1:
		if cut.columns%blockLen == 0 {
			cut.narrow(blockLen)
			data.Blob = cut.regroup(data.Blob)
		}
		data, err = tensor.New(t.Name, data.Type, t.Shape, data.Blob).Values()
	}
	if err != nil {
		return nil, err
	}
	count := cut.matrices * cut.columns / cut.width
	data.Blob = strided.Gather(data.Blob, data.Type.BlockBytes, []int64{count, cut.width, cut.rows}, []int64{cut.rows * cut.width, 1, cut.width})
	return derive(t, "transposed", append(slices.Clone(t.Shape[:rank-2]), cut.columns, cut.rows), data), nil
}

// strips divides each of some matrices into strips of width columns.
type strips struct{ matrices, rows, columns, width int64 }

// narrow picks the fewest blocks that divide a row and make a strip larger than one read.
// [strided.Gather] keeps such a strip, once transposed, for the reads that follow.
func (s *strips) narrow(blockLen int64) {
	const mostBlocks = 256
	for width := blockLen; width <= min(s.columns, mostBlocks*blockLen); width += blockLen {
		if s.columns%width == 0 && codec.F32.Size(s.rows*width) > blob.MaxFill {
			s.width = width
			return
		}
	}
}

// regroup puts bytes that are stored row by row in the order of the strips.
func (s *strips) regroup(stored blob.Blob) blob.Blob {
	perRow := s.columns / s.width
	pieceBytes := stored.Size() / (s.matrices * s.rows * perRow)
	return strided.Gather(stored, int(pieceBytes), []int64{s.matrices, perRow, s.rows}, []int64{s.rows * perRow, 1, perRow})
}

// decodeMXFP4 returns gpt-oss's experts in the order of the strips. Their codes and scales are
// both stored a block at a time, so regrouped alike they make another such weight.
func (s *strips) decodeMXFP4(t *tensor.Tensor) (tensor.Data, error) {
	const blockLen = 32
	s.narrow(blockLen)
	members := make([]*tensor.Tensor, len(t.Members))
	for i, member := range t.Members {
		data, err := member.Data()
		if err != nil {
			return data, err
		}
		members[i] = tensor.New(member.Name, data.Type, member.Shape, s.regroup(data.Blob))
	}
	c, err := tensor.NewContainer(tensor.Container{Tensors: members})
	if err == nil {
		c, err = grouped.Group(c)
	}
	if err != nil {
		return tensor.Data{}, err
	}
	return c.Tensors[0].Values()
}
