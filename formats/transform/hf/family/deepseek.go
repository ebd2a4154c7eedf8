package family

import (
	"slices"

	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
)

// DeepSeek V2 and V3, Kimi K2 and GLM-4.7-Flash have latent attention: keys and values are made of
// one short vector, and only a part of each key rotates.

const queryRankKey = "attention.q_lora_rank"

func queryRank(a at) int64       { return a.optionalCount(queryRankKey) }
func hasQueryRank(a at) bool     { return queryRank(a) > 0 }
func latentRank(a at) int64      { return a.count("attention.kv_lora_rank", 0) }
func rotatedSize(a at) int64     { return a.count(dimensionsKey, 0) }
func latentRows(a at) int64      { return latentRank(a) + rotatedSize(a) }
func latentKeySize(a at) int64   { return a.count("attention.key_length_mla", 0) }
func stillSize(a at) int64       { return latentKeySize(a) - rotatedSize(a) }
func valueSize(a at) int64       { return a.count("attention.value_length_mla", 0) }
func latentQueryRows(a at) int64 { return heads(a) * latentKeySize(a) }
func valueRows(a at) int64       { return heads(a) * valueSize(a) }

var latentAttention = slices.Concat(
	where(not(hasQueryRank), row("attn_q.weight", "self_attn.q_proj.weight", latentQueryRows, width)),
	where(hasQueryRank,
		row("attn_q_a.weight", "self_attn.q_a_proj.weight", queryRank, width),
		row("attn_q_a_norm.weight", "self_attn.q_a_layernorm.weight", queryRank),
		row("attn_q_b.weight", "self_attn.q_b_proj.weight", latentQueryRows, queryRank)),
	[]role{
		row("attn_kv_a_mqa.weight", "self_attn.kv_a_proj_with_mqa.weight", latentRows, width),
		row("attn_kv_a_norm.weight", "self_attn.kv_a_layernorm.weight", latentRank),
		{
			hf: []string{"self_attn.kv_b_proj.weight"}, gguf: []string{"attn_k_b.weight", "attn_v_b.weight"},
			shapes: []dims{{heads, latentRank, stillSize}, {heads, valueSize, latentRank}},
			ops:    []op{headByHead, absorbed},
		},
		row("attn_output.weight", "self_attn.o_proj.weight", width, valueRows),
	})

func keyAndValueSize(a at) int64 { return stillSize(a) + valueSize(a) }
func keyAndValueRows(a at) int64 { return heads(a) * keyAndValueSize(a) }

var headByHead = reshaped(dims{keyAndValueRows, latentRank}, dims{heads, keyAndValueSize, latentRank})

// absorbed parts each head's keys from its values, and transposes them: llama.cpp applies them to the queries.
var absorbed = op{
	toGGUF: func(a at, both []*tensor.Tensor) ([]*tensor.Tensor, error) {
		keys, err := chain(both[0], slice(1, 0, stillSize(a)), ops.Transpose)
		if err != nil {
			return nil, err
		}
		values, err := ops.Slice(both[0], 1, stillSize(a), keyAndValueSize(a))
		return []*tensor.Tensor{keys, values}, err
	},
	toHF: func(_ at, apart []*tensor.Tensor) ([]*tensor.Tensor, error) {
		both, err := chain(apart[0], ops.Transpose,
			func(keys *tensor.Tensor) (*tensor.Tensor, error) { return ops.Concat(1, keys, apart[1]) })
		return []*tensor.Tensor{both}, err
	},
}

func deepSeek2() *family {
	return &family{
		classes: []string{"DeepseekV2ForCausalLM"}, modelTypes: []string{"deepseek_v2"}, architecture: "deepseek2",
		outer: outer, block: ownBlock(attentionNorm, latentAttention, mlpNorm, routedFeedForward),
		leftOut: []part{{draftPart, func(a at, _ string) bool { return isDraft(a) }}},
		settings: decoder.with(silu, latentSizes, queryRankSetting, latentRope(), vocabularyKey, withoutDrafts,
			setting{name: "attention.key_length"}, assumed("rope_interleave", true),
			ignored("num_nextn_predict_layers", "num_mtp_layers"),
			ignored("auto_map"), // DeepSeek's own code is what transformers took in
		).with(routing...).with(softmaxRouter),
		defaults: fields{
			"max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "q_lora_rank": 1536, "kv_lora_rank": 512,
			"qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
			"n_shared_experts": 2, "routed_scaling_factor": 1,
		},
	}
}

func deepSeek3() *family {
	f := deepSeek2()
	f.classes = []string{"DeepseekV3ForCausalLM", "KimiK25ForConditionalGeneration", "KimiVLForConditionalGeneration"}
	f.modelTypes = []string{"deepseek_v3", "kimi_k2"}
	f.claims = func(k *keys) bool { return at{k, denseLayers(k.whole())}.storedTensor(routerBiasName) != nil }
	f.block = slices.Concat(f.block, ownBlock(routerBias))
	f.leftOut = append(f.leftOut, under("the vision tower", "mm_projector."))
	f.settings = f.settings.with(sigmoidRouter(ifUnusual))
	f.defaults = f.defaults.with(fields{
		"max_position_embeddings": 4096, "n_shared_experts": 1, "routed_scaling_factor": 2.5,
		"n_group": 8, "topk_group": 4, "first_k_dense_replace": 3, "norm_topk_prob": true,
	})
	return f
}

// latentSizes are written as llama.cpp attends: with the short vector as the one head of keys and of values.
var latentSizes = setting{
	name: keyHeadCount.name,
	toGGUF: func(c *config, k *keys) {
		rank, rotated := c.count("kv_lora_rank"), c.count("qk_rope_head_dim")
		keySize := c.count("qk_nope_head_dim") + rotated
		c.only("num_key_value_heads", heads(k.whole()))
		c.only("qk_head_dim", keySize)
		c.has("head_dim") // which transformers overwrites
		k.setCount("attention.head_count_kv", 1)
		k.setCount("attention.kv_lora_rank", rank)
		k.setCount("attention.key_length", rank+rotated)
		k.setCount("attention.value_length", rank)
		k.setCount("attention.key_length_mla", keySize)
		k.setCount("attention.value_length_mla", c.count("v_head_dim"))
		k.setCount(dimensionsKey, rotated)
	},
	toHF: func(k *keys, out fields) {
		a := k.whole()
		out["num_key_value_heads"], out["kv_lora_rank"], out["v_head_dim"] = heads(a), latentRank(a), valueSize(a)
		out["qk_nope_head_dim"], out["qk_rope_head_dim"] = stillSize(a), rotatedSize(a)
		k.only("attention.head_count_kv", 1)
		k.only("attention.key_length", float64(latentRows(a)))
		k.only("attention.value_length", float64(latentRank(a)))
	},
}

// queryRankSetting minds that llama.cpp tells the models without a rank by their sizes,
// and needs the key in all others.
var queryRankSetting = setting{
	toGGUF: func(c *config, k *keys) {
		count, rank := layers(k.whole()), c.countOr(0, "q_lora_rank")
		if count != 26 && count != 27 && (count != 48 || k.vocabularySize != 128256) {
			k.setCount(queryRankKey, rank)
		} else if rank > 0 {
			c.refuse("q_lora_rank", "but llama.cpp takes a model of this many layers to have none")
		}
	},
	toHF: func(k *keys, out fields) {
		out["q_lora_rank"] = nil
		if hasQueryRank(k.whole()) {
			out["q_lora_rank"] = queryRank(k.whole())
		}
	},
}

// latentRope has YaRN as DeepSeek uses it: mscale_all_dim scales all of the attention, and mscale cancels
// it in the rope. The key holds a tenth of it.
func latentRope() setting {
	s := rotary{headSize: rotatedSize, ownMagnitude: true}.setting()
	usual := s
	s.toGGUF = func(c *config, k *keys) {
		usual.toGGUF(c, k)
		rope := c.rope(fullAttention)
		if rope.text("rope_type") != "yarn" {
			return
		}
		mscale := rope.number("mscale_all_dim")
		if rope.number("mscale") != mscale {
			rope.refuse("mscale", "but llama.cpp takes it to be mscale_all_dim")
		}
		k.setNumber(multiplierKey, 0.1*mscale)
	}
	s.toHF = func(k *keys, out fields) {
		usual.toHF(k, out)
		if scaling, _ := out["rope_scaling"].(fields); scaling["rope_type"] == "yarn" {
			mscale := rounded(10*float64(k.number(multiplierKey, 0)), 7)
			scaling["mscale"], scaling["mscale_all_dim"] = mscale, mscale
		}
	}
	return s
}
