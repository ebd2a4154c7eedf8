package ops

import (
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/strided"
	"modelfs/formats/tensor"
)

// Reshape gives t's values another shape. One length may be -1, for whatever the others leave.
func Reshape(t *tensor.Tensor, shape ...int64) (*tensor.Tensor, error) {
	data, err := t.Data()
	if err != nil {
		return nil, err
	}
	lengths := slices.Clone(shape)
	if open := slices.Index(lengths, -1); open >= 0 {
		lengths[open] = 1
		others, _ := tensor.CheckShape(lengths)
		lengths[open] = t.Elements() / max(others, 1)
	}
	if elements, err := tensor.CheckShape(lengths); err != nil || elements != t.Elements() {
		return nil, fmt.Errorf("tensor %q has shape %v, which cannot become %v", t.Name, t.Shape, shape)
	}
	return derive("reshaped", lengths, data, t), nil
}

// SwapAxes swaps an axis with the next. For the last two, [Transpose] is faster.
func SwapAxes(t *tensor.Tensor, axis int) (*tensor.Tensor, error) {
	if axis < 0 {
		return nil, fmt.Errorf("tensor %q has no axis %d", t.Name, axis)
	}
	data, entryBytes, err := entries(t, axis+1)
	if err != nil {
		return nil, err
	}
	outer, inner := t.Shape[axis], t.Shape[axis+1]
	repeats := data.Size() / (outer * inner * entryBytes)
	lengths, strides := []int64{repeats, inner, outer}, []int64{outer * inner, 1, inner}
	data.Blob = strided.Gather(data.Blob, int(entryBytes), lengths, strides)
	shape := slices.Clone(t.Shape)
	shape[axis], shape[axis+1] = inner, outer
	return derive(fmt.Sprintf("axis %d swapped with the next", axis), shape, data, t), nil
}

// Concat joins two tensors along an axis. If their values are of different types, the result is in F32.
func Concat(axis int, first, second *tensor.Tensor) (*tensor.Tensor, error) {
	a, _, err := entries(first, axis)
	if err != nil {
		return nil, err
	}
	b, _, err := entries(second, axis)
	if err != nil {
		return nil, err
	}
	shape := slices.Clone(first.Shape)
	shape[axis] = second.Shape[axis]
	if !slices.Equal(shape, second.Shape) {
		return nil, fmt.Errorf("tensors %q and %q have shapes %v and %v, which do not join along axis %d",
			first.Name, second.Name, first.Shape, second.Shape, axis)
	}
	shape[axis] += first.Shape[axis]
	if a.Type != b.Type {
		a, err = inF32(first)
		if err != nil {
			return nil, err
		}
		b, err = inF32(second)
		if err != nil {
			return nil, err
		}
	}
	turns, _ := tensor.CheckShape(shape[:axis])
	joined := tensor.Data{Type: a.Type, Blob: alternate(a.Blob, b.Blob, turns)}
	return derive(fmt.Sprint("joined along axis ", axis), shape, joined, first, second), nil
}

func inF32(t *tensor.Tensor) (tensor.Data, error) {
	values, err := t.As(codec.F32)
	return tensor.Data{Type: codec.F32, Blob: values}, err
}

// alternate cuts a and b into that many pieces each, and takes a piece of each in turn.
func alternate(a, b blob.Blob, turns int64) blob.Blob {
	if turns == 1 {
		return blob.Concat(a, b)
	}
	ofA, ofB := a.Size()/turns, b.Size()/turns
	// before counts the bytes of a that precede a byte of the result.
	before := func(off int64) int64 { return off/(ofA+ofB)*ofA + min(off%(ofA+ofB), ofA) }
	return blob.Computed(a.Size()+b.Size(), 1, func(dst []byte, off int64, in *blob.Loans) error {
		start, end := before(off), before(off+int64(len(dst)))
		fromA, err := in.Get(a, start, int(end-start))
		if err != nil {
			return err
		}
		fromB, err := in.Get(b, off-start, len(dst)-len(fromA))
		if err != nil {
			return err
		}
		for within := off % (ofA + ofB); len(dst) > 0; within = 0 {
			n := copy(dst, fromA[:min(max(ofA-within, 0), int64(len(fromA)))])
			m := copy(dst[n:], fromB[:min(ofA+ofB-max(within, ofA), int64(len(fromB)))])
			dst, fromA, fromB = dst[n+m:], fromA[n:], fromB[m:]
		}
		return nil
	})
}
