package codec

import "slices"

// The types that are not particular to ggml, named as safetensors names them.
var (
	F64        = row("F64", Float, 1, 8, decodeCast[float64])
	F32        = row("F32", Float, 1, 4, decodeF32)
	F16        = row("F16", Float, 1, 2, decodeF16)
	BF16       = row("BF16", Float, 1, 2, decodeBF16)
	F8E4M3     = row("F8_E4M3", Float, 1, 1, decodeF8E4M3)
	F8E5M2     = row("F8_E5M2", Float, 1, 1, decodeF8E5M2)
	F8E4M3FNUZ = row("F8_E4M3FNUZ", Float, 1, 1, decodeF8E4M3FNUZ)
	F8E5M2FNUZ = row("F8_E5M2FNUZ", Float, 1, 1, decodeF8E5M2FNUZ)
	F8E8M0     = row("F8_E8M0", Float, 1, 1, decodeF8E8M0)
	F4         = row("F4", Float, 2, 1, decodeF4)
	I8         = row("I8", Signed, 1, 1, decodeCast[int8])
	U8         = row("U8", Unsigned, 1, 1, decodeCast[uint8])
	I16        = row("I16", Signed, 1, 2, decodeCast[int16])
	U16        = row("U16", Unsigned, 1, 2, decodeCast[uint16])
	I32        = row("I32", Signed, 1, 4, decodeCast[int32])
	U32        = row("U32", Unsigned, 1, 4, decodeCast[uint32])
	I64        = row("I64", Signed, 1, 8, decodeCast[int64])
	U64        = row("U64", Unsigned, 1, 8, decodeCast[uint64])
	Boolean    = row("BOOL", Bool, 1, 1, decodeBool)
	C64        = row("C64", Complex, 1, 8, nil)
	C128       = row("C128", Complex, 1, 16, nil)
)

var table = []*Type{
	F64, F32, F16, BF16, F8E4M3, F8E5M2, F8E4M3FNUZ, F8E5M2FNUZ, F8E8M0, F4,
	I8, U8, I16, U16, I32, U32, I64, U64, Boolean, C64, C128,

	row("Q4_0", Quantized, 32, 18, decodeQ4_0).encodedBy(encodeQ4_0),
	row("Q4_1", Quantized, 32, 20, decodeQ4_1).encodedBy(encodeQ4_1),
	row("Q5_0", Quantized, 32, 22, decodeQ5_0).encodedBy(encodeQ5_0),
	row("Q5_1", Quantized, 32, 24, decodeQ5_1).encodedBy(encodeQ5_1),
	row("Q8_0", Quantized, 32, 34, decodeQ8_0).encodedBy(encodeQ8_0),
	row("Q8_1", Quantized, 32, 36, decodeQ8_1),
	row("Q1_0", Quantized, 128, 18, decodeQ1_0),
	row("Q2_0", Quantized, 64, 18, decodeQ2_0),
	row("Q2_K", Quantized, 256, 84, decodeQ2K).encodedBy(encodeQ2K),
	row("Q3_K", Quantized, 256, 110, decodeQ3K).encodedBy(encodeQ3K),
	row("Q4_K", Quantized, 256, 144, decodeQ4K).encodedBy(encodeQ4K),
	row("Q5_K", Quantized, 256, 176, decodeQ5K).encodedBy(encodeQ5K),
	row("Q6_K", Quantized, 256, 210, decodeQ6K).encodedBy(encodeQ6K),
	row("Q8_K", Quantized, 256, 292, decodeQ8K),
	row("IQ1_S", Quantized, 256, 50, decodeIQ1S),
	row("IQ1_M", Quantized, 256, 56, decodeIQ1M),
	row("IQ2_XXS", Quantized, 256, 66, decodeIQ2XXS),
	row("IQ2_XS", Quantized, 256, 74, decodeIQ2XS),
	row("IQ2_S", Quantized, 256, 82, decodeIQ2S),
	row("IQ3_XXS", Quantized, 256, 98, decodeIQ3XXS),
	row("IQ3_S", Quantized, 256, 110, decodeIQ3S),
	row("IQ4_NL", Quantized, 32, 18, decodeIQ4NL).encodedBy(encodeIQ4NL),
	row("IQ4_XS", Quantized, 256, 136, decodeIQ4XS).encodedBy(encodeIQ4XS),
	row("TQ1_0", Quantized, 256, 54, decodeTQ1_0).encodedBy(encodeTQ1_0),
	row("TQ2_0", Quantized, 256, 66, decodeTQ2_0).encodedBy(encodeTQ2_0),
	row("MXFP4", Quantized, 32, 17, decodeMXFP4).encodedBy(encodeMXFP4),
	row("NVFP4", Quantized, 64, 36, decodeNVFP4),
}

func row(name string, class Class, blockLen, blockBytes int, portable decoder) *Type {
	return &Type{Name: name, Class: class, BlockLen: blockLen, BlockBytes: blockBytes, portable: portable}
}

func (t *Type) encodedBy(encode encoder) *Type {
	t.encode = encode
	return t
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
