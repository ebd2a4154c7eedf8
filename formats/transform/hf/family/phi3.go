package family

import (
	"math"
	"slices"

	"modelfs/formats/transform/hf/tokenizer"
)

func phi3() *family {
	gateAndUp := func(a at) int64 { return 2 * hidden(a) }
	window := windowOfAllLayers
	window.toGGUF = func(c *config, k *keys) {
		k.setCount(windowKey, c.countOr(0, "sliding_window")) // llama.cpp tells Phi-4 by the 0
		windowOfAllLayers.toGGUF(c, k)
	}
	return &family{
		classes: []string{"Phi3ForCausalLM"}, modelTypes: []string{"phi3"},
		architecture: "phi3", tokenizer: tokenizer.Phi3,
		outer: outer,
		block: slices.Concat(attentionNorm, mlpNorm, []role{
			row("attn_qkv.weight", "self_attn.qkv_proj.weight", qkvRows, width),
			row("attn_output.weight", "self_attn.o_proj.weight", width, queryRows),
			row("ffn_up.weight", "mlp.gate_up_proj.weight", gateAndUp, width),
			row("ffn_down.weight", "mlp.down_proj.weight", width, hidden),
		}),
		settings: decoder.with(silu, headSizeKeys(ifUnusual), longRope, window, noExperts,
			assumed("lm_head_bias", false), assumed("full_attn_mod", 1), assumed("interpolate_factor", 1),
			ignored("auto_map")), // Microsoft's own code is what transformers took in
		defaults: fields{"max_position_embeddings": 4096, originalContextField: 4096, "rms_norm_eps": 1e-5},
	}
}

// longRopeLists pairs LongRoPE's lists of divisors with the tensors that hold them.
var longRopeLists = []struct{ field, tensor string }{
	{"long_factor", "rope_factors_long.weight"},
	{"short_factor", "rope_factors_short.weight"},
}

// longRope is Phi-3's rope, which may be on a part of each head, and scaled by LongRoPE.
var longRope = setting{
	name:    ropeSetting,
	tensors: []string{longRopeLists[0].tensor, longRopeLists[1].tensor},
	toGGUF: func(c *config, k *keys) {
		rope, a := c.rope(fullAttention), k.whole()
		original, dimensions := rope.count(originalContextField), rotatedValues(rope, headSize(a))
		k.setCount(originalContextKey, original)
		k.setCount(dimensionsKey, dimensions)
		k.setNumber(baseKey, rope.number("rope_theta"))
		rope.only("rope_type", "default", "longrope", "su", "yarn") // the last two are older names
		if rope.text("rope_type") == "default" {
			return
		}
		factor := rope.numberOr(float64(positions(a))/float64(original), "factor")
		k.setNumber(magnitudeKey, rope.numberOr(longRopeMagnitude(factor, original), "attention_factor"))
		for _, list := range longRopeLists {
			divisors := rope.numbers(list.field)
			if int64(len(divisors)) != dimensions/2 {
				rope.refuse(list.field, "not one number for every two values that rotate")
			}
			k.addTensor(list.tensor, divisors)
		}
	},
	toHF: func(k *keys, out fields) {
		a := k.whole()
		original, dimensions := k.count(originalContextKey, positions(a)), k.count(dimensionsKey, headSize(a))
		out[originalContextField], out["rope_theta"], out["rope_scaling"] = original, ropeBase(k), nil
		out["partial_rotary_factor"] = rotatedShare(k, dimensions, headSize(a))
		if !k.hasTensor(longRopeLists[0].tensor) {
			k.only(magnitudeKey, 1)
			return
		}
		scaling := fields{"type": "longrope"}
		for _, list := range longRopeLists {
			var divisors []float
			for _, divisor := range k.tensor(list.tensor, dimensions/2) {
				divisors = append(divisors, rounded(float64(divisor), -1))
			}
			scaling[list.field] = divisors
		}
		usual := longRopeMagnitude(float64(positions(a))/float64(original), original)
		if magnitude := k.number(magnitudeKey, 1); float32(magnitude) != float32(usual) {
			scaling["attention_factor"] = magnitude
		}
		out["rope_scaling"] = scaling
	},
}

func longRopeMagnitude(factor float64, originalContext int64) float64 {
	if factor <= 1 {
		return 1
	}
	return math.Sqrt(1 + math.Log(factor)/math.Log(float64(originalContext)))
}
