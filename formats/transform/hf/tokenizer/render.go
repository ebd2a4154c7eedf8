package tokenizer

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/blob"
	"modelfs/formats/internal/pagedtext"
	"modelfs/formats/meta"
	"modelfs/formats/transform/hf/internal/tokenfile"
	"modelfs/internal/text"
)

type token struct {
	id   int
	text string
	kind kind
}

// appendMember starts a line of a JSON array or object with a token's or a merge's text.
func appendMember(dst []byte, s string) ([]byte, error) {
	if s == "" || len(s) > tokenfile.MaxTokenBytes || !utf8.ValidString(s) {
		return nil, errUndetermined
	}
	return jsontext.AppendQuote(append(dst, ",\n"...), s)
}

// storedLists are the arrays of a GGUF's vocabulary. SentencePiece has scores, and the others merges.
type storedLists struct {
	model                         string
	tokens, kinds, merges, scores *meta.List
	// strips is set where llama.cpp drops the spaces after most added tokens, which it does for Phi-3.
	strips bool
}

func listsOf(metadata meta.Map) (v storedLists, complete bool) {
	v.model = metadata.Text(keyPrefix + "model")
	v.tokens, _ = metadata.Get(keyPrefix + "tokens").List()
	v.kinds, _ = metadata.Get(keyPrefix + "token_type").List()
	v.merges, _ = metadata.Get(keyPrefix + "merges").List()
	v.scores, _ = metadata.Get(keyPrefix + "scores").List()
	v.strips = stripsByName(metadata.Text(nameKey))
	if v.tokens == nil || v.kinds == nil || v.tokens.Len() != v.kinds.Len() || v.tokens.Len() > tokenfile.MaxTokens {
		return v, false
	}
	switch v.model {
	case byteLevelModel, gemma4Model:
		return v, v.merges != nil && v.merges.Len() <= tokenfile.MaxTokens
	case sentencePieceModel:
		return v, v.scores != nil && v.scores.Len() == v.tokens.Len()
	}
	return v, false
}

func (v storedLists) page(number int) ([]token, error) {
	texts, err := v.tokens.Page(number)
	if err != nil {
		return nil, err
	}
	kinds, err := v.kinds.Page(number)
	if err != nil {
		return nil, err
	}
	page := make([]token, len(texts))
	for i := range page {
		t := &page[i]
		t.id = number*meta.PageLen + i
		t.text, _ = texts[i].Text()
		number, _ := kinds[i].Int()
		t.kind = kind(min(max(number, 0), int64(byteToken)+1))
		switch {
		case isAdded(t.kind) && t.kind != controlToken && t.text == paddingText(t.id): // as older converters typed it
			t.kind = unusedToken
		case t.kind < normalToken || t.kind > byteToken:
			return nil, errUndetermined
		case v.model == byteLevelModel && (t.kind == byteToken || t.kind == unknownToken):
			return nil, errUndetermined
		}
	}
	return page, nil
}

// file returns tokenizer.json, with a token or merge a line. The added tokens are in the
// vocabulary too: only there do they keep their ids across a gap.
func (t *stored) file() (blob.Blob, error) {
	stages, err := render(t.stages())
	if err != nil {
		return nil, err
	}
	vocabulary, added, err := t.renderTokens()
	if err != nil {
		return nil, err
	}
	merges, err := t.renderMerges()
	if err != nil {
		return nil, err
	}
	return blob.Concat(
		blob.Bytes(bytes.TrimSuffix(stages, []byte("\n}\n"))),
		blob.Bytes(",\n  \"added_tokens\": ["), added,
		blob.Bytes("\n  ],\n  \"model\": {\n    \"type\": \"BPE\","),
		blob.Bytes(t.modelSettings()),
		blob.Bytes("\n    \"vocab\": {"), vocabulary,
		blob.Bytes("\n    },\n    \"merges\": ["), merges,
		blob.Bytes("\n    ]\n  }\n}\n"),
	), nil
}

func (t *stored) modelSettings() []byte {
	settings := fmt.Appendf(nil, "\n    \"ignore_merges\": %t,", t.ignoresMerges)
	if t.model != byteLevelModel {
		settings = append(settings, "\n    \"byte_fallback\": true,\n    \"fuse_unk\": true,"...)
		if unknown, ok := t.special["unk"]; ok {
			settings = fmt.Appendf(settings, "\n    \"unk_token\": %s,", text.AppendJSON(nil, unknown.text))
		}
	}
	return settings
}

// members returns the inside of a JSON array or object, of which render appends a page with a
// comma before each member.
func members(pages int, render pagedtext.Renderer) (blob.Blob, error) {
	whole, err := pagedtext.New(pages, render)
	if err != nil {
		return nil, err
	}
	comma := min(whole.Size(), 1)
	return blob.Slice(whole, comma, whole.Size()-comma), nil
}

// renderTokens returns the members of "vocab" and of "added_tokens".
func (v storedLists) renderTokens() (vocabulary, added blob.Blob, err error) {
	// The first rendering of each page also notes the hashes of its texts, and whether it has added tokens.
	seed := maphash.MakeSeed()
	hashes := make([]uint64, v.tokens.Len())
	hasAdded := make([]bool, v.tokens.Pages())
	vocabulary, err = members(v.tokens.Pages(), func(dst []byte, page int) ([]byte, error) {
		tokens, err := v.page(page)
		for _, t := range tokens {
			if t.kind == unusedToken {
				continue
			}
			if hashes != nil {
				hashes[t.id] = maphash.String(seed, t.text)
				hasAdded[page] = hasAdded[page] || isAdded(t.kind)
			}
			dst, err = appendMember(dst, t.text)
			if err != nil {
				return nil, err
			}
			dst = strconv.AppendInt(append(dst, ": "...), int64(t.id), 10)
		}
		return dst, err
	})
	if err != nil {
		return nil, nil, err
	}
	used := slices.DeleteFunc(hashes, func(hash uint64) bool { return hash == 0 })
	hashes = nil
	slices.Sort(used)
	if len(slices.Compact(used)) < len(used) { // a JSON object cannot give one text two ids
		return nil, nil, errUndetermined
	}
	added, err = members(len(hasAdded), func(dst []byte, page int) ([]byte, error) {
		if !hasAdded[page] {
			return dst, nil
		}
		const line = `{"id": %d, "content": %s, "special": %t, ` +
			`"normalized": false, "single_word": false, "lstrip": false, "rstrip": %t}`
		tokens, err := v.page(page)
		for _, t := range tokens {
			if isAdded(t.kind) {
				strips := v.strips && !slices.Contains(keepingSpaces, t.text)
				dst = fmt.Appendf(dst, ",\n"+line, t.id, text.AppendJSON(nil, t.text), t.kind != userToken, strips)
			}
		}
		return dst, err
	})
	return vocabulary, added, err
}

// renderMerges returns the members of "merges".
func (v storedLists) renderMerges() (blob.Blob, error) {
	if v.model != sentencePieceModel {
		return members(v.merges.Pages(), v.appendMerges)
	}
	pieces, err := v.load()
	if err != nil {
		return nil, err
	}
	merges, err := pieces.mergesByScore()
	if err != nil {
		return nil, err
	}
	var list tokenfile.Texts
	list.Grow(len(merges), 0)
	for _, m := range merges {
		joined := pieces.texts[m.id]
		if list.Add(joined[:m.cut], " ", joined[m.cut:]) != nil {
			return nil, errUndetermined
		}
	}
	v.merges, _ = list.Value().List()
	rendered, err := members(v.merges.Pages(), v.appendMerges)
	if err != nil {
		return nil, err
	}
	return blob.Holding(rendered, list.Resident()), nil
}

// load reads a vocabulary of SentencePiece into memory.
func (v storedLists) load() (*vocabulary, error) {
	pieces := &vocabulary{}
	for number := range v.tokens.Pages() {
		tokens, err := v.page(number)
		if err != nil {
			return nil, err
		}
		scores, err := v.scores.Page(number)
		if err != nil {
			return nil, err
		}
		for i, t := range tokens {
			score, isNumber := scores[i].Float()
			if t.kind != unusedToken && (!isNumber || pieces.put(t.id, t.text, t.kind, float32(score)) != nil) {
				return nil, errUndetermined
			}
		}
	}
	if pieces.index() != nil {
		return nil, errUndetermined
	}
	return pieces, nil
}

func (v storedLists) appendMerges(dst []byte, page int) ([]byte, error) {
	merges, err := v.merges.Page(page)
	if err != nil {
		return nil, err
	}
	for _, value := range merges {
		merge, _ := value.Text()
		if strings.Count(merge, " ") != 1 {
			return nil, errUndetermined
		}
		dst, err = appendMember(dst, merge)
		if err != nil {
			return nil, err
		}
	}
	return dst, nil
}
