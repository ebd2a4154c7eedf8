package onnx

import (
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// A Quantization is how a graph turns a tensor of codes into values: (code - zero point) * scale.
type Quantization struct {
	// Scale and ZeroPoint name tensors. There may be no zero point.
	Scale, ZeroPoint string
	// Axis is the one along which the scales change: after each BlockSize values, or at each if that is 0.
	Axis, BlockSize int64
	// Bits is 0 unless the codes are those of MatMulNBits, for a matrix of Inputs by Outputs.
	Bits, Inputs, Outputs int64
	// Unsupported, if set, names what else the values depend on.
	Unsupported string
}

// The codes keep it in their attributes, so that a copy of a mount has it too. The names are a stored format.
func (q *Quantization) attributes() ([]attr[string], []attr[int64]) {
	return []attr[string]{{"scale", &q.Scale}, {"zero_point", &q.ZeroPoint}, {"unsupported", &q.Unsupported}},
		[]attr[int64]{
			{"axis", &q.Axis}, {"block_size", &q.BlockSize},
			{"bits", &q.Bits}, {"inputs", &q.Inputs}, {"outputs", &q.Outputs},
		}
}

type attr[T any] struct {
	name  string
	value *T
}

// QuantizationOf reports whether t holds codes, and returns what to make of them.
func QuantizationOf(t *tensor.Tensor) (q Quantization, ok bool) {
	if t.Attrs.Len() == 0 {
		return q, false
	}
	texts, numbers := q.attributes()
	for _, a := range texts {
		*a.value = t.Attrs.Text(a.name)
	}
	for _, a := range numbers {
		*a.value, _ = t.Attrs.Get(a.name).Int()
	}
	return q, q != Quantization{}
}

// mark records q in codes. If two operators read them differently, they have no one set of values.
func (q Quantization) mark(codes *tensor.Tensor) {
	if earlier, ok := QuantizationOf(codes); ok && earlier != q {
		q = Quantization{Unsupported: "a tensor that its operators scale differently"}
	}
	codes.Attrs = meta.Map{}
	texts, numbers := q.attributes()
	for _, a := range texts {
		if *a.value != "" {
			codes.Attrs.Set(a.name, meta.Of(*a.value))
		}
	}
	for _, a := range numbers {
		if *a.value != 0 {
			codes.Attrs.Set(a.name, meta.Of(*a.value))
		}
	}
}
