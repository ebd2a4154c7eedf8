package onnx

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/varlen"
)

// The values of TensorProto.DataType that are treated by name.
const (
	typeFloat  = 1
	typeInt64  = 7
	typeString = 8
)

// An elemType is a row of TensorProto.DataType.
type elemType struct {
	typ *codec.Type
	// field holds the data when raw_data does not.
	field protowire.Number
	// An integer of less than a byte has its own name and width, and is widened to typ.
	name string
	bits int
}

var elemTypes = [...]elemType{
	typeFloat: {typ: codec.F32, field: tensorFloatData},
	2:         {typ: codec.U8, field: tensorInt32Data},
	3:         {typ: codec.I8, field: tensorInt32Data},
	4:         {typ: codec.U16, field: tensorInt32Data},
	5:         {typ: codec.I16, field: tensorInt32Data},
	6:         {typ: codec.I32, field: tensorInt32Data},
	typeInt64: {typ: codec.I64, field: tensorInt64Data},
	9:         {typ: codec.Boolean, field: tensorInt32Data},
	10:        {typ: codec.F16, field: tensorInt32Data},
	11:        {typ: codec.F64, field: tensorDoubleData},
	12:        {typ: codec.U32, field: tensorUint64Data},
	13:        {typ: codec.U64, field: tensorUint64Data},
	14:        {typ: codec.C64, field: tensorFloatData},
	15:        {typ: codec.C128, field: tensorDoubleData},
	16:        {typ: codec.BF16, field: tensorInt32Data},
	17:        {typ: codec.F8E4M3, field: tensorInt32Data},
	18:        {typ: codec.F8E4M3FNUZ, field: tensorInt32Data},
	19:        {typ: codec.F8E5M2, field: tensorInt32Data},
	20:        {typ: codec.F8E5M2FNUZ, field: tensorInt32Data},
	21:        {typ: codec.U8, field: tensorInt32Data, name: "U4", bits: 4},
	22:        {typ: codec.I8, field: tensorInt32Data, name: "I4", bits: 4},
	23:        {typ: codec.F4, field: tensorInt32Data},
	24:        {typ: codec.F8E8M0, field: tensorInt32Data},
	25:        {typ: codec.U8, field: tensorInt32Data, name: "U2", bits: 2},
	26:        {typ: codec.I8, field: tensorInt32Data, name: "I2", bits: 2},
}

// size returns how long raw_data is for so many elements.
func (e elemType) size(elements int64) int64 {
	if e.bits > 0 {
		return (elements*int64(e.bits) + 7) / 8
	}
	return e.typ.Size(elements)
}

func wireOf(dataField protowire.Number) protowire.Type {
	switch dataField {
	case tensorFloatData:
		return protowire.Fixed32Type
	case tensorDoubleData:
		return protowire.Fixed64Type
	}
	return protowire.VarintType
}

// varints is the encoding in which each varint gives its lowest width bytes.
func varints(width int) varlen.Encoding {
	fill := func(dst, src []byte) (used int, ok bool) {
		for ; len(dst) > 0; dst = dst[width:] {
			value, n := protowire.ConsumeVarint(src[used:])
			used += n
			if n < 0 {
				return 0, false
			}
			if len(dst) >= 8 { // the next value overwrites the excess
				binary.LittleEndian.PutUint64(dst, value)
				continue
			}
			for i := range width {
				dst[i] = byte(value >> (8 * i))
			}
		}
		return used, true
	}
	return varlen.Encoding{ValueBytes: width, MaxStoredBytes: binary.MaxVarintLen64, Fill: fill}
}

// widen returns integers that are packed lowest bits first as one byte each.
func (e elemType) widen(packed blob.Blob, elements int64) blob.Blob {
	perByte := 8 / e.bits
	// A field is widened by adding its sign bit to all the bits above it.
	mask, signBit, fill := byte(1)<<e.bits-1, byte(0), byte(0)
	if e.typ.Class == codec.Signed {
		signBit, fill = 1<<(e.bits-1), 0xff>>(e.bits-1)-1
	}
	const eachByte = 0x0101010101010101
	masks, signs, factor := uint64(mask)*eachByte, uint64(signBit)*eachByte, uint64(fill)
	return blob.Computed(elements, 8, func(dst []byte, first int64, in *blob.Loans) error {
		at := first * int64(8/perByte)
		src, err := in.Get(packed, at, int(min(int64(len(dst)/perByte), packed.Size()-at)))
		for ; err == nil && len(dst) >= 8; dst = dst[8:] {
			var word [4]byte
			if len(src) >= 4 {
				word = [4]byte(src)
			} else {
				copy(word[:], src)
			}
			src = src[min(e.bits, len(src)):]
			fields := spread(uint64(binary.LittleEndian.Uint32(word[:])), uint(e.bits)) & masks
			binary.LittleEndian.PutUint64(dst, fields|fields&signs*factor)
		}
		return err
	})
}

// spread moves the lowest eight fields of word, which are 2 or 4 bits wide, to the start of a byte each.
func spread(word uint64, bits uint) uint64 {
	if bits == 4 {
		word = (word | word<<16) & 0x0000ffff0000ffff
		word = (word | word<<8) & 0x00ff00ff00ff00ff
		return word | word<<4
	}
	word &= 0xffff
	word = (word | word<<24) & 0x000000ff000000ff
	word = (word | word<<12) & 0x000f000f000f000f
	return word | word<<6
}
