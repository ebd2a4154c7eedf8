package family

import (
	"slices"

	"modelfs/formats/tensor"
)

// conv1D is for GPT-2's matrices, which are transposed unless a quantizer has made linear layers of them.
var conv1D = each(func(a at, t *tensor.Tensor) (*tensor.Tensor, error) {
	if a.hasLinearConv1D && t.IsGrouped() {
		return t, nil
	}
	return transpose(a, t)
}, transpose)

func gpt2() *family {
	inner := setting{
		toGGUF: func(c *config, k *keys) {
			k.setCount("feed_forward_length", c.countOr(4*width(k.whole()), "n_inner"))
		},
		toHF: func(k *keys, out fields) {
			a := k.whole()
			out["n_inner"], out["n_ctx"] = hidden(a), positions(a)
			k.only("attention.head_count_kv", float64(heads(a))) // GPT-2 has no setting for these
			k.only("attention.key_length", float64(width(a))/float64(heads(a)))
			k.only("attention.value_length", float64(headSize(a)))
		},
	}
	return &family{
		classes: []string{"GPT2LMHeadModel", "GPT2Model"}, modelTypes: []string{"gpt2"}, architecture: "gpt2",
		base: "transformer.", layer: "h.",
		outer: slices.Concat([]role{
			row(embeddingName, "wte.weight", vocabulary, width),
			row("position_embd.weight", "wpe.weight", positions, width),
			row("output_norm.weight", "ln_f.weight", width),
			row("output_norm.bias", "ln_f.bias", width),
		}, head),
		block: []role{
			row("attn_norm.weight", "ln_1.weight", width),
			row("attn_norm.bias", "ln_1.bias", width),
			row("attn_qkv.weight", "attn.c_attn.weight", qkvRows, width).through(conv1D),
			row("attn_qkv.bias", "attn.c_attn.bias", qkvRows),
			row("attn_output.weight", "attn.c_proj.weight", width, queryRows).through(conv1D),
			row("attn_output.bias", "attn.c_proj.bias", width),
			row("ffn_norm.weight", "ln_2.weight", width),
			row("ffn_norm.bias", "ln_2.bias", width),
			row("ffn_up.weight", "mlp.c_fc.weight", hidden, width).through(conv1D),
			row("ffn_up.bias", "mlp.c_fc.bias", hidden),
			row("ffn_down.weight", "mlp.c_proj.weight", width, hidden).through(conv1D),
			row("ffn_down.bias", "mlp.c_proj.bias", width),
		},
		settings: settings{
			count("block_count", "n_layer", "num_hidden_layers"),
			count("context_length", "n_positions", "max_position_embeddings"),
			count("embedding_length", "n_embd", "hidden_size"),
			count("attention.head_count", "n_head", "num_attention_heads"),
			inner, number("attention.layer_norm_epsilon", "layer_norm_epsilon"), noExperts,
			fixed("activation_function", "gelu_new", "gelu_pytorch_tanh", "gelu_fast"),
			assumed("scale_attn_weights", true), assumed("scale_attn_by_inverse_layer_idx", false),
			assumed("n_special", 0), ignored("n_ctx", "reorder_and_upcast_attn", "predict_special_tokens"),
		},
		defaults: fields{
			"vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12, "n_head": 12,
			"layer_norm_epsilon": 1e-5, tieField: true,
		},
	}
}
