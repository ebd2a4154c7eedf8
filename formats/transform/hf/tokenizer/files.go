package tokenizer

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/blob"
	"modelfs/formats/meta"
)

// errUndetermined is a tokenizer that a GGUF does not describe exactly. It is left out.
var errUndetermined = errors.New("the tokenizer is not determined")

// Files returns what a GGUF's keys determine exactly of the files of its tokenizer and chat
// template, by name. positions is the length of the model's context.
func Files(metadata meta.Map, positions int64) (map[string]blob.Blob, error) {
	files := map[string]blob.Blob{}
	template, named := templatesOf(metadata)
	t, err := newStored(metadata)
	if err == nil {
		files[jsonName], err = t.file()
	}
	switch {
	case errors.Is(err, errUndetermined):
		clear(files)
		named = nil
	case err != nil:
		return nil, err
	default:
		settings, err := t.settings()
		if err != nil {
			return nil, err
		}
		settings["model_max_length"] = positions
		if len(named) > 0 {
			settings["chat_template"] = named
		} else if template != "" {
			settings["chat_template"] = template // where transformers looked before it had the file
		}
		rendered, err := render(settings)
		if err != nil {
			return nil, err
		}
		files[configName] = blob.Bytes(rendered)
	}
	if template != "" && len(named) == 0 { // the file would hide the named ones
		files[templateName] = blob.Bytes(template)
	}
	return files, nil
}

func render(fields object) ([]byte, error) {
	text, err := json.Marshal(fields, json.Deterministic(true), jsontext.WithIndent("  "))
	return append(text, '\n'), err
}

// A stored is a tokenizer whose vocabulary is still in its GGUF.
type stored struct {
	pipeline
	storedLists
	// special has the added tokens with a role, such as "bos". To give an ordinary token one would
	// make it split the text.
	special                map[string]token
	addsEOS, prefixesSpace bool
	prependScheme          string
}

// hasUnknownKey reports whether some key of the tokenizer may change its ids in a way that is not
// followed here, as precompiled_charsmap does.
func hasUnknownKey(metadata meta.Map) bool {
	known := []string{
		"model", "pre", "tokens", "token_type", "token_type_count", "scores", "merges", "suppress_tokens",
		"add_space_prefix", "remove_extra_whitespaces", "clean_spaces", "normalizer.nfc", "metaspace.prepend_scheme",
	}
	for key := range metadata.All() {
		name, ok := strings.CutPrefix(key, keyPrefix)
		// Ollama writes add_ROLE_token for every role. Only those of the first and the last token count.
		isOfRole := strings.HasSuffix(name, "_token") && strings.HasPrefix(name, "add_") ||
			strings.Contains(name, "_token_id")
		if ok && !slices.Contains(known, name) && !isOfRole {
			return true
		}
	}
	return false
}

func newStored(metadata meta.Map) (*stored, error) {
	flag := func(key string, fallback bool) bool {
		value, present := metadata.Get(keyPrefix + key).Bool()
		return value || !present && fallback
	}
	lists, isKnown := listsOf(metadata)
	t := &stored{storedLists: lists, prependScheme: metadata.Text(keyPrefix + "metaspace.prepend_scheme")}
	isSentencePiece := t.model == sentencePieceModel
	t.prefixesSpace = flag("add_space_prefix", isSentencePiece)
	if isKnown && t.model == byteLevelModel {
		t.pipeline, isKnown = pipelineNamed(metadata.Text(keyPrefix + "pre"))
	}
	hasOddPrefix := !isSentencePiece && (t.prefixesSpace || t.prependScheme != "" && t.prependScheme != "never")
	if !isKnown || hasOddPrefix || hasUnknownKey(metadata) || flag("remove_extra_whitespaces", false) {
		return nil, errUndetermined
	}
	t.composes = flag("normalizer.nfc", t.composes)
	t.addsEOS = flag("add_eos_token", false)
	// llama.cpp overrules the key for Gemma 4, since the first converters wrote a wrong one.
	t.addsBOS = flag("add_bos_token", t.addsBOS || isSentencePiece) || t.model == gemma4Model
	if err := t.findSpecial(metadata); err != nil {
		return nil, err
	}
	if t.addsBOS && !isAdded(t.special["bos"].kind) || t.addsEOS && !isAdded(t.special["eos"].kind) {
		return nil, errUndetermined
	}
	return t, nil
}

// exportedRoles are those that every tokenizer of transformers has.
var exportedRoles = []role{{"bos", "bos"}, {"eos", "eos"}, {"unk", "unknown"}, {"pad", "padding"}}

func (t *stored) findSpecial(metadata meta.Map) error {
	t.special = map[string]token{}
	for _, r := range exportedRoles {
		id, ok := ID(metadata, r.key)
		if fallback, hasDefault := sentencePieceIDs[r.name]; !ok && hasDefault && t.model == sentencePieceModel {
			id, ok = int64(fallback), true
		}
		if !ok || id >= int64(t.tokens.Len()) {
			continue
		}
		page, err := t.page(int(id) / meta.PageLen)
		if err != nil {
			return err
		}
		if each := page[id%meta.PageLen]; isAdded(each.kind) && utf8.ValidString(each.text) {
			t.special[r.name] = each
		}
	}
	return nil
}

// settings returns tokenizer_config.json.
func (t *stored) settings() (object, error) {
	c := object{
		"tokenizer_class":   cmp.Or(t.class, "PreTrainedTokenizerFast"),
		"model_input_names": []string{"input_ids", "attention_mask"}, "clean_up_tokenization_spaces": false,
	}
	if t.model == byteLevelModel || !t.prefixesSpace {
		c["add_prefix_space"] = false
	}
	for _, r := range exportedRoles {
		c[r.name+"_token"] = nil
		if each, ok := t.special[r.name]; ok {
			c[r.name+"_token"] = each.text
		}
	}
	if t.model != gemma4Model {
		return c, nil
	}
	// Converting again, llama.cpp's converter would take Gemma 4's other control tokens for ordinary ones.
	controls := []string{}
	for number := range t.tokens.Pages() {
		page, err := t.page(number)
		if err != nil {
			return nil, err
		}
		for _, each := range page {
			if each.kind == controlToken {
				controls = append(controls, each.text)
			}
		}
	}
	c["additional_special_tokens"] = controls
	return c, nil
}

// stages returns the fields of tokenizer.json that do not grow with the vocabulary.
func (t *stored) stages() object {
	var normalizers []object
	if t.composes {
		normalizers = append(normalizers, object{"type": "NFC"})
	}
	fields := object{"version": "1.0", "post_processor": t.postProcessor(), "pre_tokenizer": nil}
	if t.model == byteLevelModel {
		fields["pre_tokenizer"], fields["decoder"] = t.splitter(), byteLevel(true)
		fields["normalizer"] = sequence("normalizers", normalizers)
		return fields
	}
	decoders := []object{replacing(spaceMark, " "), {"type": "ByteFallback"}, {"type": "Fuse"}}
	if t.prefixesSpace {
		decoders = append(decoders, object{"type": "Strip", "content": " ", "start": 1, "stop": 0})
	}
	switch {
	case !t.prefixesSpace:
		normalizers = append(normalizers, replacing(" ", spaceMark))
	case t.prependScheme == "first" || t.prependScheme == "always":
		fields["pre_tokenizer"] = object{
			"type": "Metaspace", "replacement": spaceMark, "prepend_scheme": t.prependScheme, "split": false,
		}
	default:
		normalizers = append(normalizers, prependingMark(), replacing(" ", spaceMark))
	}
	fields["normalizer"], fields["decoder"] = sequence("normalizers", normalizers), sequence("decoders", decoders)
	return fields
}

// sequence is the inverse of stepsOf.
func sequence(key string, steps []object) any {
	switch len(steps) {
	case 0:
		return nil
	case 1:
		return steps[0]
	}
	return object{"type": "Sequence", key: steps}
}

func byteLevel(splits bool) object {
	return object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": splits}
}

// splitter is the inverse of readByteLevel.
func (p pipeline) splitter() any {
	var steps []object
	for _, pattern := range p.splits {
		switch pattern {
		case gpt2Pattern:
		case digitPattern:
			steps = append(steps, object{"type": "Digits", "individual_digits": true})
		default:
			steps = append(steps, object{
				"type": "Split", "pattern": object{"Regex": pattern}, "behavior": "Isolated", "invert": false,
			})
		}
	}
	return sequence("pretokenizers", append(steps, byteLevel(slices.Contains(p.splits, gpt2Pattern))))
}

func (t *stored) postProcessor() object {
	specials := object{}
	around := func(sequence string, typeID int) (pieces []object) {
		add := func(wanted bool, each token) {
			if wanted {
				pieces = append(pieces, object{"SpecialToken": object{"id": each.text, "type_id": typeID}})
				specials[each.text] = object{"id": each.text, "ids": []int{each.id}, "tokens": []string{each.text}}
			}
		}
		add(t.addsBOS, t.special["bos"])
		pieces = append(pieces, object{"Sequence": object{"id": sequence, "type_id": typeID}})
		add(t.addsEOS, t.special["eos"])
		return pieces
	}
	return object{
		"type": "TemplateProcessing", "special_tokens": specials,
		"single": around("A", 0), "pair": append(around("A", 0), around("B", 1)...),
	}
}
