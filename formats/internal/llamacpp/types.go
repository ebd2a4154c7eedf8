// Package llamacpp holds what llama.cpp expects of a model beyond the GGUF format: the keys that it
// knows, and the types that it can run.
package llamacpp

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

const fileTypeKey = "general.file_type"

// fileTypes are from llama.cpp's enum llama_ftype.
var fileTypes = map[*codec.Type]uint64{codec.F32: 0, codec.F16: 1, codec.BF16: 32}

// WithFileType returns metadata whose general.file_type, if it has one, says that the weights are
// F32, F16 or BF16.
func WithFileType(metadata meta.Map, weights *codec.Type) meta.Map {
	was := metadata.Get(fileTypeKey)
	if _, ok := was.Int(); ok {
		metadata = metadata.Clone()
		metadata.Set(fileTypeKey, meta.FromBits(was.Kind(), fileTypes[weights]))
	}
	return metadata
}

// rolesInF32 are the matrices that llama.cpp's converter keeps in F32 whatever type it is asked for.
var rolesInF32 = []string{
	"ffn_gate_inp", "ffn_gate_inp_shexp", "position_embd", "token_types", "norm1", "norm2",
	"ssm_conv1d", "ssm_conv1d_q", "ssm_conv1d_k", "ssm_conv1d_v", "shortconv.conv",
	"time_mix_first", "time_mix_w1", "time_mix_w2", "time_mix_decay_w1", "time_mix_decay_w2", "time_mix_lerp_fused",
	"altup_correct_coef", "altup_predict_coef",
}

// CastType returns the type for a tensor of a file whose weights are in the type asked for. In a
// model that llama.cpp is to run, the norms, biases and other tensors for which it has only F32
// operations are F32.
func CastType(metadata meta.Map, t *tensor.Tensor, asked *codec.Type) *codec.Type {
	if IsModel(metadata) && needsF32(t) {
		return codec.F32
	}
	return asked
}

// RunnableType returns F32 for a tensor that the user has put into a llama.cpp model in a type that
// would crash it: F64, an integer type in place of floats, or a narrow float where only F32 runs.
// For any other tensor it returns nil.
func RunnableType(metadata meta.Map, t *tensor.Tensor) *codec.Type {
	data, err := t.Data()
	if t.Replaces == "" || err != nil || !IsModel(metadata) || replacesIntegers(t) {
		return nil
	}
	_, replacesKnownType := codec.ByName(t.Replaces)
	isNarrow := data.Type == codec.F16 || data.Type == codec.BF16
	if data.Type == codec.F64 || isNarrow && needsF32(t) || isInteger(data.Type) && replacesKnownType {
		return codec.F32
	}
	return nil
}

func isInteger(typ *codec.Type) bool {
	return typ.Class == codec.Signed || typ.Class == codec.Unsigned || typ.Class == codec.Bool
}

func replacesIntegers(t *tensor.Tensor) bool {
	was, ok := codec.ByName(t.Replaces)
	return ok && isInteger(was)
}

// Runnable returns t in its [RunnableType]. It refuses another type in the place of a table of indices.
func Runnable(metadata meta.Map, t *tensor.Tensor) (*tensor.Tensor, error) {
	if replacesIntegers(t) && IsModel(metadata) {
		return nil, fmt.Errorf("tensor %q is %s, where llama.cpp expects %s; save it in that type",
			t.Name, t.DType, t.Replaces)
	}
	if typ := RunnableType(metadata, t); typ != nil {
		return t.Cast(typ)
	}
	return t, nil
}

// IsModel reports whether metadata is that of a model for llama.cpp, or of a projector.
func IsModel(metadata meta.Map) bool {
	architecture := metadata.Text("general.architecture")
	_, hasBlocks := metadata.Lookup(architecture + ".block_count")
	return hasBlocks || architecture == "clip"
}

func needsF32(t *tensor.Tensor) bool {
	layer, isWeight := strings.CutSuffix("."+t.Name, ".weight")
	return !isWeight || len(t.Shape) <= 1 || strings.HasSuffix(layer, "_norm") ||
		slices.ContainsFunc(rolesInF32, func(role string) bool { return strings.HasSuffix(layer, "."+role) })
}
