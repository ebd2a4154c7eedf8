package family

import (
	"slices"

	"modelfs/formats/transform/hf/tokenizer"
)

// glmFlash computes what DeepSeek V3 does, so only its tokenizer tells its GGUF.
func glmFlash() *family {
	f := deepSeek3()
	f.classes, f.modelTypes, f.tokenizer = []string{"Glm4MoeLiteForCausalLM"}, []string{"glm4_moe_lite"}, tokenizer.GLM
	isV3 := f.claims
	f.claims = func(k *keys) bool { return isV3(k) && k.metadata.Text("tokenizer.ggml.pre") == "glm4" }
	f.settings = f.settings.with(listedDenseLayers)
	f.defaults = fields{
		"max_position_embeddings": 202752, "rms_norm_eps": 1e-5, "q_lora_rank": 768, "kv_lora_rank": 512,
		"qk_nope_head_dim": 192, "qk_rope_head_dim": 64, "v_head_dim": 256, "n_shared_experts": 1,
		"routed_scaling_factor": 1.8, "n_group": 1, "topk_group": 1, "first_k_dense_replace": 1, "norm_topk_prob": true,
	}
	return f
}

// listedDenseLayers is the list by which transformers finds GLM-4.7-Flash's dense layers. Without one it has one.
var listedDenseLayers = func() setting {
	const field = "mlp_layer_types"
	list := func(k *keys) []string { return eachLayer(k, either(isSparse, "sparse", "dense")) }
	return setting{
		toGGUF: func(c *config, k *keys) {
			given := c.texts(field)
			if given == nil {
				c.only("first_k_dense_replace", 1)
				return
			}
			k.setCount(denseLayersKey, int64(max(slices.Index(given, "sparse"), 0)))
			if !slices.Equal(given, list(k)) {
				c.refuse(field, "but llama.cpp needs the dense layers first")
			}
		},
		toHF: func(k *keys, out fields) { out[field] = list(k) },
	}
}()

// glmMoE is GLM-4.5 to 4.7: DeepSeek V3's experts with ordinary attention. The converter keeps its draft layer.
func glmMoE() *family {
	draft := slices.Concat([]role{
		row("nextn.eh_proj.weight", "eh_proj.weight", width, func(a at) int64 { return 2 * width(a) }),
		row("nextn.enorm.weight", "enorm.weight", width),
		row("nextn.hnorm.weight", "hnorm.weight", width),
	}, spare(
		row("nextn.embed_tokens.weight", "embed_tokens.weight", vocabulary, width),
		row("nextn.shared_head_head.weight", "shared_head.head.weight", vocabulary, width),
		row("nextn.shared_head_norm.weight", "shared_head.norm.weight", width),
	))
	layer := slices.Concat(attentionNorm, attention, optional("attention_bias", qkvBiases...),
		optional("use_qk_norm", headNorms...), []role{postAttentionNorm}, routedFeedForward, routerBias)
	return &family{
		classes: []string{"Glm4MoeForCausalLM"}, modelTypes: []string{"glm4_moe"},
		architecture: "glm4moe", tokenizer: tokenizer.GLM,
		outer: outer, block: slices.Concat(layer, where(isDraft, draft...)),
		settings: decoder.with(silu, rotary{partial: true}.setting(), keptDrafts, withoutDrafts).
			with(routing...).with(sigmoidRouter(always)),
		defaults: fields{
			"num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
			"partial_rotary_factor": 0.5, "n_shared_experts": 1, "routed_scaling_factor": 1,
			"n_group": 1, "topk_group": 1, "first_k_dense_replace": 1,
			"norm_topk_prob": true, "attention_bias": false, "use_qk_norm": false,
		},
	}
}

// keptDrafts counts the draft layers among the layers, unless transformers has dropped them in saving the model.
var keptDrafts = setting{
	toGGUF: func(c *config, k *keys) {
		count, drafts := layers(k.whole()), c.countOr(0, "num_nextn_predict_layers", "num_mtp_layers")
		if !(at{k, count}).holds("", "eh_proj.weight") {
			drafts = 0
		}
		k.setCount("block_count", count+drafts)
		k.setCount(draftLayersKey, drafts)
	},
	toHF: func(k *keys, out fields) { out["num_nextn_predict_layers"] = k.optionalCount(draftLayersKey) },
}
