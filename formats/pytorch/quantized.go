package pytorch

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/strided"
	"modelfs/formats/meta"
	"modelfs/formats/numpy"
	"modelfs/formats/tensor"
)

// A quantized tensor is pickled as a call, which [Parse] shows as it does any other: the storage is
// NAME.__args__.0, and the offset, shape, strides and quantizer's settings follow it.

const (
	rebuildQuantized = "torch._utils._rebuild_qtensor"
	codesStep        = "__args__.0"
)

// Group joins each tensor of qint8, quint8 or qint32 with its scales. A call of any other form
// stays as it was parsed, under names that no weight has.
func Group(c *tensor.Container) (*tensor.Container, error) {
	var weights []*tensor.Tensor
	for _, t := range c.Tensors {
		prefix, ok := strings.CutSuffix(t.Name, codesStep)
		if !ok || c.Metadata.Text(prefix+"__class__") != rebuildQuantized {
			continue
		}
		if weight := (quantizedCall{c, prefix}).weight(t); weight != nil {
			weights = append(weights, weight)
		}
	}
	return c.Grouped(weights)
}

// A quantizedCall finds the arguments of one.
type quantizedCall struct {
	*tensor.Container
	// prefix is the weight's name and a dot, or empty at the top.
	prefix string
}

func (q quantizedCall) key(steps string) string { return q.prefix + "__args__." + steps }

func (q quantizedCall) value(steps string) meta.Value { return q.Metadata.Get(q.key(steps)) }

// naturals returns a shape or strides.
func (q quantizedCall) naturals(steps string) (numbers []int64, ok bool) {
	list, ok := q.value(steps).List()
	if !ok || list.Len() > tensor.MaxRank {
		return nil, false
	}
	for element, err := range list.All() {
		number, isInteger := element.Int()
		if err != nil || !isInteger || number < 0 {
			return nil, false
		}
		numbers = append(numbers, number)
	}
	return numbers, true
}

// codes returns the integers in the weight's shape, and the words for where they lie in the storage.
func (q quantizedCall) codes(storage *tensor.Tensor) (codes *tensor.Tensor, layout string) {
	data, err := storage.Data()
	offset, hasOffset := q.value("1").Int()
	shape, hasShape := q.naturals("2")
	strides, hasStrides := q.naturals("3")
	elements, shapeErr := tensor.CheckShape(shape)
	if err != nil || shapeErr != nil || !hasOffset || !hasShape || !hasStrides || len(shape) != len(strides) ||
		!slices.Contains([]*codec.Type{codec.I8, codec.U8, codec.I32}, data.Type) {
		return nil, ""
	}
	span, ok := strided.Span(shape, strides)
	// The packed types quint4x2 and quint2x4 are stored as U8 too, with fewer bytes than values.
	mayBePacked := data.Type == codec.U8 && span != storage.Elements()
	if !ok || offset < 0 || offset > storage.Elements()-span || elements > span || mayBePacked {
		return nil, ""
	}
	raw := blob.Slice(data.Blob, data.Type.Size(offset), data.Type.Size(span))
	array := strided.Array{Type: data.Type, Shape: shape, Strides: strides, Raw: raw}
	return array.Tensor(""), fmt.Sprintf("offset %d, %q", offset, array.Layout())
}

// weight returns nil for a call that is not understood.
func (q quantizedCall) weight(storage *tensor.Tensor) *tensor.Tensor {
	name := strings.TrimSuffix(q.prefix, ".")
	if q.prefix == "" {
		name = numpy.LoneName
	}
	codes, layout := q.codes(storage)
	if _, isTaken := q.Tensor(name); isTaken || codes == nil {
		return nil
	}
	members := []*tensor.Tensor{storage}
	var values blob.Blob
	scheme, _ := q.value("4.0").Text()
	switch scheme {
	case "torch.per_tensor_affine":
		scale, hasScale := q.value("4.1").Float()
		zero, hasZero := q.value("4.2").Int()
		if !hasScale || !hasZero {
			return nil
		}
		layout += fmt.Sprintf(", scale %x, zero point %d", scale, zero)
		values = perTensor(codes, float32(scale), zero)
	case "torch.per_channel_affine", "torch.per_channel_affine_float_qparams":
		scales, _ := q.Tensor(q.key("4.1"))
		zeros, _ := q.Tensor(q.key("4.2"))
		axis, hasAxis := q.value("4.3").Int()
		if !hasAxis || axis < 0 || axis >= int64(len(codes.Shape)) || scales == nil || zeros == nil {
			return nil
		}
		layout += fmt.Sprintf(", axis %d", axis)
		members = append(members, scales, zeros)
		values = perChannel(codes, int(axis), scales, zeros)
	}
	if values == nil {
		return nil
	}
	weight := tensor.New(name, codec.F32, codes.Shape, values)
	weight.DType = map[string]string{"I8": "QINT8", "U8": "QUINT8", "I32": "QINT32"}[codes.DType]
	weight.Raw, weight.Members, weight.PartsOf = storage.Raw, members, quantizedParts
	for _, member := range members {
		layout += fmt.Sprintf(", (%s %q)", member.DType, member.Layout)
	}
	weight.Layout = layout
	for _, member := range members[1:] {
		weight.Extra = append(weight.Extra, member.Raw)
	}
	return weight
}

func quantizedParts(weight *tensor.Tensor) *tensor.Container {
	parts := tensor.Container{Format: Name}
	for i, member := range weight.Members {
		parts.Tensors = append(parts.Tensors, member.Renamed([]string{"codes", "scales", "zero_points"}[i]))
	}
	checked, _ := tensor.NewContainer(parts) // the members have passed the same checks
	return checked
}
