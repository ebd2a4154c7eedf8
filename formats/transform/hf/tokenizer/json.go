package tokenizer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"modelfs/formats/blob"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/transform/hf/internal/tokenfile"
)

const (
	jsonName = "tokenizer.json"
	// maxStageBytes bounds each part of tokenizer.json that does not list tokens.
	maxStageBytes = 1 << 20
	// maxAddedBytes bounds added_tokens. Gemma 3's has 1 MB, and a model for speech may add 100,000 tokens.
	maxAddedBytes = 32 << 20
)

func decode(setting tokenfile.Setting, limit int, into any) error {
	if len(setting.Value) > limit {
		return fmt.Errorf("%.100q is larger than the limit of %d MiB", setting.Name, limit>>20)
	}
	return json.Unmarshal(setting.Value, into)
}

// stages are the parts of tokenizer.json around its vocabulary.
type stages struct{ normalizer, splitter, post hfconfig.Settings }

// readTokenizerJSON reads the file of the library tokenizers.
func (t *original) readTokenizerJSON(contents blob.Blob) error {
	file, err := tokenfile.ReadTokenizer(contents)
	if err != nil {
		return err
	}
	t.stages, t.merges = &stages{}, file.Merges
	for _, setting := range file.Settings {
		err = cmp.Or(err, t.readSetting(setting))
	}
	for _, setting := range file.Model {
		err = cmp.Or(err, t.readModelSetting(setting))
	}
	switch {
	case err != nil:
		return err
	case file.Len() == 0:
		return errors.New("there is no vocabulary")
	case file.Scores != nil:
		return errors.New("the model is a Unigram, and only BPE is converted")
	}
	return cmp.Or(t.putAll(file), t.checkMerges())
}

func (t *original) readSetting(setting tokenfile.Setting) error {
	switch setting.Name {
	case "added_tokens":
		return decode(setting, maxAddedBytes, &t.listed)
	case "normalizer":
		return decode(setting, maxStageBytes, &t.stages.normalizer)
	case "pre_tokenizer":
		return decode(setting, maxStageBytes, &t.stages.splitter)
	case "post_processor":
		return decode(setting, maxStageBytes, &t.stages.post)
	case "version", "truncation", "padding", "decoder": // none bears on which ids a text has
		return nil
	}
	return fmt.Errorf("the key %.100q is not known", setting.Name)
}

func (t *original) readModelSetting(setting tokenfile.Setting) error {
	name := setting.Name
	switch name {
	case "ignore_merges":
		return decode(setting, maxStageBytes, &t.ignoresMerges)
	case "byte_fallback":
		return decode(setting, maxStageBytes, &t.hasByteFallback)
	case "unk_token", "fuse_unk": // no text is unknown to a vocabulary that has the bytes
		return nil
	}
	var value any
	if err := decode(setting, maxStageBytes, &value); err != nil {
		return err
	}
	if name == "type" && value != "BPE" {
		return fmt.Errorf("the model is %.100s, and only BPE is converted", describe(value))
	}
	if isUnset := value == nil || value == "" || value == 0.0; name != "type" && !isUnset {
		return fmt.Errorf("the model's %.100q is %.100s, for which llama.cpp has no setting", name, describe(value))
	}
	return nil
}

// readVocabulary reads an object of ids.
func (t *original) readVocabulary(contents blob.Blob) error {
	file, err := tokenfile.ReadIDs(contents)
	if err != nil {
		return err
	}
	return t.putAll(file)
}

// putAll leaves repeated tokens to be found later, by the index that is needed anyway.
func (t *original) putAll(file *tokenfile.File) error {
	const usualPadding = 1024
	t.reserve(file.Len() + len(t.listed) + usualPadding)
	for id, text := range file.Tokens() {
		if t.has(id) {
			return fmt.Errorf("%.100q and %.100q both have the id %d", t.texts[id], text, id)
		}
		if err := t.put(id, text, normalToken, addedScore); err != nil {
			return err
		}
	}
	return nil
}

func (t *original) checkMerges() error {
	for rank := range t.merges.Len() {
		merge := t.merges.At(rank)
		cut := bytes.IndexByte(merge, ' ')
		if cut < 1 || cut == len(merge)-1 || bytes.IndexByte(merge[cut+1:], ' ') >= 0 {
			return fmt.Errorf("the merge %.100q is not two tokens without spaces", merge)
		}
	}
	return nil
}

// describe returns a decoded value as JSON again, for a message.
func describe(value any) []byte {
	text, _ := json.Marshal(value, json.Deterministic(true))
	return text
}
