package family

import "slices"

// This file has the sizes and roles that families share. The names and operations in all rows are
// those of llama.cpp's convert_hf_to_gguf.py.

func layers(a at) int64       { return a.count("block_count", 0) }
func positions(a at) int64    { return a.count("context_length", 0) }
func vocabulary(a at) int64   { return a.vocabularySize }
func width(a at) int64        { return a.count("embedding_length", 0) }
func hidden(a at) int64       { return a.count("feed_forward_length", 0) }
func heads(a at) int64        { return a.count("attention.head_count", 0) }
func keyHeads(a at) int64     { return a.count("attention.head_count_kv", heads(a)) }
func headSize(a at) int64     { return a.count("attention.key_length", max(width(a)/heads(a), 1)) }
func queryRows(a at) int64    { return heads(a) * headSize(a) }
func keyRows(a at) int64      { return keyHeads(a) * headSize(a) }
func qkvRows(a at) int64      { return queryRows(a) + 2*keyRows(a) }
func experts(a at) int64      { return a.count("expert_count", 0) }
func expertsUsed(a at) int64  { return a.count("expert_used_count", 0) }
func expertHidden(a at) int64 { return a.count("expert_feed_forward_length", a.expertHiddenOrZero()) }

// expertHiddenOrZero is what llama.cpp assumes where the key is absent.
func (k *keys) expertHiddenOrZero() int64 {
	total := k.optionalCount("feed_forward_length")
	if k.prefix == "llama." {
		return total
	}
	return total / max(k.optionalCount("expert_used_count"), 1)
}

var (
	head  = optional(untied, row(headName, hfHeadName, vocabulary, width))
	outer = slices.Concat([]role{
		row(embeddingName, "embed_tokens.weight", vocabulary, width),
		row("output_norm.weight", "norm.weight", width),
	}, head)

	attentionNorm = []role{row("attn_norm.weight", "input_layernorm.weight", width)}
	attention     = []role{
		row("attn_q.weight", "self_attn.q_proj.weight", queryRows, width),
		row("attn_k.weight", "self_attn.k_proj.weight", keyRows, width),
		row("attn_v.weight", "self_attn.v_proj.weight", keyRows, width),
		row("attn_output.weight", "self_attn.o_proj.weight", width, queryRows),
	}
	qkvBiases = []role{
		row("attn_q.bias", "self_attn.q_proj.bias", queryRows),
		row("attn_k.bias", "self_attn.k_proj.bias", keyRows),
		row("attn_v.bias", "self_attn.v_proj.bias", keyRows),
	}
	attentionBiases = optional("attention_bias",
		append(slices.Clone(qkvBiases), row("attn_output.bias", "self_attn.o_proj.bias", width))...)
	headNorms = []role{
		row("attn_q_norm.weight", "self_attn.q_norm.weight", headSize),
		row("attn_k_norm.weight", "self_attn.k_norm.weight", headSize),
	}

	mlpNorm = []role{row("ffn_norm.weight", "post_attention_layernorm.weight", width)}
	mlp     = []role{
		row("ffn_gate.weight", "mlp.gate_proj.weight", hidden, width),
		row("ffn_up.weight", "mlp.up_proj.weight", hidden, width),
		row("ffn_down.weight", "mlp.down_proj.weight", width, hidden),
	}
	mlpBiases = optional("mlp_bias",
		row("ffn_gate.bias", "mlp.gate_proj.bias", hidden),
		row("ffn_up.bias", "mlp.up_proj.bias", hidden),
		row("ffn_down.bias", "mlp.down_proj.bias", width),
	)
	mixture = mixtureOf("mlp.", "gate_proj", "up_proj", "down_proj")
)

// mixtureOf returns the router and the experts of a module, whose matrices have these names.
func mixtureOf(module, gate, up, down string) []role {
	stack := func(gguf, matrix string, shape ...size) role {
		return row(gguf, module+"experts."+expertNumber+"."+matrix+".weight", shape...).through(stacked)
	}
	fused := role{
		hf: []string{"mlp.experts.gate_up_proj", "mlp.experts.down_proj"}, ops: []op{unfused}, isAlternative: true,
	}
	stacks := []role{
		stack("ffn_gate_exps.weight", gate, experts, expertHidden, width),
		stack("ffn_up_exps.weight", up, experts, expertHidden, width),
		stack("ffn_down_exps.weight", down, experts, width, expertHidden),
	}
	for _, r := range stacks {
		fused.gguf, fused.shapes = append(fused.gguf, r.gguf...), append(fused.shapes, r.shapes...)
	}
	suffixed := fused
	suffixed.hf = []string{fused.hf[0] + ".weight", fused.hf[1] + ".weight"}
	roles := slices.Concat(stacks, []role{
		fused, suffixed, row("ffn_gate_inp.weight", module+"gate.weight", experts, width),
	})
	if module != "mlp." { // the name that transformers 5 has for it
		router := row("ffn_gate_inp.weight", "mlp.gate.weight", experts, width)
		router.isAlternative = true
		roles = append(roles, router)
	}
	return roles
}
