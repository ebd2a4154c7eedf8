// Package meta holds a container's metadata: typed values under keys, in the file's own order.
//
// A value keeps its exact stored type and bits, so that a writer can reproduce the file.
// Long arrays stay in the source and are decoded a page at a time.
package meta

import (
	"math"
	"slices"
)

// Kind is the type of a value.
type Kind uint8

// The kinds. JSON is whatever the others cannot hold: null, an object, a huge integer. As the
// element kind of an array, it means that the elements differ in kind.
const (
	JSON Kind = iota
	U8
	U16
	U32
	U64
	I8
	I16
	I32
	I64
	F32
	F64
	Bool
	String
	Array
)

var kindNames = [...]string{
	"json", "u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64", "f32", "f64", "bool", "string", "array",
}

func (k Kind) String() string { return kindNames[k] }

// KindByName is the inverse of [Kind.String].
func KindByName(name string) (Kind, bool) {
	i := slices.Index(kindNames[:], name)
	return Kind(i), i >= 0
}

// Size returns the bytes in a number or bool of this kind, and 0 for the other kinds.
func (k Kind) Size() int {
	return [len(kindNames)]int{U8: 1, U16: 2, U32: 4, U64: 8, I8: 1, I16: 2, I32: 4, I64: 8, F32: 4, F64: 8, Bool: 1}[k]
}

// IsUnsigned reports whether k is an unsigned integer.
func (k Kind) IsUnsigned() bool { return U8 <= k && k <= U64 }

// IsSigned reports whether k is a signed integer.
func (k Kind) IsSigned() bool { return I8 <= k && k <= I64 }

// A Value is one immutable metadata value. The zero Value is JSON's null.
type Value struct {
	kind Kind
	bits uint64
	text string
	list *List
}

// FromBits returns the number or bool of a kind that is stored as these bits.
func FromBits(kind Kind, bits uint64) Value {
	return Value{kind: kind, bits: bits & (math.MaxUint64 >> (64 - 8*kind.Size()))}
}

// Scalar lists the Go types that [Of] takes. An int becomes an I64.
type Scalar interface {
	uint8 | uint16 | uint32 | uint64 | int8 | int16 | int32 | int64 | int | float32 | float64 | bool | string
}

// Of returns the value of the kind that matches x's type. A string may hold any bytes.
func Of[T Scalar](x T) Value {
	switch x := any(x).(type) {
	case uint8:
		return FromBits(U8, uint64(x))
	case uint16:
		return FromBits(U16, uint64(x))
	case uint32:
		return FromBits(U32, uint64(x))
	case uint64:
		return FromBits(U64, x)
	case int8:
		return FromBits(I8, uint64(x))
	case int16:
		return FromBits(I16, uint64(x))
	case int32:
		return FromBits(I32, uint64(x))
	case int64:
		return FromBits(I64, uint64(x))
	case int:
		return FromBits(I64, uint64(x))
	case float32:
		return FromBits(F32, uint64(math.Float32bits(x)))
	case float64:
		return FromBits(F64, math.Float64bits(x))
	case string:
		return Value{kind: String, text: x}
	case bool:
		if x {
			return FromBits(Bool, 1)
		}
	}
	return FromBits(Bool, 0)
}

// Kind returns the value's type.
func (v Value) Kind() Kind { return v.kind }

// Bits returns a number or bool as it is stored, in the low [Kind.Size] bytes.
func (v Value) Bits() uint64 { return v.bits }

// Int returns an integer of any kind, if it fits.
func (v Value) Int() (int64, bool) {
	if v.kind.IsSigned() {
		unused := 64 - 8*v.kind.Size()
		return int64(v.bits) << unused >> unused, true
	}
	return int64(v.bits), v.kind.IsUnsigned() && v.bits <= math.MaxInt64
}

// Float returns a float or an integer of any kind.
func (v Value) Float() (float64, bool) {
	switch v.kind {
	case F32:
		return float64(math.Float32frombits(uint32(v.bits))), true
	case F64:
		return math.Float64frombits(v.bits), true
	case U64:
		return float64(v.bits), true
	}
	n, ok := v.Int()
	return float64(n), ok
}

// Bool returns a bool.
func (v Value) Bool() (value, ok bool) { return v.kind == Bool && v.bits != 0, v.kind == Bool }

// Text returns a string, and "" for any other kind.
func (v Value) Text() (string, bool) {
	if v.kind != String {
		return "", false
	}
	return v.text, true
}

// List returns an array.
func (v Value) List() (*List, bool) { return v.list, v.kind == Array }

// Type names the value's type as metadata.json does: "u32", "[]string", "[][]f32". An array of
// arrays that differ in type lists each one: "[[]string,[]f32]". An empty one is "[]array".
func (v Value) Type() string {
	if v.kind == Array {
		return v.list.typeName()
	}
	return v.kind.String()
}

// Equal reports whether two values have the same type and bits.
func Equal(a, b Value) (bool, error) {
	if a.kind != Array || b.kind != Array {
		return a == b, nil
	}
	return equalLists(a.list, b.list)
}
