package edit

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats"
	"modelfs/formats/internal/llamacpp"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
	"modelfs/formats/transform/hf/family"
	"modelfs/internal/glob"
)

// isForLlamaCpp reports whether the edits ask for a model in GGUF's terms.
func (e Edits) isForLlamaCpp() bool {
	if e.For != "" {
		return formats.Named(e.For).Runtime == formats.LlamaCpp
	}
	encodes := func(o Override) bool { return o.Type.CanEncode() }
	return e.asGGUF || e.Mix != "" || slices.ContainsFunc(e.Overrides, encodes)
}

// convert turns a transformers checkpoint that is meant for llama.cpp into a model of its own, and
// returns the edits that are left to apply to that. Any other model stays as it is.
func (e Edits) convert(c *tensor.Container) (Edits, *tensor.Container, error) {
	_, hasGGUFNames := c.Tensor("token_embd.weight")
	if e.KeepNames || !e.isForLlamaCpp() || hasGGUFNames || llamacpp.IsModel(c.Metadata) {
		return e, c, nil
	}
	isCheckpoint, err := checkpoint.IsOfTransformers(c)
	if !isCheckpoint {
		if slices.ContainsFunc(c.Tensors, isEmbeddingOfTransformers) {
			e.report("no config.json names the model's architecture, so its tensors keep their names, " +
				"and llama.cpp cannot run the result")
		}
		return e, c, err
	}
	own, rest, err := e.splitSettings(c)
	if err == nil {
		c, err = own.editKeys(c, formats.Of(c))
	}
	if err != nil {
		return e, nil, err
	}
	c, err = family.ToGGUF(c, family.Options{
		Floats: e.Type, KeepsTypes: e.givesFloatTypes, Approximate: e.Approximate, Report: e.Report,
	})
	if err != nil {
		return e, nil, fmt.Errorf("it cannot be converted for llama.cpp: %w "+
			"(--keep-names copies the tensors instead)", err)
	}
	rest.Type = nil
	return rest, c, nil
}

func isEmbeddingOfTransformers(t *tensor.Tensor) bool {
	return strings.HasSuffix(t.Name, "embed_tokens.weight")
}

// givesFloatTypes reports of each name whether an override converts that tensor, which must then not
// be rounded before. [Edits.plan] reports a pattern's faults.
func (e Edits) givesFloatTypes(names []string) []bool {
	gives := make([]bool, len(names))
	for _, override := range e.Overrides {
		matched, _ := glob.Select(names, override.Pattern)
		for i := range matched {
			if matched[i] {
				gives[i] = !override.Type.CanEncode()
			}
		}
	}
	return gives
}

// splitSettings parts the edits of a checkpoint's own keys, which the conversion must see, from the rest.
func (e Edits) splitSettings(c *tensor.Container) (own, rest Edits, err error) {
	keys, err := checkpoint.Keys(c.Siblings)
	own, rest = e.partKeys(func(key string) bool {
		_, inMetadata := c.Metadata.Lookup(key)
		isOfGGUF := strings.HasPrefix(key, "general.") || strings.HasPrefix(key, "tokenizer.")
		return inMetadata && !isOfGGUF || slices.Contains(keys, key) || strings.HasPrefix(key, "config.")
	})
	for _, setting := range rest.Set {
		if meant := meantForConfig(setting.Key, keys); meant != "" && err == nil {
			err = fmt.Errorf("--set %.100q: the conversion would not see this key; did you mean %.100q?",
				setting.Key, meant)
		}
	}
	return Edits{Unset: own.Unset, Set: own.Set, Report: e.Report}, rest, err
}

// meantForConfig returns the key of config.json that a new one was most likely meant to be, or "".
// As a key of the GGUF it would change nothing. One with a type is taken as it is.
func meantForConfig(key string, known []string) string {
	group, _, _ := strings.Cut(key, ".")
	nested := slices.IndexFunc(known, func(each string) bool { return strings.HasSuffix(each, "."+key) })
	switch {
	case strings.Contains(key, ":") || group == "general" || group == "tokenizer":
		return ""
	case nested >= 0:
		return known[nested]
	case slices.Contains(known, group) || strings.HasPrefix(group, "rope_") || group == "sliding_window":
		return "config." + key
	}
	return likelyKey(key, known)
}
