package checkpoint

import (
	"math"
	"slices"
	"strings"

	"modelfs/formats/meta"
)

// This file tells a changed setting from one that another version of a library has saved.

// provenance are the settings that say when and where a checkpoint was saved.
var provenance = []string{
	"transformers_version", "_diffusers_version", "peft_version", "_name_or_path", "name_or_path", "_commit_hash",
	"_from_model_config", "_attn_implementation_autoset", "tokenizer_file", "special_tokens_map_file", "is_local",
	"local_files_only",
}

// respellings bring the names of transformers 5 and 4 together.
var respellings = strings.NewReplacer(
	".rope_parameters.rope_theta", ".rope_theta", ".rope_parameters.", ".rope_scaling.", ".torch_dtype", ".dtype",
	".additional_special_tokens", ".extra_special_tokens")

// defaults has, in JSON, what transformers and tokenizers take an absent setting of any model for.
var defaults = map[string]string{
	"add_cross_attention": "false", "is_decoder": "false", "is_encoder_decoder": "false", "use_cache": "true",
	"gradient_checkpointing": "false", "classifier_dropout": "null", "pad_token_id": "null",
	"attention_dropout": "0", "pretraining_tp": "1", "backend": `"tokenizers"`, "errors": `"replace"`,
	"pad_token": "null", "pad_to_multiple_of": "null", "pad_token_type_id": "0", "stride": "0",
	"truncation_side": `"right"`, "truncation_strategy": `"longest_first"`, "split_special_tokens": "false",
	"byte_fallback": "false", "ignore_merges": "false", "router_jitter_noise": "0",
}

func lastWord(key string) string { return key[strings.LastIndexByte(key, '.')+1:] }

// Comparable returns two results of [Description.Metadata] without what merely depends on the library that saved
// them: its version, its spelling of a key, whether 10000 is a float, and whether a default is spelled out.
// isSettled says of a further key that it makes no difference if only one side has it.
func Comparable(a, b meta.Map, isSettled func(key string) bool) (plainA, plainB meta.Map) {
	a, b = respelled(a), respelled(b)
	stated := func(own, other meta.Map) (kept meta.Map) {
		for key, value := range own.All() {
			if _, isShared := other.Lookup(key); isShared || !isImplied(key, value, other) && !isSettled(key) {
				kept.Set(key, value)
			}
		}
		return kept
	}
	return stated(a, b), stated(b, a)
}

// isImplied reports whether settings that lack a key mean this value all the same.
func isImplied(key string, value meta.Value, settings meta.Map) bool {
	if key == "tokenizer_config.added_tokens_decoder" { // which transformers 5 leaves to tokenizer.json
		_, ok := settings.Lookup("tokenizer.added_tokens")
		return ok
	}
	usual, ok := defaults[lastWord(key)]
	return lastWord(key) == "dtype" || ok && valueOf([]byte(usual)) == value // the tensors show their types
}

func respelled(keys meta.Map) (plain meta.Map) {
	for given, value := range keys.All() {
		key := respellings.Replace(given)
		if isVoid(key, value) || slices.Contains(provenance, lastWord(key)) {
			continue
		}
		value = plainValue(key, value)
		// Two spellings that contradict each other are both kept, so that neither hides a change of the other.
		if rival, ok := keys.Lookup(key); ok && key != given && !isVoid(key, rival) && plainValue(key, rival) != value {
			key = given
		}
		plain.Set(key, value)
	}
	return plain
}

// isVoid reports whether a setting is a way of writing that there is none.
func isVoid(key string, value meta.Value) bool {
	isNull := value == meta.Value{}
	switch lastWord(key) {
	case "rope_scaling", "rope_parameters":
		return isNull
	case "rope_type":
		return value == meta.Of("default")
	case "continuing_subword_prefix", "end_of_word_suffix":
		return isNull || value == meta.Of("")
	case "extra_special_tokens":
		list, isList := value.List()
		return isNull || value == valueOf([]byte("{}")) || isList && list.Len() == 0
	}
	return false
}

func plainValue(key string, value meta.Value) meta.Value {
	if x, _ := value.Float(); value.Kind() == meta.F64 && x == math.Trunc(x) && math.Abs(x) < 1<<53 {
		return meta.Of(int64(x))
	}
	if list, ok := value.List(); ok && lastWord(key) == "target_modules" { // a set in Python
		return sortedTexts(list, value)
	}
	return value
}

// sortedTexts returns a list of strings in order, and for any other list the fallback.
func sortedTexts(list *meta.List, fallback meta.Value) meta.Value {
	var texts []string
	for element, err := range list.All() {
		s, ok := element.Text()
		if !ok || err != nil {
			return fallback
		}
		texts = append(texts, s)
	}
	slices.Sort(texts)
	return meta.SliceOf(texts)
}
