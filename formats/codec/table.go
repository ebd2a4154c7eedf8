package codec

import "slices"

// The types that are not particular to ggml, named as safetensors names them.
var (
	F64        = &Type{"F64", Float, 1, 8, decodeCast[float64]}
	F32        = &Type{"F32", Float, 1, 4, decodeF32}
	F16        = &Type{"F16", Float, 1, 2, decodeF16}
	BF16       = &Type{"BF16", Float, 1, 2, decodeBF16}
	F8E4M3     = &Type{"F8_E4M3", Float, 1, 1, decodeF8E4M3}
	F8E5M2     = &Type{"F8_E5M2", Float, 1, 1, decodeF8E5M2}
	F8E4M3FNUZ = &Type{"F8_E4M3FNUZ", Float, 1, 1, decodeF8E4M3FNUZ}
	F8E5M2FNUZ = &Type{"F8_E5M2FNUZ", Float, 1, 1, decodeF8E5M2FNUZ}
	F8E8M0     = &Type{"F8_E8M0", Float, 1, 1, decodeF8E8M0}
	F4         = &Type{"F4", Float, 2, 1, decodeF4}
	I8         = &Type{"I8", Signed, 1, 1, decodeCast[int8]}
	U8         = &Type{"U8", Unsigned, 1, 1, decodeCast[uint8]}
	I16        = &Type{"I16", Signed, 1, 2, decodeCast[int16]}
	U16        = &Type{"U16", Unsigned, 1, 2, decodeCast[uint16]}
	I32        = &Type{"I32", Signed, 1, 4, decodeCast[int32]}
	U32        = &Type{"U32", Unsigned, 1, 4, decodeCast[uint32]}
	I64        = &Type{"I64", Signed, 1, 8, decodeCast[int64]}
	U64        = &Type{"U64", Unsigned, 1, 8, decodeCast[uint64]}
	Boolean    = &Type{"BOOL", Bool, 1, 1, decodeBool}
	C64        = &Type{"C64", Complex, 1, 8, nil}
	C128       = &Type{"C128", Complex, 1, 16, nil}
)

var table = []*Type{
	F64, F32, F16, BF16, F8E4M3, F8E5M2, F8E4M3FNUZ, F8E5M2FNUZ, F8E8M0, F4,
	I8, U8, I16, U16, I32, U32, I64, U64, Boolean, C64, C128,
}

// All returns every type.
func All() []*Type { return slices.Clone(table) }

// ByName returns the type with exactly this name.
func ByName(name string) (*Type, bool) {
	for _, t := range table {
		if t.Name == name {
			return t, true
		}
	}
	return nil, false
}
