package edit

import (
	"errors"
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
// returns the edits that are left to apply to that. Plain tensors stay as they are.
func (e Edits) convert(c *tensor.Container) (Edits, *tensor.Container, error) {
	_, hasGGUFNames := c.Tensor("token_embd.weight")
	if e.KeepNames || !e.isForLlamaCpp() || hasGGUFNames || llamacpp.IsModel(c.Metadata) {
		return e, c, nil
	}
	if err := checkIsNoAdapter(c); err != nil {
		return e, nil, unconvertible(err)
	}
	isCheckpoint, err := checkpoint.IsOfTransformers(c)
	if err != nil {
		return e, nil, err
	}
	if !isCheckpoint {
		return e, c, unconvertible(e.checkIsPlain(c))
	}
	own, rest, err := e.splitSettings(c)
	if err == nil {
		c, err = own.editKeys(c, formats.Of(c))
	}
	if err != nil {
		return e, nil, err
	}
	keepsTypes := func(names []string, origins family.Origins) []bool {
		rest.origins = origins // the later steps must read the patterns as this one does
		return rest.givesFloatTypes(names)
	}
	converted, err := family.ToGGUF(c, family.Options{
		Floats: e.Type, KeepsTypes: keepsTypes, Approximate: e.Approximate, Report: e.Report,
	})
	if err != nil {
		return e, nil, unconvertible(err)
	}
	rest.Type = nil
	return rest, converted, nil
}

// unconvertible adds the way out to a cause, if there is one.
func unconvertible(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("it cannot be converted for llama.cpp: %w (--keep-names copies the tensors instead)", cause)
}

// explainEarlyNames adds to the error of an edit that comes before c's conversion.
func (e Edits) explainEarlyNames(err error, c *tensor.Container) error {
	if _, unmatched := errors.AsType[*glob.NoMatchError](err); !unmatched || e.KeepNames || !e.isForLlamaCpp() {
		return err
	}
	if isCheckpoint, _ := checkpoint.IsOfTransformers(c); !isCheckpoint {
		return err
	}
	return fmt.Errorf("%w; this edit comes before the conversion, so the names are those that ls shows", err)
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
