package family

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// This file has what llama.cpp requires of a GGUF. That is less than the table has, since it also
// loads what earlier and later converters write.

const (
	tokensKey         = "tokenizer.ggml.tokens"
	tokenizerModelKey = "tokenizer.ggml.model"
)

func checkGGUF(c *tensor.Container) (*Fitness, error) {
	f, k, err := ofGGUF(c)
	kind := c.Metadata.Text("general.type")
	if err != nil || kind != "" && kind != "model" || !k.has("block_count") || isOfOllama(c, k) || isDraftAlone(k) {
		return nil, err
	}
	fit := &Fitness{Family: f.modelTypes[0]}
	for _, key := range f.requiredKeys() {
		if !k.has(key) {
			fit.faultf("the key %s%s is missing", k.prefix, key)
		}
	}
	if len(fit.Faults) > 0 { // so what the tensors should be is not known
		return fit, nil
	}
	places, err := f.places(k)
	if err != nil || k.err != nil {
		return nil, errors.Join(err, k.err)
	}
	fit.addMissing(missingForLlamaCpp(places), c.Tensors, layerInGGUF)
	for _, p := range places {
		fit.checkShapes(p)
	}
	count := layers(k.whole())
	if i := slices.IndexFunc(c.Tensors, func(t *tensor.Tensor) bool { return layerInGGUF(t.Name) >= count }); i >= 0 {
		fit.faultf("tensor %.100q is beyond the %d layers of %sblock_count", c.Tensors[i].Name, count, k.prefix)
	}
	fit.checkTokensOfGGUF(c.Metadata, k)
	return fit, nil
}

// isOfOllama reports whether Ollama's own converter made a file, for an engine with other names and rules.
// It keeps the vision tower in the model, and writes keys that llama.cpp's converter does not.
func isOfOllama(c *tensor.Container, k *keys) bool {
	hasKey := func(key string) bool {
		_, ok := c.Metadata.Lookup(key)
		return ok
	}
	return slices.ContainsFunc(c.Tensors, func(t *tensor.Tensor) bool { return strings.HasPrefix(t.Name, "v.") }) ||
		slices.ContainsFunc([]string{"tokenizer.ggml.add_padding_token", "tokenizer.ggml.add_unknown_token"}, hasKey) ||
		slices.ContainsFunc([]string{"rope.global.freq_base", "ssm.v_head_reordered", "rope.mrope_interleaved"}, k.has)
}

// isDraftAlone reports whether a file has only the draft layers, to go with another that has the model.
func isDraftAlone(k *keys) bool {
	own := ownLayers(k.whole())
	return k.isSet(draftLayersKey) && !slices.ContainsFunc(k.stored.tensors, func(t *tensor.Tensor) bool {
		layer := layerInGGUF(t.Name)
		return layer != noLayer && layer < own
	})
}

// requiredKeys returns those that llama.cpp has no default for.
func (f *family) requiredKeys() []string {
	hasRole := func(name string) bool {
		return slices.ContainsFunc(f.block, func(r role) bool { return r.gguf[0] == name && r.exists == nil })
	}
	epsilon := "attention.layer_norm_rms_epsilon"
	if hasRole("attn_norm.bias") {
		epsilon = "attention.layer_norm_epsilon"
	}
	required := []string{"context_length", "embedding_length", "attention.head_count", epsilon}
	if hasRole("ffn_down.weight") {
		required = append(required, hiddenKey)
	}
	return append(required, strings.Fields(ownKeys[f.architecture])...)
}

// ownKeys are the further keys that an architecture requires.
var ownKeys = func() map[string]string {
	const (
		counts   = " expert_count expert_used_count "
		routed   = counts + "expert_feed_forward_length expert_shared_count "
		sections = " rope.dimension_sections "
		deltaNet = sections + "ssm.conv_kernel ssm.inner_size ssm.state_size ssm.time_step_rank ssm.group_count"
	)
	return map[string]string{
		"deepseek2": routed + "attention.kv_lora_rank",
		"gemma4": "attention.sliding_window attention.sliding_window_pattern attention.key_length_swa " +
			"attention.value_length_swa embedding_length_per_layer_input",
		"glm4moe":    routed,
		"gpt-oss":    counts + "expert_feed_forward_length attention.sliding_window",
		"granite":    "logit_scale",
		"qwen35":     deltaNet,
		"qwen35moe":  counts + deltaNet,
		"qwen3moe":   counts,
		"qwen3vl":    sections,
		"qwen3vlmoe": counts + sections,
	}
}()

// standIns has, for a tensor of a layer, those that llama.cpp takes in its place. It can do without
// one that has none.
var standIns = map[string][]string{
	"attn_q.weight":             {"attn_qkv.weight"},
	"attn_k.weight":             {"attn_qkv.weight"},
	"attn_v.weight":             {"attn_qkv.weight"},
	"attn_qkv.weight":           {"attn_q.weight", "attn_k.weight", "attn_v.weight"},
	"ffn_gate_exps.weight":      {"ffn_gate_up_exps.weight"},
	"ffn_up_exps.weight":        {"ffn_gate_up_exps.weight"},
	"ffn_gate_up_exps.weight":   {"ffn_gate_exps.weight", "ffn_up_exps.weight"},
	"attn_k_b.weight":           {"attn_kv_b.weight"},
	"attn_v_b.weight":           {"attn_kv_b.weight"},
	"attn_q.bias":               {},
	"attn_k.bias":               {},
	"attn_v.bias":               {},
	"layer_output_scale.weight": {},
}

// missingForLlamaCpp minds that, unlike transformers, it takes any of an option's tensors without the rest.
func missingForLlamaCpp(places []place) (missing []string) {
	for _, p := range places {
		isLeftOut := isDraft(p.at) && p.at.storedTensor("nextn.eh_proj.weight") == nil
		if p.isAlternative || p.option != "" || isLeftOut {
			continue
		}
		lacks := func(name string) bool { return p.at.storedTensor(name) == nil }
		for i, name := range p.gguf {
			others, isReplaceable := standIns[p.role.gguf[i]]
			if !p.at.stored.has(name) && (!isReplaceable || slices.ContainsFunc(others, lacks)) {
				missing = append(missing, name)
			}
		}
	}
	return missing
}

func layerInGGUF(name string) int64 {
	rest, ok := strings.CutPrefix(name, ggufLayer)
	digits, _, _ := strings.Cut(rest, ".")
	layer, err := strconv.ParseUint(digits, 10, 31)
	if !ok || err != nil {
		return noLayer
	}
	return int64(layer)
}

// checkShapes passes over a shape that depends on a key which modelfs cannot read.
func (fit *Fitness) checkShapes(p place) {
	for i, name := range p.gguf {
		found, missing := p.at.stored.find([]string{name})
		if p.isAlternative || missing != "" {
			continue
		}
		p.at.err = nil
		if shape := p.shape(i); p.at.err == nil && !slices.Equal(trimmed(found[0].Shape), trimmed(shape)) {
			fit.faultf("tensor %q has shape %v, but the model's settings call for %v", name, found[0].Shape, shape)
		}
	}
}

// trimmed drops the leading ones of a shape, which ggml cannot tell from their absence.
func trimmed(shape []int64) []int64 {
	for len(shape) > 0 && shape[0] == 1 {
		shape = shape[1:]
	}
	return shape
}

func (fit *Fitness) checkTokensOfGGUF(metadata meta.Map, k *keys) {
	model, required := metadata.Text(tokenizerModelKey), []string{tokenizerModelKey, tokensKey}
	switch {
	case model == "none" || model == "no_vocab":
		return
	case model == "gemma4" || model == "gpt2" && metadata.Text("tokenizer.ggml.pre") != "kimi-k2":
		required = append(required, "tokenizer.ggml.merges")
	}
	for _, key := range required {
		if _, ok := metadata.Lookup(key); !ok {
			fit.faultf("the key %s is missing", key)
		}
	}
	tokens, ok := metadata.Get(tokensKey).List()
	if !ok {
		return
	}
	count := int64(tokens.Len())
	if k.vocabularySize > 0 && k.vocabularySize != count {
		fit.faultf("the vocabulary has %d tokens, but %q has %d rows", count, embeddingName, k.vocabularySize)
	}
	for key, value := range metadata.All() {
		list, isList := value.List()
		id, isID := value.Int()
		const unset = 1<<32 - 1 // -1, as old converters wrote it
		switch name, _ := strings.CutPrefix(key, "tokenizer.ggml."); {
		case (name == "scores" || name == "token_type") && isList && int64(list.Len()) < count:
			fit.faultf("%s has %d entries for %d tokens", key, list.Len(), count)
		case name != key && strings.HasSuffix(name, "_token_id") && isID && id >= count && id != unset:
			fit.faultf("%.100s is %d, but the vocabulary has %d tokens", key, id, count)
		}
	}
}
