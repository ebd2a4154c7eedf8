package pytorch

import (
	"errors"
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/archive"
	"modelfs/formats/internal/jsonheader"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// This file reads the piece of a tensor that one record of a distributed checkpoint holds.

// piece opens a record, and returns its values if it is the piece that the index promises.
func (r record) piece(name string, typ *codec.Type, offsets, sizes []int64) (blob.Blob, error) {
	const enoughToTell = 64
	head, err := blob.ReadUpTo(r.file, r.offset, enoughToTell)
	if err != nil {
		return nil, err
	}
	var t *tensor.Tensor
	if isZip, _, _ := archive.Sniff(head); !isZip && jsonheader.Starts(head) {
		t, err = r.safetensorsPiece(name, offsets)
	} else {
		t, err = r.loneTensor()
	}
	if err != nil {
		return nil, err
	}
	data, err := t.Data()
	if err != nil {
		return nil, err
	}
	return data.Blob, checkPiece(t, typ, sizes)
}

func checkPiece(t *tensor.Tensor, typ *codec.Type, sizes []int64) error {
	if typ.BlockLen == 1 && t.DType == typ.Name && slices.Equal(t.Shape, sizes) {
		return nil
	}
	if want := wholeTensor("", typ, sizes, t.Raw); t.DType != want.DType || !slices.Equal(t.Shape, want.Shape) {
		return fmt.Errorf("its piece is %s %v, but is described as %s %v", t.DType, t.Shape, want.DType, want.Shape)
	}
	return nil
}

func (r record) loneTensor() (*tensor.Tensor, error) {
	c, err := options{file: r.file.name}.read(r.contents())
	if err != nil {
		return nil, err
	}
	if len(c.Tensors) != 1 {
		return nil, errors.New("its piece is not where the index says; the files are of different saves")
	}
	return c.Tensors[0], nil
}

func (r record) safetensorsPiece(name string, offsets []int64) (*tensor.Tensor, error) {
	file, err := r.file.pieces.Get(func() (*pieceFile, error) {
		return readPieceFile(source.Input{Blob: blob.Slice(r.file.Blob, r.offset, r.file.Size()-r.offset)})
	})
	if err != nil {
		return nil, err
	}
	t, ok := file.Tensor(name)
	if !ok || !slices.Equal(file.offsetsOf(t), offsets) {
		return nil, fmt.Errorf("the file lacks its piece at %v", offsets)
	}
	return t, nil
}
