package family

import "slices"

func qwen2() *family {
	return &family{
		classes: []string{"Qwen2ForCausalLM", "Qwen2Model"}, modelTypes: []string{"qwen2"}, architecture: "qwen2",
		outer: outer, block: slices.Concat(attentionNorm, attention, qkvBiases, mlpNorm, mlp),
		settings: decoder.with(silu, rotary{}.setting(), noExperts, noWindow,
			assumed("use_mrope", false), ignored("attention_bias")),
		defaults: fields{"num_key_value_heads": 32, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6},
	}
}

func qwen3() *family {
	return &family{
		classes: []string{"Qwen3ForCausalLM", "Qwen3Model"}, modelTypes: []string{"qwen3"}, architecture: "qwen3",
		outer: outer, block: slices.Concat(attentionNorm, attention, attentionBiases, headNorms, mlpNorm, mlp),
		settings: decoder.with(silu, rotary{}.setting(), noExperts, noWindow, assumed("attention_bias", false)),
		defaults: qwen2().defaults.with(fields{"head_dim": 128}),
	}
}

func qwen3MoE() *family {
	dense := qwen3()
	return &family{
		classes: []string{"Qwen3MoeForCausalLM"}, modelTypes: []string{"qwen3_moe"}, architecture: "qwen3moe",
		outer: outer, block: slices.Concat(attentionNorm, attention, attentionBiases, headNorms, mlpNorm, mixture),
		settings: dense.settings.with(expertCounts("num_experts", "num_local_experts"),
			sized("expert_feed_forward_length", expertHidden, "moe_intermediate_size"),
			fixed("norm_topk_prob", true), assumed("decoder_sparse_step", 1), assumed("mlp_only_layers", []any{}),
			assumed("qkv_bias", false), assumed("use_qk_norm", true),
			assumed("shared_expert_intermediate_size", 0), unused("expert_shared_feed_forward_length", 0)),
		defaults: qwen2().defaults.with(fields{"num_key_value_heads": 4, "norm_topk_prob": false}),
	}
}

func qwen3VL() *family {
	return textOfQwen3VL(qwen3(), "qwen3vl", "Qwen3VLForConditionalGeneration", "qwen3_vl_text")
}

func qwen3VLMoE() *family {
	f := textOfQwen3VL(qwen3MoE(), "qwen3vlmoe", "Qwen3VLMoeForConditionalGeneration", "qwen3_vl_moe_text")
	f.settings = f.settings.with(headSizeKeys(always))
	f.defaults = f.defaults.with(fields{"num_key_value_heads": 16, "norm_topk_prob": true})
	return f
}

// textOfQwen3VL adds what only images need. On text the model is a Qwen3, which a GGUF therefore becomes.
func textOfQwen3VL(f *family, architecture, class, modelType string) *family {
	const deepstackKey = "n_deepstack_layers"
	deepstack := setting{
		toGGUF: func(c *config, k *keys) {
			indexes, _ := c.whole.Object("vision_config")["deepstack_visual_indexes"].([]any)
			k.setCount(deepstackKey, int64(len(indexes)))
		},
		toHF: func(k *keys, _ fields) { k.lookup(deepstackKey) },
	}
	f.architecture = architecture
	f.classes, f.modelTypes = []string{f.classes[0], class}, []string{f.modelTypes[0], modelType}
	f.settings = f.settings.with(ropeSections(24, 20, 20), deepstack)
	f.defaults = f.defaults.with(fields{"max_position_embeddings": 128000, "rope_theta": 5e5})
	return f
}
