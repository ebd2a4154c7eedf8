package modeltest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"reflect"
	"slices"
)

// A GGUF describes a file field by field, so that tests can make odd and damaged ones. It shares
// no code with the product's writer.
type GGUF struct {
	// Version is 3 and Alignment 32 if they are zero. Alignment adds no key.
	Version, Alignment int
	BigEndian          bool
	Keys               []Key
	Tensors            []GGUFTensor
}

// A Key has a value of a sized number type, bool or string, or a slice of them. A []any holds slices.
type Key struct {
	Name  string
	Value any
}

// A GGUFTensor has its Shape in NumPy order. TypeID 0 is F32.
type GGUFTensor struct {
	Name   string
	Shape  []uint64
	TypeID uint32
	Data   []byte
}

// F32Tensor returns a little-endian vector.
func F32Tensor(name string, values ...float32) GGUFTensor {
	return GGUFTensor{Name: name, Shape: []uint64{uint64(len(values))}, Data: LittleEndian(values)}
}

// LittleEndian encodes a number or a slice of numbers.
func LittleEndian(numbers any) []byte {
	encoded, err := binary.Append(nil, binary.LittleEndian, numbers)
	if err != nil {
		panic(err)
	}
	return encoded
}

var ggufKinds = []reflect.Kind{
	reflect.Uint8, reflect.Int8, reflect.Uint16, reflect.Int16, reflect.Uint32, reflect.Int32, reflect.Float32,
	reflect.Bool, reflect.String, reflect.Slice, reflect.Uint64, reflect.Int64, reflect.Float64,
}

type ggufEncoder struct {
	bytes.Buffer
	file GGUF
}

// Bytes returns the file.
func (g GGUF) Bytes() []byte {
	e := &ggufEncoder{file: g}
	e.WriteString("GGUF")
	e.number(uint32(cmp.Or(g.Version, 3)))
	e.length(uint64(len(g.Tensors)))
	e.length(uint64(len(g.Keys)))
	for _, key := range g.Keys {
		e.value(key.Name)
		e.kind(reflect.TypeOf(key.Value))
		e.value(key.Value)
	}
	var data []byte
	for _, t := range g.Tensors {
		e.value(t.Name)
		e.number(uint32(len(t.Shape)))
		for _, dim := range slices.Backward(t.Shape) {
			e.length(dim)
		}
		e.number(t.TypeID)
		e.number(uint64(len(data)))
		data = g.pad(append(data, t.Data...))
	}
	return append(g.pad(e.Bytes()), data...)
}

func (g GGUF) pad(data []byte) []byte {
	alignment := cmp.Or(g.Alignment, 32)
	return append(data, make([]byte, (alignment-len(data)%alignment)%alignment)...)
}

func (e *ggufEncoder) number(n any) {
	encoded := LittleEndian(n)
	if e.file.BigEndian {
		slices.Reverse(encoded)
	}
	e.Write(encoded)
}

func (e *ggufEncoder) length(n uint64) {
	if e.file.Version == 1 {
		e.number(uint32(n))
	} else {
		e.number(n)
	}
}

func (e *ggufEncoder) kind(t reflect.Type) {
	kind := t.Kind()
	if kind == reflect.Interface {
		kind = reflect.Slice
	}
	e.number(uint32(slices.Index(ggufKinds, kind)))
}

func (e *ggufEncoder) value(value any) {
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.String:
		e.length(uint64(v.Len()))
		e.WriteString(v.String())
	case reflect.Slice:
		e.kind(v.Type().Elem())
		e.length(uint64(v.Len()))
		for i := range v.Len() {
			e.value(v.Index(i).Interface())
		}
	default:
		e.number(value)
	}
}
