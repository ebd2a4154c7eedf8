package family

import (
	"slices"

	"modelfs/formats/transform/hf/tokenizer"
)

var (
	postAttentionNorm = row("post_attention_norm.weight", "post_attention_layernorm.weight", width)

	gemmaNorms = []role{
		postAttentionNorm,
		row("ffn_norm.weight", "pre_feedforward_layernorm.weight", width),
		row("post_ffw_norm.weight", "post_feedforward_layernorm.weight", width),
	}
	gemmaSettings = decoder.with(noExperts, fixed("hidden_activation", "gelu_pytorch_tanh"),
		ignored("hidden_act", "sliding_window_size"), assumed("use_bidirectional_attention", false))
	gemmaDefaults = fields{
		"hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
		"num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096,
		"rms_norm_eps": 1e-6, tieField: true,
	}
)

func normsPlusOne(roles ...[]role) []role {
	return applying(plusOne, []string{"_norm."}, slices.Concat(roles...)...)
}

func gemma2() *family {
	return &family{
		classes: []string{"Gemma2ForCausalLM"}, modelTypes: []string{"gemma2"},
		architecture: "gemma2", tokenizer: tokenizer.Gemma, alwaysTied: true,
		outer: normsPlusOne(outer), block: normsPlusOne(attentionNorm, attention, gemmaNorms, mlp),
		settings: gemmaSettings.with(rotary{omitsUsualBase: true}.setting(),
			numberOr("attn_logit_softcapping", "attn_logit_softcapping", 50),
			numberOr("final_logit_softcapping", "final_logit_softcapping", 30),
			alternatingWindow(2, 4096), queryScale(46),
			setting{toHF: func(k *keys, _ fields) { k.only(localBaseKey, float64(ropeBase(k))) }}),
		defaults: gemmaDefaults.with(fields{
			"vocab_size": 256000, "max_position_embeddings": 8192,
			"attn_logit_softcapping": 50, "final_logit_softcapping": 30,
		}),
	}
}

func gemma3() *family {
	localRope := setting{
		toGGUF: func(c *config, k *keys) {
			rope := c.rope(slidingAttention)
			rope.only("rope_type", "default")
			rope.only("partial_rotary_factor", 1)
			k.setNumber(localBaseKey, rope.number("rope_theta"))
		},
		toHF: func(k *keys, out fields) { out["rope_local_base_freq"] = k.number(localBaseKey, usualRopeBase) },
	}
	return &family{
		classes:      []string{"Gemma3ForCausalLM", "Gemma3ForConditionalGeneration"},
		modelTypes:   []string{"gemma3_text", "gemma3"},
		architecture: "gemma3", tokenizer: tokenizer.Gemma, trimsVocabulary: true,
		outer: normsPlusOne(outer), block: normsPlusOne(attentionNorm, attention, headNorms, gemmaNorms, mlp),
		settings: gemmaSettings.with(rotary{}.setting(), localRope,
			numberOrNull("final_logit_softcapping", "final_logit_softcapping"),
			alternatingWindow(6, 0), queryScale(62)),
		defaults: gemmaDefaults.with(fields{
			"vocab_size": 262208, "max_position_embeddings": 131072, "rope_theta": 1e6,
		}),
	}
}

// queryScale is for the Gemmas in which llama.cpp scales queries by the head size, but by width/heads
// in the 27B model, which it tells by its layers.
func queryScale(layersOf27B int64) setting {
	const field = "query_pre_attn_scalar"
	scalar := func(a at) int64 {
		if layers(a) == layersOf27B {
			return width(a) / heads(a)
		}
		return headSize(a)
	}
	return setting{
		toGGUF: func(c *config, k *keys) { c.only(field, scalar(k.whole())) },
		toHF:   func(k *keys, out fields) { out[field] = scalar(k.whole()) },
	}
}
