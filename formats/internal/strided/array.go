package strided

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/byteorder"
	"modelfs/formats/tensor"
)

// maxCompressedBytes bounds a compressed array whose order is far from row-major. Such an array is
// inflated once for every band or two of the result, so the time grows with the square of its size.
const maxCompressedBytes = 512 << 20

// An Array is numbers as NumPy and PyTorch store them.
type Array struct {
	// Type is nil for elements that cannot be decoded.
	Type *codec.Type
	// Shape and Strides count blocks of Type.
	Shape, Strides []int64
	BigEndian      bool
	// Raw is the array's [Span].
	Raw blob.Blob
	// Compressed says that Raw is inflated as it is read.
	Compressed bool
}

// Layout returns the array's [tensor.Tensor.Layout], which is empty if Raw is its values.
// The text is part of the digest, so it is never reworded.
func (a Array) Layout() string {
	var rules []string
	if !isContiguous(a.Shape, a.Strides) {
		strides := slices.Clone(a.Strides)
		for i, length := range a.Shape {
			if length == 1 {
				strides[i] = 0 // it could be anything
			}
		}
		rules = append(rules, fmt.Sprint("strides ", strides))
	}
	if a.swapped() {
		rules = append(rules, tensor.LayoutBigEndian)
	}
	return strings.Join(rules, ", ")
}

func (a Array) swapped() bool { return a.BigEndian && (a.Type == nil || a.Type.BlockBytes > 1) }

var errTooSlow = fmt.Errorf("it is both transposed and compressed, and larger than the limit of %d MiB for that; "+
	"save it without compression", maxCompressedBytes>>20)

func (a Array) tooSlowToInflate() bool {
	return a.Compressed && a.Raw.Size() > maxCompressedBytes &&
		newView(a.Raw, int64(a.Type.BlockBytes), a.Shape, a.Strides).interleaved() > maxCompressedBytes
}

// Tensor returns an array that has a Type as a tensor.
func (a Array) Tensor(name string) *tensor.Tensor {
	shape := a.Shape
	if a.Type.BlockLen > 1 {
		shape = append(make([]int64, 0, 1), shape...)
		if len(shape) == 0 {
			shape = append(shape, 1)
		}
		shape[len(shape)-1] *= int64(a.Type.BlockLen)
	}
	t := tensor.New(name, a.Type, shape, a.Raw)
	t.Layout = a.Layout()
	if t.Layout == "" {
		return t
	}
	if a.tooSlowToInflate() {
		opaque := tensor.Opaque(name, t.DType, shape, a.Raw, errTooSlow)
		opaque.Layout = t.Layout
		return opaque
	}
	values := gatherFrom(a.Raw, a.Compressed, a.Type.BlockBytes, a.Shape, a.Strides)
	if a.swapped() {
		values = byteorder.Swap(a.Type, values)
	}
	return t.DecodeFrom(a.Type, values)
}
