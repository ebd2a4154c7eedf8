package family

import (
	"slices"

	"modelfs/formats/transform/hf/tokenizer"
)

// llamaBlock returns a layer of these roles besides attention, with the rows of q and k in llama.cpp's order.
func llamaBlock(more ...[]role) []role {
	roles := slices.Concat(append([][]role{attentionNorm, attention, mlpNorm}, more...)...)
	return applying(interleaved, []string{"attn_q.", "attn_k."}, roles...)
}

// likeLlama are the settings that the converter writes for Llama and its kin.
func likeLlama(rope rotary) settings {
	rope.writesDimensions = true
	return decoder.with(silu, rope.setting(), vocabularyKey)
}

func llama() *family {
	return &family{
		classes: []string{"LlamaForCausalLM", "LLaMAForCausalLM", "LlamaModel"}, modelTypes: []string{"llama"},
		architecture: "llama", tokenizer: tokenizer.Llama,
		outer: outer, block: llamaBlock(attentionBiases, mlp, mlpBiases),
		settings: likeLlama(rotary{llama3: true}).with(headSizeKeys(always), noExperts),
		defaults: fields{"max_position_embeddings": 2048, "rms_norm_eps": 1e-6},
	}
}

var mistralDefaults = fields{
	"num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "sliding_window": 4096,
}

// mistral differs from llama only by its window, so a GGUF without one is a llama.
func mistral() *family {
	return &family{
		classes:      []string{"MistralForCausalLM", "MistralModel", "MinistralForCausalLM"},
		modelTypes:   []string{"mistral", "ministral"},
		architecture: "llama", tokenizer: tokenizer.Llama,
		claims: func(k *keys) bool { return k.isSet(windowKey) },
		outer:  outer, block: llamaBlock(mlp),
		settings: likeLlama(rotary{llama3: true}).with(headSizeKeys(always), noExperts, windowOfAllLayers),
		defaults: mistralDefaults,
	}
}

func mixtral() *family {
	return &family{
		classes: []string{"MixtralForCausalLM"}, modelTypes: []string{"mixtral"},
		architecture: "llama", tokenizer: tokenizer.Llama,
		claims: func(k *keys) bool { return k.isSet("expert_count") },
		outer:  outer, block: llamaBlock(mixtureOf("block_sparse_moe.", "w1", "w3", "w2")),
		settings: likeLlama(rotary{llama3: true}).with(expertCounts("num_local_experts"), windowOfAllLayers),
		defaults: mistralDefaults.with(fields{"rms_norm_eps": 1e-5, "rope_theta": 1e6, "sliding_window": nil}),
	}
}

// mistral3 is the text model of Mistral Small 3.1 and later.
func mistral3() *family {
	f := mistral()
	f.classes = []string{"MistralForCausalLM", "Mistral3ForConditionalGeneration"}
	f.architecture, f.claims, f.tiedInWrapper = "mistral3", nil, true
	f.settings = f.settings.with(rotary{writesDimensions: true, readsBetas: true}.setting())
	return f
}

func ministral3() *family {
	const temperatureKey = "attention.temperature_scale"
	temperature := setting{
		name: temperatureKey,
		toGGUF: func(c *config, k *keys) {
			rope := c.rope(fullAttention)
			rope.only("rope_type", "yarn") // which alone records the context after which queries grow
			k.setNumber(temperatureKey, rope.real("llama_4_scaling_beta"))
		},
		toHF: func(k *keys, out fields) {
			scaling, ok := out["rope_scaling"].(fields)
			if !ok || scaling["rope_type"] != "yarn" {
				k.refuse(temperatureKey, "which transformers can follow only together with YaRN")
				return
			}
			scaling["llama_4_scaling_beta"], scaling["rope_theta"] = k.numberOrZero(temperatureKey), out["rope_theta"]
		},
	}
	f := mistral3()
	f.classes = []string{"Ministral3ForCausalLM", "Mistral3ForConditionalGeneration"}
	f.modelTypes = []string{"ministral3"}
	f.claims = func(k *keys) bool { return k.has(temperatureKey) }
	rope := rotary{writesDimensions: true, readsBetas: true, readsMultiplier: true}
	f.settings = f.settings.with(rope.setting(), temperature)
	f.defaults = fields{
		"num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 262144, "rms_norm_eps": 1e-5,
	}
	return f
}

func granite() *family {
	f := llama()
	f.classes, f.modelTypes, f.architecture = []string{"GraniteForCausalLM"}, []string{"granite"}, "granite"
	usesRope := setting{toHF: func(k *keys, _ fields) { k.only("rope.scaling.finetuned", 1) }}
	f.settings = f.settings.with(headSizeKeys(ifUnusual), usesRope,
		number("attention.scale", "attention_multiplier"),
		numberOr("embedding_scale", "embedding_multiplier", 1),
		numberOr("residual_scale", "residual_multiplier", 1),
		number("logit_scale", "logits_scaling"))
	f.defaults = f.defaults.with(fields{
		"attention_multiplier": 1, "embedding_multiplier": 1, "residual_multiplier": 1, "logits_scaling": 1,
	})
	return f
}

func smolLM3() *family {
	const period = 4 // llama.cpp leaves the rope out of every fourth layer, whatever a key says
	ropeless := setting{
		toGGUF: func(c *config, k *keys) {
			interval := c.count("no_rope_layer_interval")
			usesRope := c.numbers("no_rope_layers")
			for layer := range min(layers(k.whole()), maxLayers) {
				uses := (layer+1)%interval != 0
				if usesRope != nil {
					uses = layer < int64(len(usesRope)) && usesRope[layer] != 0
				}
				if uses != ((layer+1)%period != 0) {
					c.refuse(c.first("no_rope_layers", "no_rope_layer_interval"),
						"but llama.cpp leaves the rope out of every fourth layer")
				}
			}
		},
		toHF: func(k *keys, out fields) {
			const key = "attention.rope_pattern" // which later converters write
			out["no_rope_layer_interval"] = period
			isUnusual := func(a at) bool { return a.ownFlag(key) != ((a.layer+1)%period != 0) }
			if k.has(key) && slices.Contains(eachLayer(k, isUnusual), true) {
				k.refuse(key, "but llama.cpp leaves the rope out of every fourth layer")
			}
		},
	}
	return &family{
		classes: []string{"SmolLM3ForCausalLM"}, modelTypes: []string{"smollm3"},
		architecture: "smollm3", tokenizer: tokenizer.Llama,
		outer: outer, block: llamaBlock(mlp),
		settings: likeLlama(rotary{}).with(noExperts, noWindow, ropeless),
		defaults: fields{
			"num_key_value_heads": 4, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 2e6,
			"no_rope_layer_interval": period, tieField: true,
		},
	}
}
