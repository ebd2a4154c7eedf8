package hf

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"modelfs/formats/blob"
	"modelfs/formats/meta"
)

// A pipeline is the part of a byte-level BPE tokenizer that GGUF records only by name.
type pipeline struct {
	// class is the one that the originals name. transformers 5 lets it overrule tokenizer.json.
	class    string
	splitter config
	// normalizer is a config, or nil for none.
	normalizer            any
	ignoreMerges, addsBOS bool
}

// pipelineOf knows the values of tokenizer.ggml.pre that stand for exactly one pipeline.
func pipelineOf(name string) (pipeline, bool) {
	const generic = "PreTrainedTokenizerFast"
	afterSplit := func(first config, splitsAgain bool) config {
		return config{"type": "Sequence", "pretokenizers": []config{first, byteLevel(splitsAgain)}}
	}
	words := func(number string) config {
		pattern := `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|` + number +
			`| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
		split := config{"type": "Split", "pattern": config{"Regex": pattern}, "behavior": "Isolated", "invert": false}
		return afterSplit(split, false)
	}
	digits := config{"type": "Digits", "individual_digits": true}
	p, ok := map[string]pipeline{
		"gpt-2":     {class: generic, splitter: byteLevel(true)},
		"smollm":    {class: "GPT2Tokenizer", splitter: afterSplit(digits, true)},
		"llama-bpe": {class: generic, splitter: words(`\p{N}{1,3}`), ignoreMerges: true, addsBOS: true},
		"qwen2":     {class: generic, splitter: words(`\p{N}`), normalizer: config{"type": "NFC"}},
	}[name]
	return p, ok
}

func byteLevel(splits bool) config {
	return config{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": splits}
}

// errUndetermined is a tokenizer that the metadata does not describe exactly. It is left out.
var errUndetermined = errors.New("the tokenizer is not determined")

// tokenizerFiles returns what the metadata determines exactly of the tokenizer and the chat template.
func tokenizerFiles(metadata meta.Map, positions int64) (map[string]blob.Blob, error) {
	files := map[string]blob.Blob{}
	template, isText := exactText(metadata.Get(chatTemplateKey))
	named := namedTemplates(metadata)
	t, err := newTokenizer(metadata)
	if err == nil {
		files["tokenizer.json"], err = t.file()
	}
	switch {
	case errors.Is(err, errUndetermined):
		clear(files)
		named = nil
	case err != nil:
		return nil, err
	default:
		settings := t.settings().with(config{"model_max_length": positions})
		if len(named) > 0 {
			settings["chat_template"] = named
		} else if isText {
			settings["chat_template"] = template // where transformers looked before it had the file
		}
		rendered, err := settings.render()
		if err != nil {
			return nil, err
		}
		files["tokenizer_config.json"] = blob.Bytes(rendered)
	}
	if isText && len(named) == 0 { // the file would hide the named ones
		files["chat_template.jinja"] = blob.Bytes(template)
	}
	return files, nil
}

const chatTemplateKey = "tokenizer.chat_template"

func exactText(value meta.Value) (string, bool) {
	s, ok := value.Text()
	return s, ok && utf8.ValidString(s)
}

// namedTemplates returns all the chat templates of a model that has more than a default one.
func namedTemplates(metadata meta.Map) (templates []config) {
	for key, value := range metadata.All() {
		name, isNamed := strings.CutPrefix(key, chatTemplateKey+".")
		if template, isText := exactText(value); isNamed && isText && utf8.ValidString(name) {
			templates = append(templates, config{"name": name, "template": template})
		}
	}
	if template, isText := exactText(metadata.Get(chatTemplateKey)); isText && len(templates) > 0 {
		templates = append(templates, config{"name": "default", "template": template})
	}
	return templates
}

// A tokenizer is a byte-level BPE whose vocabulary is still in the file.
type tokenizer struct {
	pipeline
	vocabularyLists
	// special has the added tokens with a role, such as "bos". To give an ordinary token one would
	// make it split the text.
	special map[string]token
	addsEOS bool
}

func tokenID(metadata meta.Map, role string) (int64, bool) {
	id, ok := metadata.Get(tokenizerPrefix + role + "_token_id").Int()
	return id, ok && id >= 0
}

// hasUnknownKey reports whether some key of the tokenizer may change its ids in a way that is not
// followed here, as precompiled_charsmap does.
func hasUnknownKey(metadata meta.Map) bool {
	known := []string{
		"model", "pre", "tokens", "token_type", "token_type_count", "scores", "merges",
		"add_space_prefix", "remove_extra_whitespaces",
	}
	for key := range metadata.All() {
		name, ok := strings.CutPrefix(key, tokenizerPrefix)
		// Ollama writes add_ROLE_token for every role. Only those of the first and the last token count.
		isOfRole := strings.HasSuffix(name, "_token") && strings.HasPrefix(name, "add_") ||
			strings.Contains(name, "_token_id")
		if ok && !slices.Contains(known, name) && !isOfRole {
			return true
		}
	}
	return false
}

func newTokenizer(metadata meta.Map) (*tokenizer, error) {
	flag := func(key string, fallback bool) bool {
		value, present := metadata.Get(tokenizerPrefix + key).Bool()
		return value || !present && fallback
	}
	p, known := pipelineOf(metadata.Text(tokenizerPrefix + "pre"))
	lists, complete := listsOf(metadata)
	if !known || !complete || metadata.Text(tokenizerPrefix+"model") != "gpt2" ||
		hasUnknownKey(metadata) || flag("add_space_prefix", false) || flag("remove_extra_whitespaces", false) {
		return nil, errUndetermined
	}
	t := &tokenizer{pipeline: p, vocabularyLists: lists, special: map[string]token{}}
	t.addsEOS = flag("add_eos_token", false)
	t.addsBOS = flag("add_bos_token", p.addsBOS)
	for role, key := range map[string]string{"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding"} {
		if id, ok := tokenID(metadata, key); ok && id < int64(lists.tokens.Len()) {
			page, err := lists.page(int(id) / meta.PageLen)
			if err != nil {
				return nil, err
			}
			if each := page[id%meta.PageLen]; each.isAdded() && utf8.ValidString(each.text) {
				t.special[role] = each
			}
		}
	}
	if t.addsBOS && !t.special["bos"].isAdded() || t.addsEOS && !t.special["eos"].isAdded() {
		return nil, errUndetermined
	}
	return t, nil
}

// settings returns tokenizer_config.json.
func (t *tokenizer) settings() config {
	c := config{
		"tokenizer_class": t.class, "model_input_names": []string{"input_ids", "attention_mask"},
		"add_prefix_space": false, "clean_up_tokenization_spaces": false,
		"bos_token": nil, "eos_token": nil, "unk_token": nil, "pad_token": nil,
	}
	for role, each := range t.special {
		c[role+"_token"] = each.text
	}
	return c
}

// stages returns the fields of tokenizer.json that do not grow with the vocabulary.
func (t *tokenizer) stages() config {
	specials := config{}
	around := func(sequence string, typeID int) (pieces []config) {
		add := func(wanted bool, each token) {
			if wanted {
				pieces = append(pieces, config{"SpecialToken": config{"id": each.text, "type_id": typeID}})
				specials[each.text] = config{"id": each.text, "ids": []int{each.id}, "tokens": []string{each.text}}
			}
		}
		add(t.addsBOS, t.special["bos"])
		pieces = append(pieces, config{"Sequence": config{"id": sequence, "type_id": typeID}})
		add(t.addsEOS, t.special["eos"])
		return pieces
	}
	return config{
		"version": "1.0", "normalizer": t.normalizer, "pre_tokenizer": t.splitter, "decoder": byteLevel(true),
		"post_processor": config{
			"type": "TemplateProcessing", "special_tokens": specials,
			"single": around("A", 0), "pair": append(around("A", 0), around("B", 1)...),
		},
	}
}
