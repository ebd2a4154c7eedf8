package grouped_test

import (
	"bytes"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

const modelOpt = `"quant_method": "modelopt", "quant_algo": "NVFP4"`

// Layers whose scales are a whole tile, as they are if swizzled.
var (
	tiledNVFP4 = list(member("l.weight", "U8", 128, 32), member("l.weight_scale", "F8_E4M3", 128, 4), nvfp4Layer[2])
	tiledMXFP8 = list(member("l.weight", "F8_E4M3", 128, 128), member("l.weight_scale", "U8", 128, 4))
)

// embedding returns the checkpoint with settings in its own metadata.
func (c checkpoint) embedding(settings string) checkpoint {
	c.embedded = "{" + settings + "}"
	return c
}

func TestScalesThatMayBeSwizzledAreRefused(t *testing.T) {
	expectRefusals(t, map[string]refusal{
		"NVFP4 without settings": {bare(tiledNVFP4...), "swizzled as ComfyUI's"},
		"NVFP4 in a float's config": {
			withConfig(`{"model_type": "flux"}`, tiledNVFP4...),
			"swizzled as ComfyUI's",
		},
		"NVFP4 exported as one file":     {bare(tiledNVFP4...).embedding(modelOpt), "in its metadata"},
		"the same, with its config.json": {quantized(modelOpt, tiledNVFP4...).embedding(modelOpt), "in its metadata"},
		"MXFP8 without settings":         {bare(tiledMXFP8...), "swizzled as ComfyUI's"},
	})
}

func TestScalesInOrderAreDecoded(t *testing.T) {
	for name, c := range map[string]checkpoint{
		"NVFP4 with settings":     quantized(modelOpt, tiledNVFP4...),
		"MXFP8 with settings":     quantized(`"quant_method": "mxfp8"`, tiledMXFP8...),
		"NVFP4 in part of a tile": bare(nvfp4Layer...),
		"MXFP8 in half a tile":    bare(member("l.weight", "F8_E4M3", 128, 64), member("l.weight_scale", "U8", 128, 2)),
	} {
		if _, err := c.group(t).Tensors[0].Values(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSettingsInTheModelsMetadata(t *testing.T) {
	got := bare(fp8Blocks...).embedding(blocks).weight(t)
	if !bytes.Equal(modeltest.Contents(t, got), modeltest.Contents(t, quantized(blocks, fp8Blocks...).weight(t))) {
		t.Error("the values differ from those under the same config.json")
	}
	expectRefusals(t, map[string]refusal{
		"another method": {bare(fp8Rows...).embedding(`"quant_method": "quark"`), `"quark"`},
		"a lone shard":   {bare(fp8Codes).embedding(blocks), "scale is not here"},
		"damaged":        {bare(fp8Rows...).embedding("'quant_method'"), "quantization_config cannot be read"},
		"another format": {
			quantized(gptq4+`, "format": "gptq"`, gptqLayer...).embedding(`"format": "gptq_v2"`),
			"on format",
		},
		"not config's method": {quantized(blocks, fp8Rows...).embedding(`"quant_method": "quark"`), "on quant_method"},
	})
}

func TestNoSettingThatChangesTheValuesIsIgnored(t *testing.T) {
	const fp4 = `"type": "float", "num_bits": 4, "group_size": 32`
	mxfp4 := list(member("l.weight_packed", "U8", 32, 32), member("l.weight_scale", "U8", 32, 2))
	squares := list(member("e.down_proj", "F8_E4M3", 2, 8, 8), member("e.down_proj_weight_scale", "F32", 2, 8))
	nested := and(nf4Layer(`{"quant_type": "nf4", "shape": [2, 64], "blocksize": 64, "nested_blocksize": 256}`),
		member("l.weight.nested_absmax", "F32", 1), member("l.weight.nested_quant_map", "F32", 256))
	repacked := nf4Layer(`{"quant_type": "nf4", "shape": [2, 64], "blocksize": 64, "packing_format_for_cpu": true}`)
	ownFormat := strings.Replace(ct(fp4), `"weights"`, `"format": "lut-a", "weights"`, 1)
	expectRefusals(t, map[string]refusal{
		"a group's own format": {quantized(ownFormat, mxfp4...), `the format "lut-a"`},
		"a damaged config":     {withConfig(`{"quantization_config": {`, fp8Rows...), "config.json cannot be read"},
		"an unknown format": {
			quantized(ct(`"num_bits": 4, "group_size": 32`)+`, "format": "tiled"`, ctLayer...), `the format "tiled"`,
		},
		"FP4 of an unknown format": {quantized(ct(fp4)+`, "format": "lut-b"`, mxfp4...), `the format "lut-b"`},
		"FP4 in sub-blocks": {
			quantized(ct(fp4+`, "sub_block_structure": [1, 8]`), mxfp4...),
			"sub_block",
		},
		"integers that look like FP4":     {quantized(ct(`"num_bits": 4, "group_size": 32`), mxfp4...), "no settings"},
		"square experts of ModelOpt":      {quantized(`"quant_method": "modelopt"`, squares...), "shape [2 8]"},
		"square experts without settings": {bare(squares...), "shape [2 8]"},
		"NF4 with an unknown key":         {bare(repacked...), "packing_format_for_cpu"},
		"NF4 without its offset":          {bare(nested...), "nested_offset"},
	})
}

func TestFP8IsScaledOrNotForEachSubmodel(t *testing.T) {
	cast := func(layer string) *tensor.Tensor { return fp8Codes.Renamed(layer + ".weight") }
	scaled := func(layer string) []*tensor.Tensor { return list(cast(layer), member(layer+".scale_weight", "F32")) }
	marker := member("te.scaled_fp8", "F8_E4M3", 0)
	beside := func(layer string, others ...*tensor.Tensor) checkpoint {
		return bare(and(list(cast(layer)), others...)...)
	}
	for name, c := range map[string]checkpoint{
		"by its name":   beside("conditioner.embedders.0.q", scaled("conditioner.embedders.1.q")...),
		"by the marker": beside("dit.q", and(scaled("te.q"), marker)...),
		"whatever the file's settings": beside("text_encoders.t5.q", scaled("model.diffusion_model.q")...).
			embedding(`"quant_algo": "FP8"`),
	} {
		if got := c.group(t).Tensors[0]; got != c.tensors[0] {
			t.Errorf("%s: %s is not left as it is", name, got.Name)
		}
	}
	const reason = "its own is not here"
	expectRefusals(t, map[string]refusal{
		"in the same submodel":   {beside("text_encoders.t5.k", scaled("text_encoders.t5.q")...), reason},
		"under the same marker":  {beside("te.block.k", and(scaled("te.q"), marker)...), reason},
		"in a model of one part": {beside("lm_head", scaled("model.layers.0.q")...), reason},
	})
}

func TestAnIndexThatIsNoReorderingFailsTheRead(t *testing.T) {
	endingIn := func(group int32) []int32 {
		index := make([]int32, 64)
		for i := range index {
			index[i] = int32(i / 32)
		}
		index[63] = group
		return index
	}
	for reason, index := range map[string][]int32{
		"puts input 63 in group -1": endingIn(-1),
		"puts input 63 in group 2":  endingIn(2),
		"puts 33 inputs in group 0": endingIn(0),
		"puts 64 inputs in group 0": make([]int32, 64),
	} {
		gIdx := holding("l.g_idx", codec.I32, index...)
		for _, c := range []checkpoint{
			quantized(gptq4, and(gptqLayer, gIdx)...),
			quantized(ct(`"num_bits": 4, "group_size": 32`), and(ctLayer, gIdx.Renamed("l.weight_g_idx"))...),
		} {
			if err := blob.Fill(c.weight(t), make([]byte, 4), 0); err == nil || !strings.Contains(err.Error(), reason) {
				t.Errorf("got error %v, want %q", err, reason)
			}
		}
	}
}

func TestAnotherProgramsParamsAreNoSettings(t *testing.T) {
	for _, text := range []string{"[1, 2]", "lr=1", `{"quantization": "none"}`} {
		stored := []*tensor.Tensor{member("a.weight", "F8_E4M3", 2, 4), member("a.weight_scale", "F32")}
		if _, err := group(t, source.Memory{"params.json": []byte(text)}, stored).Tensors[0].Values(); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}
