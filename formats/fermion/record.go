package fermion

import (
	"fmt"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// The values of [tensor.Tensor.DType] that are this format's own.
const (
	FiveValue = "FIVE_VALUE"
	Int6Row   = "INT6_ROW"
	Int8Row   = "INT8_ROW"
)

// tileLen is how many values go through a decoder's stages together, in the first-level cache.
const tileLen = 4096

// FromRaw returns the tensor whose stored record is raw, with its values and its parts.
// It reports false for a dtype that is not one of this format's own. An error names the tensor.
func FromRaw(name, dtype string, shape []int64, raw blob.Blob) (t *tensor.Tensor, ok bool, err error) {
	if dtype != FiveValue && dtype != Int6Row && dtype != Int8Row {
		return nil, false, nil
	}
	t = &tensor.Tensor{Name: name, DType: dtype, Shape: shape, Raw: raw}
	if err := decode(t); err != nil {
		return nil, true, fmt.Errorf("tensor %.100q: %w", name, err)
	}
	return t, true, nil
}

// decode gives t its values and its parts.
func decode(t *tensor.Tensor) error {
	elements, err := tensor.CheckShape(t.Shape)
	if err != nil {
		return err
	}
	newDecoder := newIntRows
	if t.DType == FiveValue {
		newDecoder = newFiveValue
	}
	fill, parts, err := newDecoder(t)
	if err != nil {
		return err
	}
	t.DecodeFrom(codec.F32, blob.Computed(codec.F32.Size(elements), codec.F32.BlockBytes, fill))
	t.Parts, err = tensor.NewContainer(tensor.Container{Format: Name, Version: 1, Tensors: parts})
	return err
}

// widenRows returns the entries of a per-row F16 vector that so many values from first need.
func widenRows(in *blob.Loans, perRow blob.Blob, columns, first int64, values int) ([]float32, error) {
	firstRow := first / columns
	rows := int((first+int64(values)-1)/columns - firstRow + 1)
	halves, err := in.Get(perRow, 2*firstRow, 2*rows)
	if err != nil {
		return nil, err
	}
	widened := codec.Floats(in.Scratch(4 * rows))
	codec.F16.Decode(widened, halves)
	return widened, nil
}
