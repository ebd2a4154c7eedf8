package pytorch

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/pickle"
	"modelfs/formats/internal/strided"
	"modelfs/formats/tensor"
)

// maxRepeatedValues bounds how many more values a file's expanded tensors have than they store.
const maxRepeatedValues = 1 << 36

const (
	rebuildV1 = "torch._utils._rebuild_tensor"
	rebuildV2 = "torch._utils._rebuild_tensor_v2"
	rebuildV3 = "torch._utils._rebuild_tensor_v3"
)

// isTensor reports whether [contents.tensorOf] takes a value: a tensor, a bare storage, a NumPy
// array, or what the walk made of a subclass.
func isTensor(value any) bool {
	switch value := value.(type) {
	case *tensor.Tensor, *codes, *distributed:
		return true
	case *pickle.Reference:
		return tupleOf(value.ID).at(0) == "storage"
	}
	if function, _ := callOf(value); function == rebuildV1 || function == rebuildV2 || function == rebuildV3 {
		return true
	}
	_, isArray := numpyArrayOf(value)
	return isArray
}

// A view is a tensor as PyTorch has it. The offset and strides count elements of elem.
type view struct {
	storage        storageID
	elem           elemType
	offset         int64
	shape, strides []int64
	// The values are the conjugate, or the negation, of what is stored.
	conj, neg bool
}

func viewOf(value any) (v view, ok bool) {
	function, args := callOf(value)
	if function != "" {
		value = args.at(0)
	}
	reference, ok := value.(*pickle.Reference)
	if ok {
		v.storage, ok = parseStorageID(reference)
	}
	v.elem = v.storage.elem
	if function == "" {
		v.shape, v.strides = []int64{v.storage.count}, []int64{1}
		return v, ok
	}
	flags := args.at(6)
	if function == rebuildV3 {
		v.elem, flags = elemTypeOf(args.at(6)), args.at(7)
	}
	const knownFlags = 2
	pairs := pairsOf(flags)
	pairs = pairs[:min(len(pairs), 2*knownFlags)]
	v.conj, v.neg = lookup(pairs, "conj") == true, lookup(pairs, "neg") == true
	var hasShape, hasStrides bool
	v.offset = args.natural(1)
	v.shape, hasShape = dimensions(args.at(2))
	v.strides, hasStrides = dimensions(args.at(3))
	return v, ok && v.offset >= 0 && hasShape && hasStrides && len(v.shape) == len(v.strides)
}

func (c *contents) tensorOf(value any) (*tensor.Tensor, error) {
	switch value := value.(type) {
	case *tensor.Tensor:
		return value, nil
	case *distributed:
		return c.standIn(value)
	case *codes:
		t, err := c.tensorOf(value.stored)
		if err != nil {
			return nil, err
		}
		return value.opaque(t), nil
	}
	if t, met := c.arrays[value]; met {
		return t.Renamed(""), nil
	}
	if array, ok := numpyArrayOf(value); ok {
		t, err := array.tensor()
		c.arrays[value] = t
		c.arrayBytes += array.data.Size()
		return t, err
	}
	v, ok := viewOf(value)
	if !ok {
		return nil, errors.New("its storage, offset, size or stride is malformed or negative; the file is damaged")
	}
	s, err := c.locate(v.storage.key)
	if err != nil {
		return nil, err
	}
	return c.tensorIn(s, v)
}

func (c *contents) tensorIn(s *storage, v view) (*tensor.Tensor, error) {
	elements, err := tensor.CheckShape(v.shape)
	if err != nil {
		return nil, err
	}
	data, err := s.part(v.storage)
	if err != nil {
		return nil, err
	}
	array := strided.Array{
		Type: v.elem.typ, Shape: v.shape, Strides: v.strides,
		Raw: data, BigEndian: s.bigEndian, Compressed: s.compressed,
	}
	if v.elem.bytes == 0 { // so only the whole storage can be told
		return v.opaque(array, fmt.Sprint("offset ", v.offset)), nil
	}
	span, ok := strided.Span(v.shape, v.strides)
	if span == 0 {
		v.offset = 0
	}
	if held := data.Size() / v.elem.bytes; !ok || v.offset > held-span {
		return nil, fmt.Errorf("size %v with stride %v at offset %d reaches past the end of its storage of %d elements",
			v.shape, v.strides, v.offset, held)
	}
	c.repeated += max(elements-span, 0)
	if c.repeated > maxRepeatedValues {
		return nil, fmt.Errorf("size %v is expanded from %d stored values, "+
			"beyond the limit of 2^36 repeated values in a file", v.shape, span)
	}
	start, size := v.offset*v.elem.bytes, span*v.elem.bytes
	array.Raw = blob.Slice(data, start, size)
	if elements == span {
		s.used = append(s.used, stretch{start, start + size})
	}
	if array.Type == nil {
		return v.opaque(array), nil
	}
	return v.withSigns(array.Tensor("")), nil
}

func (v view) opaque(array strided.Array, rules ...string) *tensor.Tensor {
	why := fmt.Errorf("modelfs decodes no PyTorch type %.40s", v.elem.name)
	t := tensor.Opaque("", v.elem.name, v.shape, array.Raw, why)
	t.Layout = v.layout(append(rules, array.Layout())...)
	return t
}

// layout adds the view's flags to the rules of a [tensor.Tensor.Layout].
func (v view) layout(rules ...string) string {
	if v.conj {
		rules = append(rules, "conjugated")
	}
	if v.neg {
		rules = append(rules, "negated")
	}
	return strings.Trim(strings.Join(rules, ", "), ", ")
}

// withSigns applies the view's flags to t.
func (v view) withSigns(t *tensor.Tensor) *tensor.Tensor {
	v.conj = v.conj && v.elem.typ.Class == codec.Complex
	t.Layout = v.layout(t.Layout)
	data, err := t.Data()
	if err != nil || !v.conj && !v.neg {
		return t
	}
	change := signChange(data.Type, v.conj, v.neg)
	if change == nil {
		return t.WithoutValues(fmt.Errorf("it is marked as negated, which PyTorch does not define for %s", t.DType))
	}
	size := data.Type.BlockBytes
	return t.DecodeFrom(data.Type, blob.Changed(data.Blob, size, func(run []byte) {
		for number := range slices.Chunk(run, size) {
			change(number)
		}
	}))
}

// signChange returns what conjugates or negates one little-endian number in place, or nil.
func signChange(typ *codec.Type, conj, neg bool) func(number []byte) {
	const signBit = 0x80
	switch {
	case typ.Class == codec.Complex:
		return func(number []byte) {
			if neg {
				number[len(number)/2-1] ^= signBit
			}
			if neg != conj {
				number[len(number)-1] ^= signBit
			}
		}
	case typ.Class == codec.Float && typ.BlockBytes > 1:
		return func(number []byte) { number[len(number)-1] ^= signBit }
	case typ.Class == codec.Signed, typ == codec.U8:
		return func(number []byte) {
			carry := 1
			for i, b := range number {
				carry += int(^b)
				number[i], carry = byte(carry), carry>>8
			}
		}
	}
	return nil
}
