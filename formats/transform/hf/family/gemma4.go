package family

import (
	"slices"

	"modelfs/formats/transform/hf/tokenizer"
)

// In Gemma 4 the layers with a window and those without have heads of their own size and number.
// The last layers may use the keys and values of earlier ones.

const (
	keyHeadsKey     = "attention.head_count_kv"
	sharingKey      = "attention.shared_kv_layers"
	layerInputKey   = "embedding_length_per_layer_input"
	hiddenKey       = "feed_forward_length"
	keysAreValues   = "attention_k_eq_v"
	unrotatedFactor = 1e30
)

func isSliding(a at) bool        { return a.ownFlag(windowPatternKey) }
func slidingHeadSize(a at) int64 { return a.count("attention.key_length_swa", 0) }

func ownHeadSize(a at) int64    { return either(isSliding, slidingHeadSize(a), headSize(a))(a) }
func ownQueryRows(a at) int64   { return heads(a) * ownHeadSize(a) }
func ownKeyRows(a at) int64     { return a.ownCount(keyHeadsKey) * ownHeadSize(a) }
func ownHidden(a at) int64      { return a.ownCount(hiddenKey) }
func firstSharing(a at) int64   { return layers(a) - a.optionalCount(sharingKey) }
func sharesKeys(a at) bool      { return a.layer >= firstSharing(a) }
func layerInput(a at) int64     { return a.optionalCount(layerInputKey) }
func hasLayerInputs(a at) bool  { return layerInput(a) > 0 }
func allLayerInputs(a at) int64 { return layers(a) * layerInput(a) }
func hasExperts(a at) bool      { return a.isSet("expert_count") }

// lastWithKeys is the last layer with keys of its own, which has no window.
func lastWithKeys(k *keys) at { return at{k, max(firstSharing(k.whole())-1, 0)} }

// hasValues is false where the layers without a window use their keys as values. No key says so.
func hasValues(a at) bool {
	return isSliding(a) || lastWithKeys(a.keys).holds("attn_v.weight", "self_attn.v_proj.weight")
}

func gemma4() *family {
	return &family{
		classes: []string{"Gemma4ForCausalLM", "Gemma4ForConditionalGeneration"}, modelTypes: []string{"gemma4_text"},
		architecture: "gemma4", tokenizer: tokenizer.Gemma4,
		outer: slices.Concat(outer, where(hasLayerInputs,
			row("per_layer_token_embd.weight", "embed_tokens_per_layer.weight", vocabulary, allLayerInputs),
			row("per_layer_model_proj.weight", "per_layer_model_projection.weight", allLayerInputs, width),
			row("per_layer_proj_norm.weight", "per_layer_projection_norm.weight", layerInput))),
		block: gemma4Block(), leftOut: []part{under("the vision tower", "vision_embedder.")},
		settings: decoder.with(fixed("hidden_activation", "gelu_pytorch_tanh"),
			setting{name: hiddenKey}, setting{name: keyHeadsKey}, setting{name: "attention.key_length"},
			assumed("use_bidirectional_attention", "vision"), // which is about images alone
			numberOrNull("final_logit_softcapping", "final_logit_softcapping"),
			count(windowKey, "sliding_window"), zeroOrCount(sharingKey, "num_kv_shared_layers"),
			zeroOrCount(layerInputKey, "hidden_size_per_layer_input"), layerInputVocabulary,
			listedWindows, gemma4Heads, widerSharingLayers, gemma4Experts, proportionalRope),
		defaults: fields{
			"num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512, "max_position_embeddings": 131072,
			"rms_norm_eps": 1e-6, "sliding_window": 512, "hidden_size_per_layer_input": 256,
			"vocab_size_per_layer_input": 262144, tieField: true,
		},
	}
}

// gemma4Unified has the same text model, without inputs for each layer. Its GGUF becomes a Gemma 4.
func gemma4Unified() *family {
	f := gemma4()
	f.classes = []string{"Gemma4UnifiedForCausalLM", "Gemma4UnifiedForConditionalGeneration"}
	f.modelTypes = []string{"gemma4_unified_text"}
	f.defaults = f.defaults.with(fields{
		"max_position_embeddings": 262144, "sliding_window": 1024, "hidden_size_per_layer_input": 0,
	})
	return f
}

func gemma4Block() []role {
	keysAndValues := slices.Concat([]role{
		row("attn_k.weight", "self_attn.k_proj.weight", ownKeyRows, width),
		row("attn_k_norm.weight", "self_attn.k_norm.weight", ownHeadSize),
	}, where(hasValues, row("attn_v.weight", "self_attn.v_proj.weight", ownKeyRows, width)))
	gateAndUp := func(a at) int64 { return 2 * expertHidden(a) }
	return slices.Concat(attentionNorm, gemmaNorms, []role{
		row("attn_q.weight", "self_attn.q_proj.weight", ownQueryRows, width),
		row("attn_q_norm.weight", "self_attn.q_norm.weight", ownHeadSize),
		row("attn_output.weight", "self_attn.o_proj.weight", width, ownQueryRows),
		row("ffn_gate.weight", "mlp.gate_proj.weight", ownHidden, width),
		row("ffn_up.weight", "mlp.up_proj.weight", ownHidden, width),
		row("ffn_down.weight", "mlp.down_proj.weight", width, ownHidden),
		row("layer_output_scale.weight", "layer_scalar", one),
	},
		where(not(sharesKeys), keysAndValues...),
		where(sharesKeys, spare(keysAndValues...)...), // unused, but in the published files
		where(hasLayerInputs,
			row("inp_gate.weight", "per_layer_input_gate.weight", layerInput, width),
			row("proj.weight", "per_layer_projection.weight", width, layerInput),
			row("post_norm.weight", "post_per_layer_input_norm.weight", width)),
		where(hasExperts,
			row("ffn_gate_inp.weight", "router.proj.weight", experts, width),
			row("ffn_gate_inp.scale", "router.scale", width),
			row("ffn_down_exps.scale", "router.per_expert_scale", experts),
			row("ffn_gate_up_exps.weight", "experts.gate_up_proj", experts, gateAndUp, width),
			row("ffn_down_exps.weight", "experts.down_proj", experts, width, expertHidden),
			row("pre_ffw_norm_2.weight", "pre_feedforward_layernorm_2.weight", width),
			row("post_ffw_norm_1.weight", "post_feedforward_layernorm_1.weight", width),
			row("post_ffw_norm_2.weight", "post_feedforward_layernorm_2.weight", width)))
}
