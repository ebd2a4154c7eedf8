package gguf

import (
	"slices"
	"strings"

	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

const fileTypeKey = "general.file_type"

// WithFileType returns metadata whose general.file_type, if it has one, says that the weights are
// F32, F16 or BF16. The numbers are llama.cpp's enum llama_ftype.
func WithFileType(metadata meta.Map, weights *codec.Type) meta.Map {
	was := metadata.Get(fileTypeKey)
	if _, ok := was.Int(); ok {
		metadata = metadata.Clone()
		metadata.Set(fileTypeKey, meta.FromBits(was.Kind(), map[*codec.Type]uint64{codec.F32: 0, codec.F16: 1, codec.BF16: 32}[weights]))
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

// Cast is [tensor.Container.Cast] for a file that llama.cpp is to run. In such a model the norms,
// biases and other tensors for which it has only F32 operations are F32.
func Cast(c *tensor.Container, to *codec.Type) (*tensor.Container, error) {
	narrow, err := c.Cast(to)
	if err != nil || !isForLlamaCpp(c.Metadata) {
		return narrow, err
	}
	wide, err := c.Cast(codec.F32)
	if err != nil {
		return nil, err
	}
	tensors := slices.Clone(narrow.Tensors)
	for i, t := range wide.Tensors {
		if needsF32(t) {
			tensors[i] = t
		}
	}
	return c.With(c.Metadata, tensors)
}

func isForLlamaCpp(metadata meta.Map) bool {
	architecture := metadata.Text("general.architecture")
	_, hasBlocks := metadata.Lookup(architecture + ".block_count")
	return hasBlocks || architecture == "clip"
}

func needsF32(t *tensor.Tensor) bool {
	layer, isWeight := strings.CutSuffix("."+t.Name, ".weight")
	return !isWeight || len(t.Shape) <= 1 || strings.HasSuffix(layer, "_norm") ||
		slices.ContainsFunc(rolesInF32, func(role string) bool { return strings.HasSuffix(layer, "."+role) })
}
