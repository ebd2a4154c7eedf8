package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/internal/hfconfig"
)

const (
	jsonName = "tokenizer.json"
	// maxStageBytes bounds each part of tokenizer.json that does not grow with the vocabulary.
	maxStageBytes = 1 << 20
)

// A jsonReader streams the files that hold a vocabulary as JSON, which have tens of megabytes.
type jsonReader struct {
	*jsontext.Decoder
	scratch []byte
}

// readJSON has read take the one value of a file.
func readJSON(file io.Reader, read func(r *jsonReader) error) error {
	// Repeated tokens are found later, by the index that is needed anyway.
	r := &jsonReader{Decoder: jsontext.NewDecoder(file, jsontext.AllowDuplicateNames(true))}
	if err := read(r); err != nil {
		return err
	}
	_, err := r.ReadToken()
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err == nil {
		err = errors.New("more follows the end of the JSON")
	}
	return err
}

// each calls read for every element of the next value, which must start with the given bracket.
func (r *jsonReader) each(bracket jsontext.Kind, read func() error) error {
	opening, err := r.ReadToken()
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	if err == nil && opening.Kind() != bracket {
		err = r.unexpected(opening.Kind(), bracket)
	}
	for err == nil {
		if next := r.PeekKind(); next == ']' || next == '}' {
			_, err = r.ReadToken()
			return err
		}
		err = read()
	}
	return err
}

func (r *jsonReader) unexpected(found, wanted jsontext.Kind) error {
	return fmt.Errorf("at %.100q: found %v, expected %v", r.StackPointer(), found, wanted)
}

// eachMember calls read with the name of every member of the next value. read takes its value.
func (r *jsonReader) eachMember(read func(name string) error) error {
	return r.each('{', func() (err error) {
		r.scratch, err = r.appendString(r.scratch[:0])
		if err != nil {
			return err
		}
		return read(string(r.scratch))
	})
}

func (r *jsonReader) appendString(dst []byte) ([]byte, error) {
	quoted, err := r.ReadValue()
	switch {
	case err != nil:
		return nil, err
	case quoted[0] != '"':
		return nil, r.unexpected(quoted.Kind(), '"')
	case bytes.IndexByte(quoted, '\\') < 0:
		return append(dst, quoted[1:len(quoted)-1]...), nil
	}
	return jsontext.AppendUnquote(dst, quoted)
}

// small decodes the next value.
func (r *jsonReader) small(into any) error {
	value, err := r.ReadValue()
	if err != nil {
		return err
	}
	if len(value) > maxStageBytes {
		return fmt.Errorf("%.100q is larger than the limit of %d MiB", r.StackPointer(), maxStageBytes>>20)
	}
	return json.Unmarshal(value, into)
}

// stages are the parts of tokenizer.json around its vocabulary.
type stages struct{ normalizer, splitter, post hfconfig.Settings }

// readTokenizerJSON reads the file of the library tokenizers.
func (t *original) readTokenizerJSON(r *jsonReader) error {
	t.stages = &stages{}
	err := r.eachMember(func(name string) error {
		switch name {
		case "model":
			return r.eachMember(func(name string) error { return t.readModelMember(r, name) })
		case "added_tokens":
			return r.each('[', func() error { return t.readAddedToken(r) })
		case "normalizer":
			return r.small(&t.stages.normalizer)
		case "pre_tokenizer":
			return r.small(&t.stages.splitter)
		case "post_processor":
			return r.small(&t.stages.post)
		case "version", "truncation", "padding", "decoder": // none bears on which ids a text has
			return r.SkipValue()
		}
		return fmt.Errorf("the key %.100q is not known", name)
	})
	if err == nil && len(t.texts) == 0 {
		err = errors.New("there is no vocabulary")
	}
	return err
}

func (t *original) readAddedToken(r *jsonReader) error {
	token := addedToken{ID: -1, file: jsonName}
	if err := r.small(&token); err != nil {
		return err
	}
	t.listed = append(t.listed, token)
	return checkLimits(len(t.listed), len(token.Content), 0)
}

func (t *original) readModelMember(r *jsonReader, name string) error {
	switch name {
	case "vocab":
		return t.readVocabulary(r)
	case "merges":
		return r.each('[', func() error { return t.readMerge(r) })
	case "ignore_merges":
		return r.small(&t.ignoresMerges)
	case "byte_fallback":
		return r.small(&t.hasByteFallback)
	case "unk_token", "fuse_unk": // no text is unknown to a vocabulary that has the bytes
		return r.SkipValue()
	}
	var value any
	if err := r.small(&value); err != nil {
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
func (t *original) readVocabulary(r *jsonReader) error {
	return r.eachMember(func(text string) error {
		number, err := r.ReadValue()
		if err != nil {
			return err
		}
		id, err := strconv.Atoi(string(number))
		switch {
		case err != nil:
			return fmt.Errorf("token %.100q has %.100q for an id", text, number)
		case t.has(id):
			return fmt.Errorf("%.100q and %.100q both have the id %d", t.texts[id], text, id)
		}
		return t.put(id, text, normalToken, addedScore)
	})
}

// readMerge reads "a b", or ["a", "b"] as it is written since tokenizers 0.20.
func (t *original) readMerge(r *jsonReader) (err error) {
	if r.PeekKind() == '"' {
		t.merges.text, err = r.appendString(t.merges.text)
	} else {
		parts := 0
		err = r.each('[', func() (err error) {
			if parts > 0 {
				t.merges.text = append(t.merges.text, ' ')
			}
			parts++
			t.merges.text, err = r.appendString(t.merges.text)
			return err
		})
	}
	if err != nil {
		return err
	}
	return t.endMerge()
}

func (t *original) endMerge() error {
	if err := t.merges.endItem(); err != nil {
		return err
	}
	merge := t.merges.at(t.merges.len() - 1)
	if cut := bytes.IndexByte(merge, ' '); cut < 1 || cut == len(merge)-1 || bytes.IndexByte(merge[cut+1:], ' ') >= 0 {
		return fmt.Errorf("the merge %.100q is not two tokens without spaces", merge)
	}
	return nil
}

// describe returns a decoded value as JSON again, for a message.
func describe(value any) []byte {
	text, _ := json.Marshal(value, json.Deterministic(true))
	return text
}
