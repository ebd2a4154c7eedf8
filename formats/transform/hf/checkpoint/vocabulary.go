package checkpoint

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/meta"
)

// This file reads any kind of tokenizer far enough to show and compare it.

// TokensKey is the key of [Description.Metadata] that lists the tokens by id. An unused id has "".
const TokensKey = "tokenizer.tokens"

const (
	mergesKey = "tokenizer.merges"
	// opaqueTokenizers are known by their digests.
	opaqueTokenizers = "tokenizer.model spiece.model sentencepiece.bpe.model spm.model tekken.json tiktoken.model"
)

var likePython = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// addVocabulary reads tokenizer.json or, as transformers does only without it, the older files.
func (r *keyReader) addVocabulary() {
	v := &vocabulary{keys: &r.keys}
	if r.files["tokenizer.json"] != nil {
		r.read("tokenizer.json", v.readTokenizer)
		return
	}
	for name := range strings.FieldsSeq(opaqueTokenizers) {
		if r.files[name] != nil {
			r.addDigest(name, "")
		}
	}
	r.read("vocab.txt", v.readLines)
	r.read("vocab.json", v.readIDs)
	if v.tokens != nil {
		r.read("added_tokens.json", v.readIDs)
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
	keys           *meta.Map
	tokens, merges texts
	scores         []float64
}

// texts are a list that takes less than half the memory of one that holds its values.
type texts []string

func (t texts) Page(first, count int) ([]meta.Value, error) {
	list, _ := meta.SliceOf(t[first : first+count]).List()
	return list.Page(0)
}

func (t texts) value() meta.Value { return meta.LazyArray(meta.String, len(t), t) }

var errManyTokens = fmt.Errorf("it has more than the limit of %d tokens or merges", meta.MaxHeldElements)

func (t *texts) put(id int, text string) error {
	if id < 0 || id >= meta.MaxHeldElements {
		return errManyTokens
	}
	if id >= len(*t) {
		*t = append(*t, make([]string, id+1-len(*t))...)
	}
	(*t)[id] = text
	return nil
}

func (t *texts) putLines(contents []byte) error {
	for line := range strings.Lines(string(contents)) {
		if err := t.put(len(*t), strings.TrimRight(line, "\r\n")); err != nil {
			return err
		}
	}
	return nil
}

func (v *vocabulary) readLines(_ string, contents []byte) error {
	defer func() { v.keys.Set(TokensKey, v.tokens.value()) }()
	return v.tokens.putLines(contents)
}

func (v *vocabulary) readMerges(_ string, contents []byte) error {
	if bytes.HasPrefix(contents, []byte("#version")) {
		_, contents, _ = bytes.Cut(contents, []byte("\n"))
	}
	defer func() { v.keys.Set(mergesKey, v.merges.value()) }()
	return v.merges.putLines(contents)
}

func (v *vocabulary) readIDs(_ string, contents []byte) error {
	defer func() { v.keys.Set(TokensKey, v.tokens.value()) }()
	return v.decodeTokens(jsontext.NewDecoder(bytes.NewBuffer(contents), likePython))
}

func (v *vocabulary) readTokenizer(_ string, contents []byte) error {
	var added []struct {
		ID      int    `json:"id"`
		Content string `json:"content"`
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(contents), likePython)
	err := eachMember(dec, func(name string) error {
		if name == "model" {
			return eachMember(dec, func(name string) error { return v.decodeModel(dec, name) })
		}
		value, err := v.decodeSetting(dec, "tokenizer."+name)
		if err == nil && name == "added_tokens" {
			err = hfconfig.Unmarshal(value, &added)
		}
		return err
	})
	for _, token := range added {
		err = cmp.Or(err, v.tokens.put(token.ID, token.Content))
	}
	if err != nil {
		return err
	}
	v.keys.Set(TokensKey, v.tokens.value())
	if v.scores != nil {
		v.keys.Set("tokenizer.scores", meta.SliceOf(v.scores))
	}
	if v.merges != nil {
		v.keys.Set(mergesKey, v.merges.value())
	}
	return nil
}

func (v *vocabulary) decodeSetting(dec *jsontext.Decoder, key string) (jsontext.Value, error) {
	value, err := dec.ReadValue()
	if err == nil && v.keys.Len() >= meta.MaxHeldElements {
		err = errManyTokens
	}
	if err == nil {
		v.keys.Set(key, valueOf(value))
	}
	return value, err
}

func (v *vocabulary) decodeModel(dec *jsontext.Decoder, name string) error {
	switch name {
	case "vocab":
		return v.decodeTokens(dec)
	case "merges":
		return eachElement(dec, func() error { return v.decodeMerge(dec) })
	}
	_, err := v.decodeSetting(dec, "tokenizer.model."+name)
	return err
}

// decodeTokens reads ids by token, or Unigram's list of tokens with their scores.
func (v *vocabulary) decodeTokens(dec *jsontext.Decoder) error {
	if dec.PeekKind() == '{' {
		var id int
		return eachMember(dec, func(token string) error {
			if err := json.UnmarshalDecode(dec, &id); err != nil {
				return err
			}
			return v.tokens.put(id, token)
		})
	}
	return eachElement(dec, func() error {
		var entry [2]any
		if err := json.UnmarshalDecode(dec, &entry); err != nil {
			return err
		}
		token, isText := entry[0].(string)
		score, isNumber := entry[1].(float64)
		if !isText || !isNumber {
			return errors.New("an entry of the vocabulary is not a token and a score")
		}
		v.scores = append(v.scores, score)
		return v.tokens.put(len(v.tokens), token)
	})
}

// decodeMerge reads "a b", or ["a", "b"] as newer files have it.
func (v *vocabulary) decodeMerge(dec *jsontext.Decoder) error {
	var merge string
	word := func() error {
		token, err := dec.ReadToken()
		if err == nil && token.Kind() != '"' {
			return errors.New("a merge is not text")
		}
		if err == nil && merge != "" {
			merge += " " + token.String()
		} else if err == nil {
			merge = token.String()
		}
		return err
	}
	var err error
	if dec.PeekKind() == '[' {
		err = eachElement(dec, word)
	} else {
		err = word()
	}
	if err != nil {
		return err
	}
	return v.merges.put(len(v.merges), merge)
}

// eachMember has decode read the value of each member of an object.
func eachMember(dec *jsontext.Decoder, decode func(name string) error) error {
	return eachBetween(dec, '{', '}', func() error {
		name, err := dec.ReadToken()
		if err != nil {
			return err
		}
		return decode(name.String())
	})
}

func eachElement(dec *jsontext.Decoder, decode func() error) error {
	return eachBetween(dec, '[', ']', decode)
}

func eachBetween(dec *jsontext.Decoder, opening, closing jsontext.Kind, decode func() error) error {
	start, err := dec.ReadToken()
	if err == nil && start.Kind() != opening {
		err = fmt.Errorf("%c is missing at byte %d", opening, dec.InputOffset())
	}
	for err == nil && dec.PeekKind() != closing {
		err = decode()
	}
	if err == nil {
		_, err = dec.ReadToken()
	}
	return err
}
