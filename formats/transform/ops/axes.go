package ops

import (
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/strided"
	"modelfs/formats/tensor"
)

// entries returns t's values in an encoding that can be cut between the entries of an axis, and the
// number of bytes in each. Entries of whole blocks stay quantized, to be decoded only where they are read.
func entries(t *tensor.Tensor, axis int) (data tensor.Data, entryBytes int64, err error) {
	if axis < 0 || axis >= len(t.Shape) || t.Elements() == 0 {
		return data, 0, fmt.Errorf("tensor %q has no entries along axis %d", t.Name, axis)
	}
	entryLen, _ := tensor.CheckShape(t.Shape[axis+1:])
	data, err = t.Data()
	if err == nil && entryLen%int64(data.Type.BlockLen) != 0 {
		data, err = t.Values()
	}
	if err != nil {
		return data, 0, err
	}
	return data, data.Type.Size(entryLen), nil
}

// Slice keeps the entries of an axis from start up to, but not including, stop.
func Slice(t *tensor.Tensor, axis int, start, stop int64) (*tensor.Tensor, error) {
	data, entryBytes, err := entries(t, axis)
	if err != nil {
		return nil, err
	}
	length := t.Shape[axis]
	if start < 0 || start > stop || stop > length {
		return nil, fmt.Errorf("tensor %q has no entries %d:%d along an axis of %d", t.Name, start, stop, length)
	}
	repeats := data.Size() / (length * entryBytes)
	fromStart := blob.Slice(data.Blob, start*entryBytes, data.Size()-start*entryBytes)
	data.Blob = strided.Gather(fromStart, int(entryBytes), []int64{repeats, stop - start}, []int64{length, 1})
	shape := slices.Clone(t.Shape)
	shape[axis] = stop - start
	return derive(fmt.Sprintf("entries %d:%d of axis %d", start, stop, axis), shape, data, t), nil
}

// Unstack splits t along its first axis.
func Unstack(t *tensor.Tensor) ([]*tensor.Tensor, error) {
	data, entryBytes, err := entries(t, 0)
	if err != nil {
		return nil, err
	}
	parts := make([]*tensor.Tensor, t.Shape[0])
	for i := range t.Shape[0] {
		entry := tensor.Data{Type: data.Type, Blob: blob.Slice(data.Blob, i*entryBytes, entryBytes)}
		parts[i] = derive(fmt.Sprint("entry ", i), t.Shape[1:], entry, t)
	}
	return parts, nil
}

// Stack joins one or more tensors of one shape along a new first axis. If their values are of
// different types, the result is in F32.
func Stack(parts ...*tensor.Tensor) (*tensor.Tensor, error) {
	first := parts[0]
	var typ *codec.Type
	for _, t := range parts {
		data, err := t.Data()
		switch {
		case err != nil:
			return nil, err
		case !slices.Equal(t.Shape, first.Shape):
			return nil, fmt.Errorf("tensors %q and %q differ in shape", first.Name, t.Name)
		case t.Elements()%int64(data.Type.BlockLen) != 0, typ != nil && typ != data.Type:
			typ = codec.F32
		default:
			typ = data.Type
		}
	}
	values := make([]blob.Blob, len(parts))
	for i, t := range parts {
		data, err := t.Data()
		if data.Type != typ {
			data.Blob, err = t.As(typ)
		}
		if err != nil {
			return nil, err
		}
		values[i] = data.Blob
	}
	shape := append([]int64{int64(len(parts))}, first.Shape...)
	return derive("stacked", shape, tensor.Data{Type: typ, Blob: blob.Concat(values...)}, parts...), nil
}

// PermuteRows takes the entries of the first axis in groups of outer by inner, and transposes each
// group. In NumPy that is t.reshape(-1, outer, inner, *t.shape[1:]).swapaxes(1, 2).reshape(t.shape).
func PermuteRows(t *tensor.Tensor, outer, inner int64) (*tensor.Tensor, error) {
	data, rowBytes, err := entries(t, 0)
	if err != nil {
		return nil, err
	}
	rows, group := t.Shape[0], outer*inner
	if outer < 1 || inner < 1 || inner > rows/outer || rows%group != 0 {
		return nil, fmt.Errorf("the rows of tensor %q do not divide into groups of %d by %d", t.Name, outer, inner)
	}
	data.Blob = strided.Gather(data.Blob, int(rowBytes), []int64{rows / group, inner, outer}, []int64{group, 1, inner})
	return derive(fmt.Sprintf("rows permuted %dx%d", outer, inner), t.Shape, data, t), nil
}
