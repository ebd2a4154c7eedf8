package hf

import "slices"

// The names and changes in this file are those of llama.cpp's convert_hf_to_gguf.py. The fixed
// settings and the fallbacks are what llama.cpp computes with where GGUF records nothing.

const (
	embeddingName   = "token_embd.weight"
	headName        = "output.weight"
	originalHead    = "lm_head.weight"
	ropeFactorsName = "rope_freqs.weight"
)

// families returns the table, by GGUF's name for the architecture.
func families() map[string]*family {
	var (
		head  = role{gguf: headName, hf: originalHead, shape: dims{vocabulary, width}, option: untied}
		outer = []role{
			{gguf: embeddingName, hf: "embed_tokens.weight", shape: dims{vocabulary, width}},
			{gguf: "output_norm.weight", hf: "norm.weight", shape: dims{width}, change: plusOne},
			head,
		}
		attention = []role{
			{gguf: "attn_norm.weight", hf: "input_layernorm.weight", shape: dims{width}, change: plusOne},
			{gguf: "attn_q.weight", hf: "self_attn.q_proj.weight", shape: dims{queryRows, width}, change: interleaved},
			{gguf: "attn_k.weight", hf: "self_attn.k_proj.weight", shape: dims{keyRows, width}, change: interleaved},
			{gguf: "attn_v.weight", hf: "self_attn.v_proj.weight", shape: dims{keyRows, width}},
			{gguf: "attn_output.weight", hf: "self_attn.o_proj.weight", shape: dims{width, queryRows}},
		}
		qkvBiases = []role{
			{gguf: "attn_q.bias", hf: "self_attn.q_proj.bias", shape: dims{queryRows}, change: interleaved},
			{gguf: "attn_k.bias", hf: "self_attn.k_proj.bias", shape: dims{keyRows}, change: interleaved},
			{gguf: "attn_v.bias", hf: "self_attn.v_proj.bias", shape: dims{keyRows}},
		}
		attentionBiases = optional("attention_bias", append(slices.Clone(qkvBiases),
			role{gguf: "attn_output.bias", hf: "self_attn.o_proj.bias", shape: dims{width}}))
		headNorms = []role{
			{gguf: "attn_q_norm.weight", hf: "self_attn.q_norm.weight", shape: dims{headSize}, change: plusOne},
			{gguf: "attn_k_norm.weight", hf: "self_attn.k_norm.weight", shape: dims{headSize}, change: plusOne},
		}
		mlpNorm    = []role{{gguf: "ffn_norm.weight", hf: "post_attention_layernorm.weight", shape: dims{width}}}
		gemmaNorms = []role{
			{gguf: "post_attention_norm.weight", hf: "post_attention_layernorm.weight", shape: dims{width}, change: plusOne},
			{gguf: "ffn_norm.weight", hf: "pre_feedforward_layernorm.weight", shape: dims{width}, change: plusOne},
			{gguf: "post_ffw_norm.weight", hf: "post_feedforward_layernorm.weight", shape: dims{width}, change: plusOne},
		}
		mlp = []role{
			{gguf: "ffn_gate.weight", hf: "mlp.gate_proj.weight", shape: dims{hidden, width}},
			{gguf: "ffn_up.weight", hf: "mlp.up_proj.weight", shape: dims{hidden, width}},
			{gguf: "ffn_down.weight", hf: "mlp.down_proj.weight", shape: dims{width, hidden}},
		}
		mlpBiases = optional("mlp_bias", []role{
			{gguf: "ffn_gate.bias", hf: "mlp.gate_proj.bias", shape: dims{hidden}},
			{gguf: "ffn_up.bias", hf: "mlp.up_proj.bias", shape: dims{hidden}},
			{gguf: "ffn_down.bias", hf: "mlp.down_proj.bias", shape: dims{width}},
		})
		mixture = []role{
			{gguf: "ffn_gate_inp.weight", hf: "mlp.gate.weight", shape: dims{experts, width}},
			{gguf: "ffn_gate_exps.weight", hf: "gate_proj.weight", shape: dims{experts, expertHidden, width}, change: stacked},
			{gguf: "ffn_up_exps.weight", hf: "up_proj.weight", shape: dims{experts, expertHidden, width}, change: stacked},
			{gguf: "ffn_down_exps.weight", hf: "down_proj.weight", shape: dims{experts, width, expertHidden}, change: stacked},
		}

		common = config{
			"vocab_size": vocabulary, "hidden_size": width, "intermediate_size": hidden, "num_hidden_layers": layers,
			"num_attention_heads": heads, "num_key_value_heads": keyHeads, "head_dim": headSize, "max_position_embeddings": positions,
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
				"num_experts": experts, "num_experts_per_tok": expertsUsed, "moe_intermediate_size": expertHidden, "norm_topk_prob": true,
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
				{gguf: embeddingName, hf: "wte.weight", shape: dims{vocabulary, width}},
				{gguf: "position_embd.weight", hf: "wpe.weight", shape: dims{positions, width}},
				{gguf: "output_norm.weight", hf: "ln_f.weight", shape: dims{width}},
				{gguf: "output_norm.bias", hf: "ln_f.bias", shape: dims{width}},
				head,
			},
			block: []role{
				{gguf: "attn_norm.weight", hf: "ln_1.weight", shape: dims{width}},
				{gguf: "attn_norm.bias", hf: "ln_1.bias", shape: dims{width}},
				{gguf: "attn_qkv.weight", hf: "attn.c_attn.weight", shape: dims{qkvRows, width}, change: transposed},
				{gguf: "attn_qkv.bias", hf: "attn.c_attn.bias", shape: dims{qkvRows}},
				{gguf: "attn_output.weight", hf: "attn.c_proj.weight", shape: dims{width, queryRows}, change: transposed},
				{gguf: "attn_output.bias", hf: "attn.c_proj.bias", shape: dims{width}},
				{gguf: "ffn_norm.weight", hf: "ln_2.weight", shape: dims{width}},
				{gguf: "ffn_norm.bias", hf: "ln_2.bias", shape: dims{width}},
				{gguf: "ffn_up.weight", hf: "mlp.c_fc.weight", shape: dims{hidden, width}, change: transposed},
				{gguf: "ffn_up.bias", hf: "mlp.c_fc.bias", shape: dims{hidden}},
				{gguf: "ffn_down.weight", hf: "mlp.c_proj.weight", shape: dims{width, hidden}, change: transposed},
				{gguf: "ffn_down.bias", hf: "mlp.c_proj.bias", shape: dims{width}},
			},
			config: config{
				"vocab_size": vocabulary, "n_embd": width, "n_inner": hidden, "n_layer": layers, "n_head": heads,
				"n_positions": positions, "n_ctx": positions, "activation_function": "gelu_new",
				"layer_norm_epsilon": recorded{key: "attention.layer_norm_epsilon"},
			},
		},
	}
}
