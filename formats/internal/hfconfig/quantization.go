package hfconfig

import (
	"slices"
	"strings"
)

// QuantizationKeys are the keys of a configuration under which an object says how the model is
// quantized. The first is MLX's, and wins over the copy that MLX writes for transformers.
func QuantizationKeys() []string {
	return []string{"quantization", "quantization_config", "compression_config"}
}

// A SideFile holds quantization settings apart from config.json.
type SideFile struct {
	Name string
	// Method is the quant_method of the tools that write it.
	Method string
}

// SideFiles lists them.
func SideFiles() []SideFile {
	return []SideFile{
		{"quantize_config.json", "gptq"},
		{"quant_config.json", "awq"},
		{"hf_quant_config.json", "modelopt"},
	}
}

// An Effect is what a tensor beside a quantized weight acts on, going by its name.
type Effect int

const (
	// LeavesWeight is the effect of a tensor that has neither of the others. It may still change the model's results.
	LeavesWeight Effect = iota
	// AdjustsWeight means that the weight's values cannot be known without the tensor.
	AdjustsWeight
	// QuantizesActivations means that the tensor serves only to quantize activations or the
	// attention cache, so that a float model does without it.
	QuantizesActivations
)

var (
	adjustmentWords      = []string{"scal", "zero", "offset", "absmax", "g_idx", "svdquant", "codebook", "SCB"}
	activationWords      = []string{"input", "output", "activation", "_act", "act_"}
	activationQuantizers = []string{
		"input_scale", "input_scale_ub", "input_zero_point", "input_global_scale", "activation_scale",
		"output_scale", "output_zero_point", "kv_scale", "prob_scale",
		"q_scale", "k_scale", "v_scale", "q_zero_point", "k_zero_point", "v_zero_point",
	}
)

// EffectOf goes by the part of a tensor's name after its last dot.
func EffectOf(name string) Effect {
	role := name[strings.LastIndexByte(name, '.')+1:]
	inRole := func(word string) bool { return strings.Contains(role, word) }
	switch {
	case slices.Contains(activationQuantizers, role):
		return QuantizesActivations
	case slices.ContainsFunc(adjustmentWords, inRole) && !slices.ContainsFunc(activationWords, inRole):
		return AdjustsWeight
	}
	return LeavesWeight
}
