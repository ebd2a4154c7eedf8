package checkpoint

import (
	"bytes"
	"cmp"
	"maps"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/meta"
	"modelfs/formats/transform/hf/internal/tokenfile"
)

// This file reads any kind of tokenizer far enough to show and compare it.

// TokensKey is the key of [Description.Metadata] that lists the tokens by id. An unused id has "".
const TokensKey = "tokenizer.tokens"

const (
	mergesKey = "tokenizer.merges"
	// opaqueTokenizers are known by their digests.
	opaqueTokenizers = "tokenizer.model spiece.model sentencepiece.bpe.model spm.model tekken.json tiktoken.model"
	vocabularyFiles  = "tokenizer.json vocab.json vocab.txt merges.txt added_tokens.json " + opaqueTokenizers
)

// WithoutVocabulary returns the files that hold settings and templates, which are quick to parse.
func (d Description) WithoutVocabulary() Description {
	d = maps.Clone(d)
	for name := range strings.FieldsSeq(vocabularyFiles) {
		delete(d, name)
	}
	return d
}

// addVocabulary reads tokenizer.json or, as transformers does only without it, the older files.
func (r *keyReader) addVocabulary() {
	v := &vocabulary{keys: &r.keys}
	if r.files["tokenizer.json"] != nil {
		r.parse("tokenizer.json", v.readTokenizer)
		return
	}
	for name := range strings.FieldsSeq(opaqueTokenizers) {
		if r.files[name] != nil {
			r.addDigest(name, "")
		}
	}
	r.read("vocab.txt", v.readLines)
	r.parse("vocab.json", v.readIDs)
	if v.tokens.Len() > 0 {
		r.parse("added_tokens.json", v.readIDs)
	} else {
		r.read("added_tokens.json", func(_ string, contents []byte) error {
			r.keys.Set("tokenizer.added_tokens", valueOf(contents))
			return nil
		})
	}
	r.read("merges.txt", v.readMerges)
}

// A vocabulary gathers tokens from one file or several, and sets its keys after each.
type vocabulary struct {
	keys   *meta.Map
	tokens tokenfile.File
}

func eachLine(contents []byte, add func(line string) error) error {
	for line := range strings.Lines(string(contents)) {
		if err := add(strings.TrimRight(line, "\r\n")); err != nil {
			return err
		}
	}
	return nil
}

func (v *vocabulary) readLines(_ string, contents []byte) error {
	err := eachLine(contents, func(token string) error { return v.tokens.Add(v.tokens.Len(), token) })
	v.keys.Set(TokensKey, v.tokens.ByID())
	return err
}

func (v *vocabulary) readMerges(_ string, contents []byte) error {
	if bytes.HasPrefix(contents, []byte("#version")) {
		_, contents, _ = bytes.Cut(contents, []byte("\n"))
	}
	var merges tokenfile.Texts
	err := eachLine(contents, func(merge string) error { return merges.Add(merge) })
	v.keys.Set(mergesKey, merges.Value())
	return err
}

func (v *vocabulary) readIDs(contents blob.Blob) error {
	file, err := tokenfile.ReadIDs(contents)
	if err != nil {
		return err
	}
	for id, token := range file.Tokens() {
		err = cmp.Or(err, v.tokens.Add(id, token))
	}
	v.keys.Set(TokensKey, v.tokens.ByID())
	return err
}

func (v *vocabulary) readTokenizer(contents blob.Blob) error {
	file, err := tokenfile.ReadTokenizer(contents)
	if err != nil {
		return err
	}
	var added []struct {
		ID      int    `json:"id"`
		Content string `json:"content"`
	}
	for _, setting := range file.Settings {
		v.keys.Set("tokenizer."+setting.Name, valueOf(setting.Value))
		if setting.Name == "added_tokens" {
			err = cmp.Or(err, hfconfig.Unmarshal(setting.Value, &added))
		}
	}
	for _, setting := range file.Model {
		v.keys.Set("tokenizer.model."+setting.Name, valueOf(setting.Value))
	}
	for _, token := range added {
		err = cmp.Or(err, file.Add(token.ID, token.Content))
	}
	if err != nil {
		return err
	}
	v.keys.Set(TokensKey, file.ByID())
	if file.Scores != nil {
		v.keys.Set("tokenizer.scores", meta.SliceOf(file.Scores))
	}
	if file.Merges.Len() > 0 {
		v.keys.Set(mergesKey, file.Merges.Value())
	}
	return nil
}
