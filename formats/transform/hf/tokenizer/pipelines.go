package tokenizer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The patterns that cut text into words, as the models' own tokenizer.json files spell them.
const (
	contraction = `(?i:'s|'t|'re|'ve|'m|'ll|'d)`
	lead        = `[^\r\n\p{L}\p{N}]?`
	upper       = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`
	lower       = `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`
	upperNotHan = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]`
	lowerNotHan = `[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]`
	punctuation = ` ?[^\s\p{L}\p{N}]+`
	lineEnds    = `\s*[\r\n]+`
	spaces      = `\s+(?!\S)|\s+`

	// digitPattern is what the pre-tokenizer Digits does, and gpt2Pattern what ByteLevel does.
	digitPattern = `\p{N}`
	gpt2Pattern  = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+|` + punctuation + `|` + spaces
)

func anyOf(alternatives ...string) string { return strings.Join(alternatives, "|") }

// casedWord matches a word up to its next capital.
func casedWord(upper, lower, ending string) string {
	return anyOf(lead+upper+"*"+lower+"+"+ending, lead+upper+"+"+lower+"*"+ending)
}

var (
	gpt2Splits   = []string{gpt2Pattern}
	digitsSplits = []string{digitPattern, gpt2Pattern}
	llama3Splits = []string{anyOf(contraction, lead+`\p{L}+`, `\p{N}{1,3}`, punctuation+`[\r\n]*`, lineEnds, spaces)}
	qwen2Splits  = []string{anyOf(contraction, lead+`\p{L}+`, `\p{N}`, punctuation+`[\r\n]*`, lineEnds, spaces)}
	qwen35Splits = []string{
		anyOf(contraction, lead+`[\p{L}\p{M}]+`, `\p{N}`, ` ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*`, lineEnds, spaces),
	}
	gpt4oSplits = []string{
		anyOf(casedWord(upper, lower, contraction+"?"), `\p{N}{1,3}`, punctuation+`[\r\n/]*`, lineEnds, spaces),
	}
	tekkenSplits = []string{anyOf(casedWord(upper, lower, ""), `\p{N}`, punctuation+`[\r\n/]*`, lineEnds, spaces)}
	kimiSplits   = []string{anyOf(
		`[\p{Han}]+`, casedWord(upperNotHan, lowerNotHan, contraction+"?"),
		`\p{N}{1,3}`, punctuation+`[\r\n]*`, lineEnds, spaces,
	)}
	deepSeek3Splits = []string{`\p{N}{1,3}`, "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+", anyOf(
		`[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`+"`"+`{|}~][A-Za-z]+`,
		`[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+`, ` ?[\p{P}\p{S}]+[\r\n]*`, lineEnds, spaces,
	)}
)

// A pipeline is the part of a byte-level BPE tokenizer that GGUF records only by name.
type pipeline struct {
	// name is the value of tokenizer.ggml.pre.
	name string
	// splits are applied one after another. Both their matches and the text between become words.
	splits []string
	// ignoresMerges takes a word that is in the vocabulary as it is.
	ignoresMerges bool
	// mergesAll is set where the originals ignore merges, and llama.cpp relies on merging to reach
	// the same tokens, as it does in a vocabulary made by tiktoken.
	mergesAll bool
	// addsBOS is llama.cpp's default, and composes says that the originals normalize to NFC.
	addsBOS, composes bool
	// class is the one that the originals name, if transformers 5 lets it overrule tokenizer.json.
	class string
	// fingerprints are the starts of those of the vocabularies to which the converter gives this
	// name. Any other vocabulary gets the first name that tokenizes alike.
	fingerprints string
}

// pipelines follows llama.cpp's src/llama-vocab.cpp and its converter.
var pipelines = []pipeline{
	{name: "gpt-2", splits: gpt2Splits},
	{name: "phi-2", splits: gpt2Splits, fingerprints: "fcace8b9cac38ce8"},
	{name: "olmo", splits: gpt2Splits, composes: true},
	{name: "mpt", splits: gpt2Splits, composes: true},
	{name: "smollm", splits: digitsSplits, class: "GPT2Tokenizer"},
	{name: "refact", splits: digitsSplits, fingerprints: "6221ad2852e85ce9"},
	{name: "starcoder", splits: digitsSplits, fingerprints: "35d91631860c815f"},
	{name: "command-r", splits: digitsSplits, composes: true, fingerprints: "9c2227e4dd922002"},
	{name: "llama-bpe", splits: llama3Splits, ignoresMerges: true, addsBOS: true},
	{name: "pixtral", splits: llama3Splits, ignoresMerges: true, addsBOS: true, fingerprints: "0e9433cbbb161f89"},
	{name: "dbrx", splits: llama3Splits},
	{name: "smaug-bpe", splits: llama3Splits, fingerprints: "c136ed14d01c2745"},
	{
		name: "glm4", splits: llama3Splits, mergesAll: true,
		fingerprints: "a1336059768a55c9 9ca2dd618e8afaf0 cdf5f35325780597",
	},
	{name: "qwen2", splits: qwen2Splits, composes: true},
	{name: "deepseek-r1-qwen", splits: qwen2Splits, composes: true, fingerprints: "b3f499bb4255f8ca"},
	{name: "qwen35", splits: qwen35Splits, composes: true},
	{name: "gpt-4o", splits: gpt4oSplits, mergesAll: true},
	{name: "llama4", splits: gpt4oSplits, mergesAll: true, fingerprints: "d353350c764d8c3b"},
	{name: "tekken", splits: tekkenSplits, ignoresMerges: true, addsBOS: true},
	{name: "deepseek-v3", splits: deepSeek3Splits},
	{name: "kimi-k2", splits: kimiSplits, mergesAll: true},
}

func pipelineNamed(name string) (pipeline, bool) {
	i := slices.IndexFunc(pipelines, func(p pipeline) bool { return p.name == name })
	if i < 0 {
		return pipeline{}, false
	}
	return pipelines[i], true
}

// pipelinesLike returns the pipelines that tokenize in this way, of which there is at least one.
func pipelinesLike(splits []string, ignoresMerges bool) ([]pipeline, error) {
	splitsOtherwise := func(p pipeline) bool { return !slices.Equal(p.splits, splits) }
	alike := slices.DeleteFunc(slices.Clone(pipelines), splitsOtherwise)
	if len(alike) == 0 {
		return nil, fmt.Errorf("no known pre-tokenizer of llama.cpp splits text by %.300s", fmt.Sprintf("%#q", splits))
	}
	alike = slices.DeleteFunc(alike, func(p pipeline) bool { return p.ignoresMerges != ignoresMerges && !p.mergesAll })
	if len(alike) == 0 {
		return nil, errors.New("llama.cpp has this pre-tokenizer only with the opposite of the model's ignore_merges")
	}
	return alike, nil
}
