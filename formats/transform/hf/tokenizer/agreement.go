package tokenizer

import (
	"slices"
	"strings"

	"modelfs/formats/meta"
)

// Disagreements returns the keys by which a GGUF's tokenizer or templates would behave otherwise
// than those that [ToGGUF] wants. Converters differ in which keys they write, so an absent one counts
// as llama.cpp's default, or not at all if that changes no text's ids.
func Disagreements(want, got meta.Map) (keys []string, _ error) {
	all := want.Clone()
	for key, value := range got.All() {
		all.Set(key, value)
	}
	for key := range all.All() {
		if !strings.HasPrefix(key, "tokenizer.") {
			continue
		}
		agrees, err := agree(want, got, key)
		if err != nil {
			return nil, err
		}
		if !agrees {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// essential are the keys that may not be lost.
var essential = []string{"model", "tokens", "merges", "scores", "token_type", "bos_token_id", "eos_token_id"}

func agree(want, got meta.Map, key string) (bool, error) {
	a, isWanted := want.Lookup(key)
	b, isThere := got.Lookup(key)
	name := strings.TrimPrefix(key, keyPrefix)
	idA, isIDA := a.Int()
	idB, isIDB := b.Int()
	switch {
	case name == "pre":
		return want.Text(keyPrefix+"model") != byteLevelModel || splitAlike(want.Text(key), got.Text(key)), nil
	case slices.Contains([]string{"add_bos_token", "add_eos_token", "add_space_prefix"}, name):
		return flagInEffect(want, name) == flagInEffect(got, name), nil
	case name == "eot_token_id" || name == "eom_token_id":
		return stopAlike(want, got, key)
	case isIDA && isIDB:
		return idA == idB, nil
	case isWanted && isThere && key != "tokenizer.chat_templates": // whose order is that of a set in Python
		return meta.Equal(a, b)
	}
	isTemplate := key == "tokenizer.chat_template" || strings.HasPrefix(key, "tokenizer.chat_template.")
	isLost := isWanted && slices.Contains(essential, name)
	return !isTemplate && !isLost, nil
}

// stopAlike reports whether each side ends an answer at the token that the other has under a key.
func stopAlike(want, got meta.Map, key string) (bool, error) {
	for _, sides := range [][2]meta.Map{{want, got}, {got, want}} {
		id, isSet := sides[0].Get(key).Int()
		if !isSet {
			continue
		}
		if stops, err := stopsAt(sides[1], id); !stops {
			return false, err
		}
	}
	return true, nil
}

func splitAlike(nameA, nameB string) bool {
	a, _ := pipelineNamed(nameA)
	b, isKnown := pipelineNamed(nameB)
	mergesAlike := a.ignoresMerges == b.ignoresMerges || a.mergesAll || b.mergesAll
	return isKnown && slices.Equal(a.splits, b.splits) && mergesAlike
}

// flagInEffect returns what llama.cpp makes of a flag.
func flagInEffect(metadata meta.Map, name string) bool {
	model := metadata.Text(keyPrefix + "model")
	value, isSet := metadata.Get(keyPrefix + name).Bool()
	switch {
	case name == "add_space_prefix":
		return model == sentencePieceModel && (value || !isSet)
	case isSet:
		return value
	case name == "add_bos_token":
		p, _ := pipelineNamed(metadata.Text(keyPrefix + "pre"))
		return p.addsBOS || model != byteLevelModel
	}
	return false
}
