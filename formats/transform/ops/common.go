package ops

import (
	"bytes"
	"cmp"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// Common has the values of two float tensors that should be copies of each other. Where they are not,
// reading it fails with the given error.
func Common(a, b *tensor.Tensor, differs error) (*tensor.Tensor, error) {
	if !slices.Equal(a.Shape, b.Shape) {
		return nil, differs
	}
	typ := codec.F32
	if a.DType == b.DType && (a.DType == codec.F16.Name || a.DType == codec.BF16.Name) {
		typ, _ = codec.ByName(a.DType)
	}
	left, leftErr := a.As(typ)
	right, rightErr := b.As(typ)
	if err := cmp.Or(leftErr, rightErr); err != nil {
		return nil, err
	}
	values := blob.Computed(left.Size(), typ.BlockBytes, func(dst []byte, first int64, in *blob.Loans) error {
		off := first * int64(typ.BlockBytes)
		other, err := in.Get(right, off, len(dst))
		if err == nil {
			err = blob.Fill(left, dst, off)
		}
		if err == nil && !bytes.Equal(dst, other) {
			err = differs
		}
		return err
	})
	return derive("common to both", a.Shape, tensor.Data{Type: typ, Blob: values}, a, b), nil
}
