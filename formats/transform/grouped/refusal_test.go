package grouped_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

const (
	gptq4     = `"quant_method": "gptq", "bits": 4, "group_size": 32`
	autoRound = gptq4 + `, "quant_method": "auto-round"`
	awq4      = `"quant_method": "awq", "bits": 4, "group_size": 32`
	blocks    = `"quant_method": "fp8", "weight_block_size": [16, 16]`
)

func ct(weights ...string) string {
	for i := range weights {
		weights[i] = `"` + string(rune('a'+i)) + `": {"weights": {` + weights[i] + `}}`
	}
	return `"quant_method": "compressed-tensors", "config_groups": {` + strings.Join(weights, ", ") + `}`
}

func list(tensors ...*tensor.Tensor) []*tensor.Tensor { return tensors }

func and(tensors []*tensor.Tensor, more ...*tensor.Tensor) []*tensor.Tensor {
	return slices.Concat(tensors, more)
}

// Members that fit the settings above, the main one first.
var (
	fp8Codes  = member("l.weight", "F8_E4M3", 32, 64)
	fp8Rows   = list(fp8Codes, member("l.weight_scale", "F32", 32, 1))
	fp8Blocks = list(fp8Codes, member("l.weight_scale_inv", "F32", 2, 4))
	gptqLayer = list(member("l.qweight", "I32", 8, 32), member("l.qzeros", "I32", 2, 4),
		member("l.scales", "F16", 2, 32))
	awqLayer = list(member("l.qweight", "I32", 64, 4), gptqLayer[1], gptqLayer[2])
	ctLayer  = list(member("l.weight_packed", "I32", 32, 8), member("l.weight_scale", "F16", 32, 2),
		holding[int64]("l.weight_shape", codec.I64, 32, 64))
	mlxLayer = list(member("l.weight", "U32", 32, 8), member("l.scales", "F16", 32, 2),
		member("l.biases", "F16", 32, 2))
	nvfp4Layer = list(member("l.weight", "U8", 32, 32), member("l.weight_scale", "F8_E4M3", 32, 4),
		member("l.weight_scale_2", "F32"))
	int8Layer = list(member("l.weight", "I8", 32, 64), member("l.SCB", "F32", 32))
)

func nf4Layer(state string) []*tensor.Tensor {
	return list(member("l.weight", "U8", 64, 1), member("l.weight.absmax", "F32", 2),
		member("l.weight.quant_map", "F32", 16),
		holding("l.weight.quant_state.bitsandbytes__nf4", codec.U8, []byte(state)...))
}

func expectUndecoded(t *testing.T, c *tensor.Container, codes *tensor.Tensor, reason string) {
	t.Helper()
	standIn, ok := c.Tensor(codes.Name)
	if !ok {
		t.Fatalf("%s is not listed", codes.Name)
	}
	if _, err := standIn.Values(); err == nil || !strings.Contains(err.Error(), reason) ||
		strings.Contains(err.Error(), "\n") {
		t.Errorf("got error %v, want one line with %q", err, reason)
	}
	if standIn.RawIsComplete() || standIn.Raw.Size() != codes.Raw.Size() {
		t.Errorf("its .raw has %d of %d bytes, and is complete: %v", standIn.Raw.Size(), codes.Raw.Size(),
			standIn.RawIsComplete())
	}
}

// A refusal is a checkpoint whose first tensor cannot be decoded, and a part of the reason.
type refusal struct {
	checkpoint
	reason string
}

func expectRefusals(t *testing.T, refusals map[string]refusal) {
	for name, test := range refusals {
		t.Run(name, func(t *testing.T) {
			c := test.group(t)
			expectUndecoded(t, c, test.tensors[0], test.reason)
			if stored, err := c.Stored(); err != nil || !slices.Equal(names(stored.Tensors), names(test.tensors)) {
				t.Errorf("the stored tensors are not those of the file (error: %v)", err)
			}
		})
	}
}

func TestRefusalsOfFP8(t *testing.T) {
	expectRefusals(t, map[string]refusal{
		"FP8 blocks without config": {bare(fp8Blocks...), "config.json"},
		"FP8 blocks of another size": {
			quantized(`"quant_method": "fp8", "weight_block_size": [128, 128]`, fp8Blocks...),
			"shape [2 4]",
		},
		"FP8 in a lone shard": {quantized(blocks, fp8Codes), "scale is not here"},
		"FP8 beside scaled FP8": {
			bare(member("m.weight", "F8_E4M3", 4, 4), fp8Rows[0], fp8Rows[1]),
			"its own is not here",
		},
		"FP8 experts in a lone shard": {
			quantized(blocks, member("experts.down_proj", "F8_E4M3", 2, 4, 4)),
			"scale is not here",
		},
		"FP8 and a damaged config": {
			withConfig(`{"quantization_config": {`, fp8Codes),
			"config.json cannot be read",
		},
		"FP8 of an unknown method": {quantized(`"quant_method": "quark"`, fp8Rows...), `"quark"`},
		"FP8 with an unknown scale": {
			bare(fp8Codes, member("l.weights_scaling_factor", "F32", 1)),
			"weights_scaling_factor",
		},
		"FP8 with two scales": {
			bare(and(fp8Rows, member("l.weight_scale_inv", "F32", 1))...),
			"no part of any known variant",
		},
		"FP8 with an offset":      {bare(and(fp8Rows, member("l.weight_offset", "F32", 1))...), "weight_offset"},
		"FP8 with an empty scale": {bare(fp8Codes, member("l.weight_scale", "F32", 32, 0)), "shape [32 0]"},
		"FP8 with integer scales": {
			quantized(blocks, fp8Codes, member("l.weight_scale_inv", "I32", 2, 4)),
			"type I32",
		},
		"FP8 beside a cast parameter": {bare(fp8Codes, member("l.scale", "F8_E4M3", 32)), "type F8_E4M3"},
		"FP8 that divides": {
			quantized(blocks+`, "weight_scale_semantics": "inverse"`, fp8Blocks...),
			"divides",
		},
		"FP8 without values": {
			bare(member("l.weight", "F8_E4M3", 0, 4), member("l.weight_scale", "F32")),
			"no codes",
		},
		"fbgemm's experts": {quantized(`"quant_method": "fbgemm_fp8"`,
			member("e.down_proj", "F8_E4M3", 2, 8, 8), member("e.down_proj_scale", "F32", 2, 8, 1)), "shape [2 8 1]"},
		"FP8 experts with zero points": {
			bare(member("e.up", "F8_E4M3", 2, 8, 8), member("e.up_scale", "F32", 2),
				member("e.up_zero_point", "F32", 2)),
			"up_zero_point",
		},
		"FP8 in uneven parts of a row": {bare(fp8Codes, member("l.weight_scale", "F32", 32, 3, 1)), "shape [32 3 1]"},
		"ModelOpt's blocks of another size": {
			quantized(`"quant_algo": "FP8_PB_WO"`, fp8Codes, member("l.weight_scale", "F32", 2, 1, 4, 1)),
			"shape [2 1 4 1]",
		},
	})
}

func TestRefusalsOfGPTQAndAWQ(t *testing.T) {
	expectRefusals(t, map[string]refusal{
		"GPTQ without config": {bare(gptqLayer...), "config.json"},
		"GPTQ in a float's config": {
			withConfig(`{"quantization_config": null}`, gptqLayer...),
			"has no quantization_config",
		},
		"GPTQ without scales":     {quantized(gptq4, gptqLayer[:2]...), `needs "l.scales"`},
		"GPTQ without its g_idx":  {quantized(gptq4+`, "desc_act": true`, gptqLayer...), `needs "l.g_idx"`},
		"GPTQ with a short g_idx": {quantized(gptq4, and(gptqLayer, member("l.g_idx", "I32", 8))...), "shape"},
		"GPTQ of other bits":      {quantized(gptq4+`, "bits": 8`, gptqLayer...), "shape"},
		"GPTQ of 5 bits":          {quantized(gptq4+`, "bits": 5`, gptqLayer...), "not 5"},
		"GPTQ in groups of 0":     {quantized(gptq4+`, "group_size": 0`, gptqLayer...), "group_size"},
		"GPTQ in planes":          {quantized(gptq4+`, "checkpoint_format": "gptq_p"`, gptqLayer...), "gptq_p"},
		"GPTQ for Marlin":         {quantized(gptq4+`, "is_marlin_format": true`, gptqLayer...), "marlin"},
		"GPTQ of two formats": {
			quantized(gptq4+`, "checkpoint_format": "gptq", "format": "gptq_v2"`, gptqLayer...),
			"two layouts",
		},
		"GPTQ of two group sizes": {
			quantized(gptq4+`, "dynamic": {"x": {"group_size": 48}}`, gptqLayer...),
			"two of the model's settings",
		},
		"GPTQ beside its weight": {
			quantized(gptq4, and(gptqLayer, member("l.weight", "F16", 32, 64))...),
			"like another tensor",
		},
		"GPTQ called AWQ":     {quantized(awq4, gptqLayer...), "shape"},
		"AWQ called GPTQ":     {quantized(gptq4, awqLayer...), "shape"},
		"AWQ gemv":            {quantized(awq4+`, "version": "GEMV"`, awqLayer...), "gemv"},
		"AWQ of llm-awq":      {quantized(awq4+`, "backend": "llm-awq"`, awqLayer...), "llm-awq"},
		"AutoRound for MLX":   {quantized(autoRound+`, "packing_format": "mlx"`, gptqLayer...), `"mlx"`},
		"AutoRound of floats": {quantized(autoRound+`, "data_type": "mx_fp"`, gptqLayer...), "no settings"},
		"AutoRound of an old backend": {
			quantized(autoRound+`, "backend": "auto_round:exllamav2"`, gptqLayer...),
			"no packing_format",
		},
	})
}

func TestRefusalsOfPackedCodes(t *testing.T) {
	packedNVFP4 := list(member("l.weight_packed", "U8", 32, 32), nvfp4Layer[1], member("l.weight_global_scale", "F32"))
	expectRefusals(t, map[string]refusal{
		"packed without config": {bare(ctLayer...), "config.json"},
		"packed without zero points": {
			quantized(ct(`"num_bits": 4, "group_size": 32, "symmetric": false`), ctLayer...),
			"weight_zero_point",
		},
		"packed, perhaps asymmetric": {
			quantized(
				ct(`"num_bits": 4, "group_size": 32`, `"num_bits": 4, "group_size": 32, "symmetric": false`),
				ctLayer...),
			"weight_zero_point",
		},
		"packed without its g_idx": {
			quantized(ct(`"num_bits": 4, "group_size": 32, "actorder": "group"`), ctLayer...),
			"weight_g_idx",
		},
		"packed in an old act order": {
			quantized(ct(`"num_bits": 4, "group_size": 32, "actorder": true`), ctLayer...),
			"weight_g_idx",
		},
		"packed in a dynamic order": {
			quantized(ct(`"num_bits": 4, "group_size": 32, "actorder": "dynamic"`), ctLayer...),
			"weight_g_idx",
		},
		"packed with blocks of scales": {
			quantized(ct(`"num_bits": 4, "group_size": 32, "scale_block_structure": [2, 2]`), ctLayer...),
			"block_structure",
		},
		"packed floats": {
			quantized(ct(`"type": "float", "num_bits": 4, "group_size": 32`), ctLayer...),
			"no settings",
		},
		"packed in 0 bits":      {quantized(ct(`"num_bits": 0, "group_size": 32`), ctLayer...), "no settings"},
		"packed in 16 bits":     {quantized(ct(`"num_bits": 16, "group_size": 32`), ctLayer...), "no settings"},
		"NVFP4 called integers": {quantized(ct(`"num_bits": 4, "group_size": 16`), packedNVFP4...), "no settings"},
		"NVFP4 called FP8": {
			quantized(ct(`"type": "float", "num_bits": 8, "group_size": 16`), packedNVFP4...),
			"no settings",
		},
		"NVFP4 in other blocks": {
			quantized(ct(`"type": "float", "num_bits": 4, "group_size": 32`), packedNVFP4...),
			"no settings",
		},
		"packed without settings": {quantized(ct(), ctLayer...), "no settings"},
		"packed in a negative shape": {
			quantized(ct(`"num_bits": 4`), ctLayer[0], ctLayer[1],
				holding[int64]("l.weight_shape", codec.I64, 32, -64)),
			"negative",
		},
		"packed in either of two ways": {
			quantized(ct(`"num_bits": 3`), member("l.weight_packed", "I32", 4, 2),
				member("l.weight_scale", "F16", 4, 1), holding[int64]("l.weight_shape", codec.I64, 4, 16)),
			"cross words",
		},
		"packed for Marlin": {
			quantized(ct(`"num_bits": 4`), ctLayer[0], member("l.scale_packed", "F16", 2, 32)),
			`needs "l.weight_scale"`,
		},
		"packed with a codebook": {bare(member("l.weight_packed", "U8", 32, 32), member("l.weight_scale", "U8", 32, 2),
			member("l.weight_codebook", "F16", 16)), "weight_codebook"},
		"NVFP4 without its global scale": {
			bare(member("l.weight_packed", "U8", 32, 32), nvfp4Layer[1]),
			"weight_global_scale",
		},
		"NVFP4 without its second scale": {bare(nvfp4Layer[:2]...), `"l.weight_scale" alone`},
		"NVFP4 with smoothing": {
			bare(and(nvfp4Layer, member("l.pre_quant_scale", "F16", 64))...),
			"pre_quant_scale",
		},
		"MXFP4 without scales": {bare(member("e.down_blocks", "U8", 2, 4, 2, 16)), `needs "e.down_scales"`},
	})
}

func TestRefusalsOfBitsandbytes(t *testing.T) {
	expectRefusals(t, map[string]refusal{
		"NF4 in nested blocks of 0": {
			bare(nf4Layer(`{"quant_type": "nf4", "shape": [2, 64], "blocksize": 64, "nested_blocksize": 0}`)...),
			"block size",
		},
		"NF4 without its state":    {bare(nf4Layer("")[:3]...), "quant_state"},
		"NF4 with a damaged state": {bare(nf4Layer(`{"shape": [`)...), "cannot be read"},
		"NF4 with a long state":    {bare(nf4Layer(strings.Repeat(" ", 5000))...), "limit"},
		"NF4 in blocks of 0": {
			bare(nf4Layer(`{"quant_type": "nf4", "shape": [2, 64], "blocksize": 0}`)...),
			"block size",
		},
		"NF4 called FP4": {
			bare(nf4Layer(`{"quant_type": "fp4", "shape": [2, 64], "blocksize": 64}`)...),
			"the type nf4",
		},
		"NF4 without a shape": {bare(nf4Layer(`{"quant_type": "nf4", "blocksize": 64}`)...), "a shape"},
		"NF4 of another shape": {
			bare(nf4Layer(`{"quant_type": "nf4", "shape": [4, 64], "blocksize": 64}`)...),
			"takes 128",
		},
		"NF4 without nested scales": {
			bare(nf4Layer(`{"quant_type": "nf4", "shape": [2, 64], "blocksize": 64, "nested_blocksize": 256}`)...),
			"nested_absmax",
		},
		"NF4 in a lone shard": {
			quantized(`"load_in_4bit": true`, member("l.weight", "U8", 64, 1)),
			"bitsandbytes",
		},
		"NF4 as floats in a lone shard": {
			quantized(`"quant_method": "bitsandbytes", "bnb_4bit_quant_storage": "bfloat16"`,
				member("l.weight", "BF16", 32, 1), member("k.weight.absmax", "F32", 2)),
			"quant_state",
		},
		"int8 in a lone shard": {quantized(`"quant_method": "bitsandbytes"`, int8Layer[0]), "scale is not here"},
		"int8 beside scaled int8": {
			bare(and(list(member("m.weight", "I8", 4, 4)), int8Layer...)...),
			"its own is not here",
		},
		"NF4 beside NF4": {
			bare(and(list(member("m.weight", "U8", 64, 1)), nf4Layer("")...)...),
			"its own is not here",
		},
		"int8 in tiles": {
			bare(and(int8Layer, tensor.New("l.weight_format", codec.U8, nil, blob.Bytes{2}))...),
			"tiled",
		},
		"int8 without config": {bare(int8Layer[0], fp8Rows[1]), "config.json"},
	})
}

func TestRefusalsOfMLX(t *testing.T) {
	const mlx = `{"quantization": {"bits": 4, "group_size": 32, `
	expectRefusals(t, map[string]refusal{
		"MLX in groups of 0":     {withConfig(mlx+`"group_size": 0}}`, mlxLayer...), "groups of 0"},
		"MLX's FP4 of 8 bits":    {withConfig(mlx+`"mode": "mxfp4", "bits": 8}}`, mlxLayer...), "these settings"},
		"MLX's NVFP4 in 32s":     {withConfig(mlx+`"mode": "nvfp4"}}`, mlxLayer...), "these settings"},
		"MLX without config":     {bare(mlxLayer...), "config.json"},
		"MLX without biases":     {withConfig(mlx+`"mode": "affine"}}`, mlxLayer[:2]...), `needs "l.biases"`},
		"MLX in a lone shard":    {withConfig(mlx+`"mode": "affine"}}`, mlxLayer[:1]...), "scale is not here"},
		"MLX of an unknown mode": {withConfig(mlx+`"mode": "nf4"}}`, mlxLayer...), `"nf4"`},
		"MLX of another group":   {withConfig(mlx+`"l": {"bits": 4, "group_size": 64}}}`, mlxLayer...), "shape"},
	})
}

func TestRefusalsOfOllama(t *testing.T) {
	layer := list(mlxLayer[0], mlxLayer[1].Renamed("l.weight.scale"), mlxLayer[2].Renamed("l.weight.bias"))
	floats := list(layer[0], member("l.weight.scale", "U8", 32, 4), layer[2])
	expectRefusals(t, map[string]refusal{
		"without settings":     {bare(layer...), "quant_type"},
		"without a group size": {bare(layer...).described("quant_type", "int4"), "group_size"},
		"of other bits":        {bare(layer...).described("quant_type", "int8", "group_size", "32"), "shape"},
		"of an unknown type":   {bare(layer...).described("quant_type", "nf4"), `"nf4"`},
		"FP4 with a bias":      {bare(floats...).described("quant_type", "nvfp4"), "l.weight.bias"},
	})
}

func TestRefusalsOfComfyUI(t *testing.T) {
	marked := func(mark string, members ...*tensor.Tensor) checkpoint {
		return bare(and(members, holding("l.comfy_quant", codec.U8, []byte(mark)...))...)
	}
	const tensorwise = `{"format": "int8_tensorwise"`
	ints := list(int8Layer[0], fp8Rows[1])
	expectRefusals(t, map[string]refusal{
		"a damaged mark":          {marked("{", ints...), "cannot be read"},
		"a long mark":             {marked(strings.Repeat(" ", 5000), ints...), "limit"},
		"no format":               {marked(`{"convrot": true, "per_row": true}`, ints...), `format ""`},
		"another format":          {marked(`{"format": "convrot_w4a4"}`, ints...), "convrot_w4a4"},
		"an unknown setting":      {marked(tensorwise+`, "params": {"smooth": 1}}`, ints...), "smooth"},
		"convrot as a number":     {marked(tensorwise+`, "convrot": 1}`, ints...), "neither true nor false"},
		"rotation of long groups": {marked(tensorwise+`, "convrot": true}`, ints...), "groups of 256"},
		"rotation of no power of 4": {
			marked(tensorwise+`, "convrot": true, "convrot_groupsize": 32}`, ints...),
			"groups of 32",
		},
		"rotated FP8":            {marked(`{"format": "float8_e4m3fn", "convrot": true}`, fp8Rows...), "convrot"},
		"more than was stored":   {marked(tensorwise+`, "orig_shape": [32, 65]}`, ints...), "orig_shape"},
		"blocks of another size": {marked(`{"format": "float8_e4m3fn_blockwise"}`, fp8Blocks...), "whole blocks"},
		"NVFP4 not in tiles":     {marked(`{"format": "nvfp4"}`, nvfp4Layer...), "not [128 4]"},
		"NVFP4 with smoothing": {
			marked(`{"format": "nvfp4"}`, and(tiledNVFP4, member("l.pre_quant_scale", "F16", 64))...),
			"pre_quant_scale",
		},
		"a layer that is not listed": {
			bare(nvfp4Layer...).described("_quantization_metadata", `{"layers": {"k": {"format": "nvfp4"}}}`),
			"does not list its layer",
		},
	})
}

func TestMistralsUnknownFormatsAreRefused(t *testing.T) {
	folder := source.Memory{"params.json": []byte(`{"quantization": {"qformat_weight": "fp8_other"}}`)}
	expectUndecoded(t, group(t, folder, fp8Rows), fp8Codes, "fp8_other")
}

func TestRefusalsOfOtherSchemes(t *testing.T) {
	expectRefusals(t, map[string]refusal{
		"HQQ":  {bare(member("l.W_q", "U8", 16, 64), member("l.scale", "F16", 32, 1)), "HQQ"},
		"EXL2": {bare(member("l.q_weight", "I32", 8, 32), member("l.q_scale", "I32", 2, 4)), "EXL2"},
		"EXL3": {bare(member("l.trellis", "I16", 4, 2, 64), member("l.suh", "F16", 64)), "EXL3"},
		"AQLM": {bare(member("l.codes", "I16", 32, 8, 1), member("l.codebooks", "F16", 1, 16, 1, 8)), "AQLM"},
		"quanto": {
			bare(member("l.weight._data", "F8_E4M3", 32, 64), member("l.weight._scale", "F16", 32, 1)),
			"quanto",
		},
		"torchao": {bare(member("l._weight_qdata", "I8", 32, 64), member("l._weight_scale", "F16", 32, 1)), "torchao"},
		"Marlin":  {bare(member("l.B", "I32", 4, 64), member("l.s", "F16", 2, 32)), "Marlin"},
		"EETQ":    {quantized(`"quant_method": "eetq"`, int8Layer[0], member("l.weight_scales", "F16", 64)), "eetq"},
		"BitNet": {
			quantized(`"quant_method": "bitnet"`, member("l.weight", "U8", 8, 64), member("l.weight_scale", "BF16", 1)),
			"bitnet",
		},
	})
}

func TestPastALimitAWeightIsRaw(t *testing.T) {
	var overrides, groups []string
	for i := range 64 {
		overrides = append(overrides, fmt.Sprintf(`"layer%d": {"group_size": %d}`, i, 100+i))
		groups = append(groups, fmt.Sprintf(`"%d": {"weights": {"group_size": %d}}`, i, 100+i))
	}
	empty := func(name string, typ *codec.Type, shape ...int64) *tensor.Tensor {
		return tensor.New(name, typ, shape, blob.Zeros(typ.Size(shape[0]*shape[len(shape)-1])))
	}
	const inputs = 1<<20 + 8
	for limit, c := range map[string]checkpoint{
		"limit of 16 MiB": quantized(gptq4+strings.Repeat(" ", 16<<20), gptqLayer...),
		"limit of 64":     quantized(gptq4+`, "dynamic": {`+strings.Join(overrides, ",")+"}", gptqLayer...),
		"more different settings": quantized(`"quant_method": "compressed-tensors", "config_groups": {`+
			strings.Join(groups, ",")+`, "fp8": {"weights": {"type": "float"}}}`, fp8Rows...),
		"limit of 1048576": quantized(gptq4+`, "group_size": -1`,
			empty("l.qweight", codec.I32, inputs/8, 8), empty("l.qzeros", codec.I32, 1, 1),
			empty("l.scales", codec.F16, 1, 8),
			tensor.New("l.g_idx", codec.I32, []int64{inputs}, blob.Zeros(4*inputs))),
	} {
		expectUndecoded(t, c.group(t), c.tensors[0], limit)
	}
}

func TestSettingsThatDisagreeAreRefused(t *testing.T) {
	folder := source.Memory{
		"config.json":          []byte(quantized(gptq4 + `, "checkpoint_format": "gptq"`).config),
		"quantize_config.json": []byte(`{"bits": 4, "checkpoint_format": "gptq_v2"}`),
	}
	expectUndecoded(t, group(t, folder, gptqLayer), gptqLayer[0], "disagree on checkpoint_format")
}

// Whichever member lies in another shard, the weight is either right or not decoded.
func TestNoMemberCanBeLeftOut(t *testing.T) {
	for _, fixture := range modeltest.Fixtures(t, "testdata/*") {
		whole := modeltest.Open(t, fixture.Source)
		stored, err := whole.Stored()
		if err != nil {
			t.Fatal(err)
		}
		for _, weight := range whole.Tensors {
			for _, absent := range weight.Members[min(1, len(weight.Members)):] {
				c := group(t, whole.Siblings,
					slices.DeleteFunc(slices.Clone(stored.Tensors), func(t *tensor.Tensor) bool { return t == absent }))
				got, ok := c.Tensor(weight.Members[0].Name)
				if !ok {
					got, _ = c.Tensor(weight.Name)
				}
				if values, err := got.Values(); err == nil &&
					modeltest.Digest(modeltest.Contents(t, values)) != fixture.Tensors[weight.Name].SHA256 {
					t.Errorf("%s: without %s, %s has other values", fixture.Name, absent.Name, got.Name)
				}
			}
		}
	}
}

// Layouts are what diff and hash go by, so whatever changes the values has to change the layout.
func TestALayoutTellsWeightsOfTheSameBytesApart(t *testing.T) {
	swapped := *ctLayer[1]
	swapped.Layout = tensor.LayoutBigEndian
	settings := ct(`"num_bits": 4, "group_size": 32`)
	plain := quantized(settings, ctLayer...).group(t).Tensors[0]
	other := quantized(settings, ctLayer[0], &swapped, ctLayer[2]).group(t).Tensors[0]
	if plain.Layout == other.Layout {
		t.Errorf("both byte orders of a scale have the layout %q", plain.Layout)
	}
}

func TestZeroPointsThatTheSettingsOmitAreStillMembers(t *testing.T) {
	layer := and(ctLayer, member("l.weight_zero_point", "I8", 32, 2))
	weight := quantized(ct(`"num_bits": 4, "group_size": 32`), layer...).group(t).Tensors[0]
	if _, err := weight.Values(); err != nil || len(weight.Members) != len(layer) {
		t.Errorf("the members are %q (error: %v)", names(weight.Members), err)
	}
}

func TestAnIndexGivesTheInputsOfPaddedWords(t *testing.T) {
	groups := slices.Concat(make([]int32, 32), slices.Repeat([]int32{1}, 29))
	weight := quantized(gptq4, and(gptqLayer, holding("l.g_idx", codec.I32, groups...))...).group(t).Tensors[0]
	if !slices.Equal(weight.Shape, []int64{32, 61}) {
		t.Errorf("got shape %v", weight.Shape)
	}
}
