package hf

import "slices"

// The names and changes in this file are those of llama.cpp's convert_hf_to_gguf.py. The fixed
// settings and the fallbacks are what llama.cpp computes with where GGUF records nothing.

const (
	embeddingName   = "token_embd.weight"
	headName        = "output.weight"
	ropeFactorsName = "rope_freqs.weight"
)

// row is a required tensor with its names in GGUF and in transformers.
func row(gguf, hf string, change change, shape ...size) role {
	return role{gguf: gguf, hf: hf, shape: shape, change: change}
}

// families returns the table, by GGUF's name for the architecture.
func families() map[string]*family {
	var (
		head  = role{gguf: headName, hf: "lm_head.weight", shape: dims{vocabulary, width}, option: untied}
		outer = []role{
			row(embeddingName, "embed_tokens.weight", unchanged, vocabulary, width),
			row("output_norm.weight", "norm.weight", plusOne, width),
			head,
		}
		attention = []role{
			row("attn_norm.weight", "input_layernorm.weight", plusOne, width),
			row("attn_q.weight", "self_attn.q_proj.weight", interleaved, queryRows, width),
			row("attn_k.weight", "self_attn.k_proj.weight", interleaved, keyRows, width),
			row("attn_v.weight", "self_attn.v_proj.weight", unchanged, keyRows, width),
			row("attn_output.weight", "self_attn.o_proj.weight", unchanged, width, queryRows),
		}
		qkvBiases = []role{
			row("attn_q.bias", "self_attn.q_proj.bias", interleaved, queryRows),
			row("attn_k.bias", "self_attn.k_proj.bias", interleaved, keyRows),
			row("attn_v.bias", "self_attn.v_proj.bias", unchanged, keyRows),
		}
		attentionBiases = optional("attention_bias", append(slices.Clone(qkvBiases),
			row("attn_output.bias", "self_attn.o_proj.bias", unchanged, width)))
		headNorms = []role{
			row("attn_q_norm.weight", "self_attn.q_norm.weight", plusOne, headSize),
			row("attn_k_norm.weight", "self_attn.k_norm.weight", plusOne, headSize),
		}
		mlpNorm    = []role{row("ffn_norm.weight", "post_attention_layernorm.weight", unchanged, width)}
		gemmaNorms = []role{
			row("post_attention_norm.weight", "post_attention_layernorm.weight", plusOne, width),
			row("ffn_norm.weight", "pre_feedforward_layernorm.weight", plusOne, width),
			row("post_ffw_norm.weight", "post_feedforward_layernorm.weight", plusOne, width),
		}
		mlp = []role{
			row("ffn_gate.weight", "mlp.gate_proj.weight", unchanged, hidden, width),
			row("ffn_up.weight", "mlp.up_proj.weight", unchanged, hidden, width),
			row("ffn_down.weight", "mlp.down_proj.weight", unchanged, width, hidden),
		}
		mlpBiases = optional("mlp_bias", []role{
			row("ffn_gate.bias", "mlp.gate_proj.bias", unchanged, hidden),
			row("ffn_up.bias", "mlp.up_proj.bias", unchanged, hidden),
			row("ffn_down.bias", "mlp.down_proj.bias", unchanged, width),
		})
		mixture = []role{
			row("ffn_gate_inp.weight", "mlp.gate.weight", unchanged, experts, width),
			row("ffn_gate_exps.weight", "gate_proj.weight", stacked, experts, expertHidden, width),
			row("ffn_up_exps.weight", "up_proj.weight", stacked, experts, expertHidden, width),
			row("ffn_down_exps.weight", "down_proj.weight", stacked, experts, width, expertHidden),
		}

		common = config{
			"vocab_size": vocabulary, "hidden_size": width, "intermediate_size": hidden,
			"num_hidden_layers": layers, "num_attention_heads": heads, "num_key_value_heads": keyHeads,
			"head_dim": headSize, "max_position_embeddings": positions,
			"rms_norm_eps": recorded{key: "attention.layer_norm_rms_epsilon"},
		}
		silu = common.with(config{"hidden_act": "silu"})
		gelu = common.with(config{"hidden_activation": "gelu_pytorch_tanh"})
	)
	return map[string]*family{
		"llama": {
			modelTypes: []string{"llama", "mistral"}, class: "LlamaForCausalLM",
			base: "model.", layer: "layers.", changes: interleaved,
			outer: outer, block: slices.Concat(attention, attentionBiases, mlpNorm, mlp, mlpBiases),
			config: silu, rotary: true, ropeFactors: true,
		},
		"qwen2": {
			modelTypes: []string{"qwen2"}, class: "Qwen2ForCausalLM",
			base: "model.", layer: "layers.",
			outer: outer, block: slices.Concat(attention, qkvBiases, mlpNorm, mlp),
			config: silu, rotary: true,
		},
		"qwen3": {
			modelTypes: []string{"qwen3"}, class: "Qwen3ForCausalLM",
			base: "model.", layer: "layers.",
			outer: outer, block: slices.Concat(attention, attentionBiases, headNorms, mlpNorm, mlp),
			config: silu, rotary: true,
		},
		"qwen3moe": {
			modelTypes: []string{"qwen3_moe"}, class: "Qwen3MoeForCausalLM",
			base: "model.", layer: "layers.", changes: stacked,
			outer: outer, block: slices.Concat(attention, attentionBiases, headNorms, mlpNorm, mixture),
			config: silu.with(config{
				"num_experts": experts, "num_experts_per_tok": expertsUsed,
				"moe_intermediate_size": expertHidden, "norm_topk_prob": true,
			}),
			rotary: true,
		},
		"gemma2": {
			modelTypes: []string{"gemma2"}, class: "Gemma2ForCausalLM",
			base: "model.", layer: "layers.", changes: plusOne,
			outer: outer, block: slices.Concat(attention, gemmaNorms, mlp),
			config: gelu.with(config{
				"attn_logit_softcapping":  recorded{"attn_logit_softcapping", 50},
				"final_logit_softcapping": recorded{"final_logit_softcapping", 30},
			}),
			rotary: true, sliding: &sliding{period: 2, window: 4096, layersOf27B: 46},
		},
		"gemma3": {
			modelTypes: []string{"gemma3_text"}, class: "Gemma3ForCausalLM",
			base: "model.", layer: "layers.", changes: plusOne,
			outer: outer, block: slices.Concat(attention, headNorms, gemmaNorms, mlp),
			config: gelu.with(config{"final_logit_softcapping": recordedOrNull("final_logit_softcapping")}),
			rotary: true, sliding: &sliding{period: 6, ropeBase: 10000, layersOf27B: 62}, trimsVocabulary: true,
		},
		"gpt2": {
			modelTypes: []string{"gpt2"}, class: "GPT2LMHeadModel",
			base: "transformer.", layer: "h.", changes: transposed,
			outer: []role{
				row(embeddingName, "wte.weight", unchanged, vocabulary, width),
				row("position_embd.weight", "wpe.weight", unchanged, positions, width),
				row("output_norm.weight", "ln_f.weight", unchanged, width),
				row("output_norm.bias", "ln_f.bias", unchanged, width),
				head,
			},
			block: []role{
				row("attn_norm.weight", "ln_1.weight", unchanged, width),
				row("attn_norm.bias", "ln_1.bias", unchanged, width),
				row("attn_qkv.weight", "attn.c_attn.weight", transposed, qkvRows, width),
				row("attn_qkv.bias", "attn.c_attn.bias", unchanged, qkvRows),
				row("attn_output.weight", "attn.c_proj.weight", transposed, width, queryRows),
				row("attn_output.bias", "attn.c_proj.bias", unchanged, width),
				row("ffn_norm.weight", "ln_2.weight", unchanged, width),
				row("ffn_norm.bias", "ln_2.bias", unchanged, width),
				row("ffn_up.weight", "mlp.c_fc.weight", transposed, hidden, width),
				row("ffn_up.bias", "mlp.c_fc.bias", unchanged, hidden),
				row("ffn_down.weight", "mlp.c_proj.weight", transposed, width, hidden),
				row("ffn_down.bias", "mlp.c_proj.bias", unchanged, width),
			},
			config: config{
				"vocab_size": vocabulary, "n_embd": width, "n_inner": hidden, "n_layer": layers, "n_head": heads,
				"n_positions": positions, "n_ctx": positions, "activation_function": "gelu_new",
				"layer_norm_epsilon": recorded{key: "attention.layer_norm_epsilon"},
			},
		},
	}
}
