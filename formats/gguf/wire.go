package gguf

import "modelfs/formats/meta"

// valueKinds lists the metadata types by their id in the file.
var valueKinds = []meta.Kind{
	meta.U8, meta.I8, meta.U16, meta.I16, meta.U32, meta.I32, meta.F32,
	meta.Bool, meta.String, meta.Array, meta.U64, meta.I64, meta.F64,
}

// typeNames lists the tensor types by their id in the file (ggml's enum ggml_type).
// The gaps are ids that ggml has retired and forks have given other meanings.
var typeNames = []string{
	0: "F32", 1: "F16", 2: "Q4_0", 3: "Q4_1", 6: "Q5_0", 7: "Q5_1", 8: "Q8_0", 9: "Q8_1",
	10: "Q2_K", 11: "Q3_K", 12: "Q4_K", 13: "Q5_K", 14: "Q6_K", 15: "Q8_K",
	16: "IQ2_XXS", 17: "IQ2_XS", 18: "IQ3_XXS", 19: "IQ1_S", 20: "IQ4_NL", 21: "IQ3_S", 22: "IQ2_S", 23: "IQ4_XS",
	24: "I8", 25: "I16", 26: "I32", 27: "I64", 28: "F64", 29: "IQ1_M", 30: "BF16",
	34: "TQ1_0", 35: "TQ2_0", 39: "MXFP4", 40: "NVFP4", 41: "Q1_0", 42: "Q2_0", idFP8: "F8_E4M3",
}

const (
	// firstContestedID is the lowest current type id that forks also use, for other layouts.
	firstContestedID = 39
	// idFP8 is also Unsloth's MXFP8, which is a little larger, and published as a file's only tensor.
	idFP8 = 43
)

// swappedScales gives the offsets of the f16 fields that big-endian files swap in a block.
// No convention is settled for the quantized types that are not here.
var swappedScales = map[string][]int{
	"Q4_0": {0}, "Q8_0": {0}, "Q4_K": {0, 2}, "Q6_K": {208}, "MXFP4": {}, "NVFP4": {},
}

// The [tensor.Tensor.Attrs] that a writer needs to rebuild a file.
const (
	// attrTypeID is the id of a type that is not known.
	attrTypeID = "ggml_type"
	// attrStoredShape is the shape in the tensor table, in NumPy order, where another one is shown.
	attrStoredShape = "stored_shape"
)
