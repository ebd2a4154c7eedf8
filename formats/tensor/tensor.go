// Package tensor is the model that every format is read into and written from: a [Container] of
// named tensors and metadata.
//
// A container is validated when it is made and immutable after, so it is safe to share. Whatever
// transforms one, such as an edit or a renaming, copies the structs and shares the blobs.
package tensor

import (
	"cmp"
	"fmt"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/meta"
)

// A Tensor is a named array, known at three levels: its stored bytes (Raw), a self-contained
// encoding of its values ([Tensor.Data]), and the values themselves ([Tensor.Values], [Tensor.As]).
// Make one with [New] or [Opaque].
type Tensor struct {
	Name string
	// DType names the stored type, such as "Q4_K" or "FIVE_VALUE". It is empty for an unknown one.
	DType string
	// Shape is in NumPy order. A scalar has no dimensions.
	Shape []int64

	// Raw is the bytes as stored.
	Raw blob.Blob
	// Layout and Extra are all that determines the values besides DType, Shape and Raw.
	// Layout spells out rules and small numbers: "big-endian", strides, a scheme and its group
	// size. Extra is the other stored data, such as scales or a codebook, in a fixed order.
	// Neither depends on names or file offsets: tensors that agree in all five have equal values.
	Layout string
	Extra  []blob.Blob

	// Parts holds the components of a composite encoding. It is nil for other tensors.
	// Where PartsOf is set, that makes them on demand instead; [Tensor.Components] knows both.
	Parts   *Container
	PartsOf func(*Tensor) *Container
	// Members are the stored tensors that a grouped weight stands for, under their own names.
	// The first is the main one, whose bytes are Raw.
	Members []*Tensor
	// MemberOf is the weight whose codes or scales this tensor holds, where that weight is shown as
	// its members. Such a tensor's values are not a weight's, whatever its name.
	MemberOf *Tensor
	// Replaces is set when the user has put this tensor in the place of one of another type, and is
	// that one's DType. A writer may then have to adapt it to what a runtime expects there.
	Replaces string
	// Attrs are further fields of the tensor's line in metadata.json, which its format's writer needs.
	Attrs meta.Map

	// data has no Type if the values are unknown. Models have a million tensors, so every word here counts.
	data Data
}

// unknown takes the place of the values that a tensor does not have.
type unknown struct {
	blob.Zeros
	why error
}

// An undecodableError is worded only when it is shown, since callers try a million tensors in turn.
type undecodableError struct {
	name string
	why  error
}

func (e *undecodableError) Error() string {
	return fmt.Sprintf("tensor %q cannot be decoded: %v", e.name, e.why)
}

func (e *undecodableError) Unwrap() error { return e.why }

func unknownData(why error) Data { return Data{Blob: unknown{why: why}} }

// New returns a tensor that is stored plainly: raw is its values in typ, row-major and little-endian.
// For any other storage, set the fields that differ and call [Tensor.DecodeFrom].
func New(name string, typ *codec.Type, shape []int64, raw blob.Blob) *Tensor {
	return &Tensor{Name: name, DType: typ.Name, Shape: shape, Raw: raw, data: Data{typ, raw}}
}

// Opaque returns a tensor whose values are unknown, for the reason given.
func Opaque(name, dtype string, shape []int64, raw blob.Blob, why error) *Tensor {
	return &Tensor{Name: name, DType: dtype, Shape: shape, Raw: raw, data: unknownData(why)}
}

// WithoutValues returns a copy of t that is stored as t is, but whose values are unknown for the reason given.
func (t *Tensor) WithoutValues(why error) *Tensor {
	opaque := *t
	opaque.data = unknownData(why)
	return &opaque
}

// DecodeFrom says where the values of a tensor under construction come from, and returns t.
func (t *Tensor) DecodeFrom(typ *codec.Type, values blob.Blob) *Tensor {
	t.data = Data{typ, values}
	return t
}

// Renamed returns a copy of t under another name.
func (t *Tensor) Renamed(name string) *Tensor {
	renamed := *t
	renamed.Name = name
	return &renamed
}

// InPlaceOf returns a copy of t that takes the place of a tensor of that DType, which may be unknown.
func (t *Tensor) InPlaceOf(dtype string) *Tensor {
	placed := *t
	placed.Replaces = ""
	if dtype != t.DType {
		placed.Replaces = cmp.Or(dtype, "unknown")
	}
	return &placed
}

// Components returns the parts of a composite encoding or a grouped weight, and otherwise nil.
func (t *Tensor) Components() *Container {
	if t.PartsOf != nil {
		return t.PartsOf(t)
	}
	return t.Parts
}

// Elements returns the number of values.
func (t *Tensor) Elements() int64 {
	n := int64(1)
	for _, dim := range t.Shape {
		n *= dim
	}
	return n
}

// RawIsComplete reports whether DType, Shape and Raw alone determine the values.
// If not, nothing may compare, hash or copy the tensor by Raw alone.
func (t *Tensor) RawIsComplete() bool { return t.Layout == "" && len(t.Extra) == 0 }

// Data returns the values in the most compact encoding that needs nothing else. For most tensors
// that is Raw. It fails, saying why, for a tensor that cannot be decoded.
func (t *Tensor) Data() (Data, error) {
	if absent, ok := t.data.Blob.(unknown); ok {
		return Data{}, &undecodableError{t.Name, absent.why}
	}
	return t.data, nil
}

// Values returns the values in a type that loses none of them: F32 for quantized types and floats
// of up to 32 bits, else their own.
func (t *Tensor) Values() (Data, error) {
	data, err := t.Data()
	if err != nil {
		return Data{}, err
	}
	if !data.IsFloat() || data.Type == codec.F64 {
		return data, nil
	}
	values, err := t.As(codec.F32)
	return Data{codec.F32, values}, err
}

// As returns the values as F32, F16 or BF16. Narrowing rounds the f32 value to nearest-even.
func (t *Tensor) As(to *codec.Type) (blob.Blob, error) {
	if to != codec.F32 && to != codec.F16 && to != codec.BF16 {
		return nil, fmt.Errorf("tensor %q can be converted to F32, F16 or BF16, but not to %s", t.Name, to.Name)
	}
	data, err := t.Data()
	if err != nil {
		return nil, err
	}
	if data.Type.Class == codec.Complex {
		return nil, fmt.Errorf("tensor %q is complex, so it has no %s form", t.Name, to.Name)
	}
	return data.convert(to, t.Elements()), nil
}
