package numpy

import (
	"fmt"
	"strconv"
	"strings"

	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// pickled is the item size of a type that holds Python objects, whose data is one pickle.
const pickled = -1

// NumberType returns the type that a descr such as "<f4" stands for, or nil if it is no number.
func NumberType(descr string) (typ *codec.Type, bigEndian bool) {
	code, bigEndian := strings.TrimLeft(descr, "<>|="), strings.HasPrefix(descr, ">")
	switch {
	// These two are what ml_dtypes leaves of its types. Plain void is "|V2".
	case descr == "<V2":
		return codec.BF16, false
	case code == "f1":
		return codec.F8E5M2, false
	}
	for _, typ := range [...]*codec.Type{
		codec.F32, codec.F64, codec.F16, codec.I64, codec.I32, codec.I16, codec.I8,
		codec.U64, codec.U32, codec.U16, codec.U8, codec.Boolean, codec.C64, codec.C128,
	} {
		if code != "" && code[0] == kindCode(typ) && code[1:] == strconv.Itoa(typ.BlockBytes) {
			return typ, bigEndian
		}
	}
	return nil, bigEndian
}

// kindCode returns the letter in the descr of a type that NumPy has.
func kindCode(typ *codec.Type) byte {
	return [...]byte{
		codec.Float: 'f', codec.Signed: 'i', codec.Unsigned: 'u', codec.Bool: 'b', codec.Complex: 'c',
	}[typ.Class]
}

// itemBytes returns the size of one element, or pickled.
func itemBytes(descr literal) (int64, error) {
	switch descr.kind {
	case isString:
		return scalarBytes(descr.text())
	case '(':
		return repeatedBytes(descr.items)
	case '[':
		return recordBytes(descr.items)
	}
	return 0, fmt.Errorf("%.40q is not a NumPy type", descr.source)
}

func scalarBytes(descr string) (int64, error) {
	code, _, _ := strings.Cut(strings.TrimLeft(descr, "<>|="), "[") // dates have a unit
	if strings.HasPrefix(code, "O") {
		return pickled, nil
	}
	size, err := strconv.ParseUint(code[min(1, len(code)):], 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a NumPy type with a size", descr)
	}
	if code[0] == 'U' {
		size *= 4
	}
	return int64(size), nil
}

// repeatedBytes sizes a type that may be followed by a shape.
func repeatedBytes(typeAndShape []literal) (int64, error) {
	if len(typeAndShape) == 0 || len(typeAndShape) > 2 {
		return 0, fmt.Errorf("a field has %d items in place of a type and a shape", len(typeAndShape))
	}
	size, err := itemBytes(typeAndShape[0])
	if err != nil || size == pickled || len(typeAndShape) == 1 {
		return size, err
	}
	shape, err := typeAndShape[1].integers()
	if err != nil {
		return 0, err
	}
	return tensor.CheckShape(append(shape, size))
}

// recordBytes sizes a list of (name, type) or (name, type, shape). Padding is a field too.
func recordBytes(fields []literal) (total int64, err error) {
	for _, field := range fields {
		size, err := repeatedBytes(field.items[min(1, len(field.items)):])
		if err != nil || size == pickled {
			return size, err
		}
		total += size
		if total > tensor.MaxElements {
			return 0, fmt.Errorf("a record of %d bytes is too large", total)
		}
	}
	return total, nil
}
