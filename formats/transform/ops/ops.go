// Package ops makes tensors out of tensors: slices, stacks, transposes, permutations and sums.
// An operation reads nothing. Its result computes the values that are asked for, and has the name
// of its first input.
//
// diff and hash take tensors that agree in DType, Shape, Raw, Layout and Extra to have equal values.
// So no operation sets those fields: it hands its rule and all its inputs to [derive].
package ops

import (
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// derive returns the tensor whose values a rule makes of some inputs. The rule spells out the
// operation and every parameter of it.
func derive(rule string, shape []int64, values tensor.Data, inputs ...*tensor.Tensor) *tensor.Tensor {
	first := inputs[0]
	isMixed := slices.ContainsFunc(inputs, func(t *tensor.Tensor) bool { return t.DType != first.DType })
	isEncoded := slices.ContainsFunc(inputs, func(t *tensor.Tensor) bool {
		return !t.RawIsComplete() || t.DType != values.Type.Name
	})
	if isEncoded && !isMixed {
		return storedAsInputs(rule, shape, inputs).DecodeFrom(values.Type, values.Blob)
	}
	// The values are the inputs' type already, or the inputs have no one type to keep.
	return tensor.New(first.Name, values.Type, shape, values.Blob)
}

// storedAsInputs returns a tensor that keeps the stored type and bytes of its inputs. Its layout
// has the rule, and all else that determines each input.
func storedAsInputs(rule string, shape []int64, inputs []*tensor.Tensor) *tensor.Tensor {
	var raw, extra []blob.Blob
	layout := []byte(rule)
	for _, t := range inputs {
		raw = append(raw, t.Raw)
		extra = append(extra, t.Extra...)
		layout = fmt.Appendf(layout, " (%v, %d bytes, %d extra, %q)", t.Shape, t.Raw.Size(), len(t.Extra), t.Layout)
	}
	result := *inputs[0]
	result.Shape = shape
	result.Raw, result.Layout, result.Extra = blob.Concat(raw...), string(layout), extra
	result.Parts, result.PartsOf, result.Members, result.MemberOf = nil, nil, nil, nil
	return &result
}

// Unknown stands for the result of an operation on a tensor that cannot be decoded. It cannot be
// decoded either, and is never taken for t.
func Unknown(t *tensor.Tensor, rule string, shape []int64) *tensor.Tensor {
	return storedAsInputs(rule, shape, []*tensor.Tensor{t})
}

// Add adds a number to every value in float32, and rounds the sums to F32, F16 or BF16.
func Add(t *tensor.Tensor, term float32, to *codec.Type) (*tensor.Tensor, error) {
	values, err := t.As(codec.F32)
	if err != nil {
		return nil, err
	}
	sums := blob.Changed(values, codec.F32.BlockBytes, func(run []byte) {
		floats := codec.Floats(run)
		for i := range floats {
			floats[i] += term
		}
	})
	rounded, err := tensor.New(t.Name, codec.F32, t.Shape, sums).As(to)
	if err != nil {
		return nil, err
	}
	return derive(fmt.Sprintf("plus %g in %s", term, to.Name), t.Shape, tensor.Data{Type: to, Blob: rounded}, t), nil
}
