package hf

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
	"modelfs/internal/text"
)

const (
	tokenizerPrefix = "tokenizer.ggml."
	// maxTokens bounds the tokens and the merges. The largest real tokenizers have 500,000 of either.
	maxTokens = 1 << 21
	// maxTokenBytes bounds the text of either. Real ones have a few hundred bytes at most.
	maxTokenBytes = 4096
)

// GGUF's types of token, as far as a byte-level BPE has them.
const (
	normalToken  = 1
	controlToken = 3
	userToken    = 4
	unusedToken  = 5
)

type token struct {
	id   int
	text string
	kind int64
}

// isAdded reports whether the token is matched in the text as it stands, before any splitting.
func (t token) isAdded() bool { return t.kind == controlToken || t.kind == userToken }

// appendMember starts a line of a JSON array or object with a token's or a merge's text.
func appendMember(dst []byte, s string) ([]byte, error) {
	if s == "" || len(s) > maxTokenBytes || !utf8.ValidString(s) {
		return nil, errUndetermined
	}
	return jsontext.AppendQuote(append(dst, ",\n"...), s)
}

type vocabularyLists struct{ tokens, kinds, merges *meta.List }

func listsOf(metadata meta.Map) (v vocabularyLists, complete bool) {
	v.tokens, _ = metadata.Get(tokenizerPrefix + "tokens").List()
	v.kinds, _ = metadata.Get(tokenizerPrefix + "token_type").List()
	v.merges, _ = metadata.Get(tokenizerPrefix + "merges").List()
	return v, v.tokens != nil && v.kinds != nil && v.merges != nil &&
		v.tokens.Len() == v.kinds.Len() && max(v.tokens.Len(), v.merges.Len()) <= maxTokens
}

// usedTokens returns the number of tokens before the padding at the end of the vocabulary.
func usedTokens(metadata meta.Map) (used int64, _ error) {
	kinds, ok := metadata.Get(tokenizerPrefix + "token_type").List()
	if !ok {
		return 0, nil
	}
	var count int64
	for value, err := range kinds.All() {
		if err != nil {
			return 0, err
		}
		count++
		if kind, _ := value.Int(); kind != unusedToken {
			used = count
		}
	}
	return used, nil
}

func (v vocabularyLists) page(number int) ([]token, error) {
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
		t.kind, _ = kinds[i].Int()
		// Older converters gave their padding the type of a user's token.
		if t.kind == userToken && t.text == "[PAD"+strconv.Itoa(t.id)+"]" {
			t.kind = unusedToken
		}
		if t.kind != unusedToken && t.kind != normalToken && !t.isAdded() {
			return nil, errUndetermined
		}
	}
	return page, nil
}

// file returns tokenizer.json, with a token or merge a line. The added tokens are in the
// vocabulary too: only there do they keep their ids across a gap.
func (t *tokenizer) file() (blob.Blob, error) {
	stages, err := t.stages().render()
	if err != nil {
		return nil, err
	}
	vocabulary, added, err := t.renderTokens()
	if err != nil {
		return nil, err
	}
	merges, err := members(t.merges.Pages(), t.appendMerges)
	if err != nil {
		return nil, err
	}
	return blob.Concat(
		blob.Bytes(bytes.TrimSuffix(stages, []byte("\n}\n"))),
		blob.Bytes(",\n  \"added_tokens\": ["), added,
		blob.Bytes("\n  ],\n  \"model\": {\n    \"type\": \"BPE\","),
		blob.Bytes(fmt.Sprintf("\n    \"ignore_merges\": %t,", t.ignoreMerges)),
		blob.Bytes("\n    \"vocab\": {"), vocabulary,
		blob.Bytes("\n    },\n    \"merges\": ["), merges,
		blob.Bytes("\n    ]\n  }\n}\n"),
	), nil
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
func (v vocabularyLists) renderTokens() (vocabulary, added blob.Blob, err error) {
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
				hasAdded[page] = hasAdded[page] || t.isAdded()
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
			`"normalized": false, "single_word": false, "lstrip": false, "rstrip": false}`
		tokens, err := v.page(page)
		for _, t := range tokens {
			if t.isAdded() {
				dst = fmt.Appendf(dst, ",\n"+line, t.id, text.AppendJSON(nil, t.text), t.kind == controlToken)
			}
		}
		return dst, err
	})
	return vocabulary, added, err
}

func (v vocabularyLists) appendMerges(dst []byte, page int) ([]byte, error) {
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
