package hf

import (
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/strided"
	"modelfs/formats/tensor"
)

// derive returns a tensor whose values come from t's by a rule. If they are just t's stored bytes
// rearranged, it is stored as those. Otherwise it keeps t's storage and adds the rule to its
// layout, so that it is never taken for t, or for another tensor with the same bytes.
func derive(t *tensor.Tensor, rule string, shape []int64, data tensor.Data) *tensor.Tensor {
	if t.RawIsComplete() && t.DType == data.Type.Name {
		return tensor.New(t.Name, data.Type, shape, data.Blob)
	}
	return ruled(t, rule, shape).DecodeFrom(data.Type, data.Blob)
}

func ruled(t *tensor.Tensor, rule string, shape []int64) *tensor.Tensor {
	derived := t.Renamed(t.Name)
	derived.Shape, derived.Layout, derived.Parts, derived.Members = shape, t.Layout+"; "+rule, nil, nil
	return derived
}

// rowsOf returns t's values in an encoding that can be cut between the entries of the first axis,
// and the bytes in each. Rows of whole blocks stay quantized, to be decoded only where they are read.
func rowsOf(t *tensor.Tensor) (data tensor.Data, rowBytes int64, err error) {
	if len(t.Shape) == 0 || t.Elements() == 0 {
		return data, 0, fmt.Errorf("tensor %q has no rows", t.Name)
	}
	rowLen := t.Elements() / t.Shape[0]
	if data, err = t.Data(); err == nil && rowLen%int64(data.Type.BlockLen) != 0 {
		data, err = t.Values()
	}
	if err != nil {
		return data, 0, err
	}
	return data, data.Type.Size(rowLen), nil
}

// swapRows takes the rows in groups of outer by inner, and transposes each group.
func swapRows(t *tensor.Tensor, outer, inner int64) (*tensor.Tensor, error) {
	data, rowBytes, err := rowsOf(t)
	if err != nil {
		return nil, err
	}
	group := outer * inner
	if group == 0 || t.Shape[0]%group != 0 {
		return nil, fmt.Errorf("the rows of tensor %q do not divide into heads of %d", t.Name, group)
	}
	data.Blob = strided.Gather(data.Blob, int(rowBytes), []int64{t.Shape[0] / group, inner, outer}, []int64{group, 1, inner})
	return derive(t, fmt.Sprintf("rows swapped %dx%d", outer, inner), t.Shape, data), nil
}

// firstRows returns t without the rows after the first count.
func firstRows(t *tensor.Tensor, count int64) (*tensor.Tensor, error) {
	data, rowBytes, err := rowsOf(t)
	if err != nil {
		return nil, err
	}
	data.Blob = blob.Slice(data.Blob, 0, count*rowBytes)
	return derive(t, fmt.Sprintf("first rows of %v", t.Shape), append([]int64{count}, t.Shape[1:]...), data), nil
}

// unstack splits t along its first axis.
func unstack(t *tensor.Tensor, name func(int64) string) ([]*tensor.Tensor, error) {
	data, each, err := rowsOf(t)
	if err != nil {
		return nil, err
	}
	parts := make([]*tensor.Tensor, t.Shape[0])
	for i := range t.Shape[0] {
		parts[i] = tensor.New(name(i), data.Type, t.Shape[1:], blob.Slice(data.Blob, i*each, each))
	}
	return parts, nil
}

// stack joins tensors of one shape along a new first axis.
func stack(name string, parts []*tensor.Tensor) (*tensor.Tensor, error) {
	first := parts[0]
	typ, _ := first.Data()
	uniform := true
	for _, t := range parts {
		data, err := t.Data()
		if err != nil {
			return nil, err
		}
		if !slices.Equal(t.Shape, first.Shape) {
			return nil, fmt.Errorf("tensors %q and %q differ in shape", first.Name, t.Name)
		}
		uniform = uniform && t.DType == first.DType && data.Type == typ.Type && t.Layout == first.Layout &&
			len(t.Extra) == len(first.Extra) && t.Elements()%int64(data.Type.BlockLen) == 0
	}
	var raw, values, extra []blob.Blob
	for _, t := range parts {
		data, _ := t.Data()
		if !uniform {
			var err error
			if data.Blob, err = t.As(codec.F32); err != nil {
				return nil, err
			}
		}
		raw, values, extra = append(raw, t.Raw), append(values, data.Blob), append(extra, t.Extra...)
	}
	shape := append([]int64{int64(len(parts))}, first.Shape...)
	if !uniform {
		return tensor.New(name, codec.F32, shape, blob.Concat(values...)), nil
	}
	joined := first.Renamed(name)
	joined.Raw, joined.Extra = blob.Concat(raw...), extra
	return derive(joined, "stacked", shape, tensor.Data{Type: typ.Type, Blob: blob.Concat(values...)}), nil
}

// halves splits each matrix of a stack into its upper and lower rows.
func halves(t *tensor.Tensor) (both [2]*tensor.Tensor, err error) {
	if len(t.Shape) != 3 || t.Shape[1]%2 != 0 {
		return both, fmt.Errorf("tensor %q is no stack of joined matrices", t.Name)
	}
	flat := *t
	flat.Shape = []int64{2 * t.Shape[0], t.Shape[1] / 2, t.Shape[2]}
	data, each, err := rowsOf(&flat)
	if err != nil {
		return both, err
	}
	shape := []int64{t.Shape[0], t.Shape[1] / 2, t.Shape[2]}
	for i := range int64(2) {
		half := strided.Gather(blob.Slice(data.Blob, i*each, data.Size()-i*each), int(each), shape[:1], []int64{2})
		both[i] = derive(t, fmt.Sprintf("half %d", i), shape, tensor.Data{Type: data.Type, Blob: half})
	}
	return both, nil
}

// subtractOne is exact for every sum that the converter can have made, in that adding 1 again, as
// Gemma's norms do, gives the same float32.
func subtractOne(t *tensor.Tensor) (*tensor.Tensor, error) { return add(t, -1, codec.F32) }

// addOne adds as the converter does: in float16 for that type, else in float32.
func addOne(t *tensor.Tensor) (*tensor.Tensor, error) {
	if t.DType == codec.F16.Name {
		return add(t, 1, codec.F16)
	}
	return add(t, 1, codec.F32)
}

func add(t *tensor.Tensor, term float32, to *codec.Type) (*tensor.Tensor, error) {
	values, err := t.As(codec.F32)
	if err != nil {
		return nil, err
	}
	size := codec.F32.BlockBytes
	sums, err := tensor.New(t.Name, codec.F32, t.Shape, blob.Computed(values.Size(), size, func(dst []byte, first int64, _ *blob.Loans) error {
		err := blob.Fill(values, dst, first*int64(size))
		floats := codec.Floats(dst)
		for i := range floats {
			floats[i] += term
		}
		return err
	})).As(to)
	if err != nil {
		return nil, err
	}
	return derive(t, fmt.Sprintf("plus %g", term), t.Shape, tensor.Data{Type: to, Blob: sums}), nil
}
