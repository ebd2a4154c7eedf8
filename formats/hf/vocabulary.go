package hf

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"modelfs/formats/blob"
	"modelfs/formats/meta"
	"modelfs/internal/text"
)

const (
	tokenizerPrefix = "tokenizer.ggml."
	// maxTokens bounds the tokens and the merges. The largest real tokenizers have 500,000 of either.
	maxTokens = 1 << 21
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
		if t.kind != unusedToken && (t.kind != normalToken && !t.isAdded() || t.text == "" || !utf8.ValidString(t.text)) {
			return nil, errUndetermined
		}
	}
	return page, nil
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// file returns tokenizer.json. It is only measured until it is read, which a reader of the weights never does.
func (t *tokenizer) file() (blob.Blob, error) {
	var size counter
	if err := t.write(&size); err != nil {
		return nil, err
	}
	return blob.Deferred(int64(size), func() (blob.Blob, error) {
		contents := bytes.NewBuffer(make([]byte, 0, size))
		err := t.write(contents)
		return blob.Bytes(contents.Bytes()), err
	}), nil
}

// write renders tokenizer.json with a token or merge a line. w does not fail.
func (t *tokenizer) write(w io.Writer) error {
	stages, err := t.stages().render()
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "%s,\n  \"model\": {\n    \"type\": \"BPE\",\n    \"ignore_merges\": %t,\n    \"vocab\": {",
		bytes.TrimSuffix(stages, []byte("\n}\n")), t.ignoreMerges)
	added, err := t.writeTokens(&lines{w: w})
	if err != nil {
		return err
	}
	fmt.Fprint(w, "\n    },\n    \"merges\": [")
	if err := t.writeMerges(&lines{w: w}); err != nil {
		return err
	}
	fmt.Fprint(w, "\n    ]\n  },\n  \"added_tokens\": [")
	out := &lines{w: w}
	for _, each := range added {
		out.put(fmt.Appendf(out.start(),
			`{"id": %d, "content": %s, "special": %t, "normalized": false, "single_word": false, "lstrip": false, "rstrip": false}`,
			each.id, text.AppendJSON(nil, each.text), each.kind == controlToken))
	}
	_, err = io.WriteString(w, "\n  ]\n}\n")
	return err
}

// lines writes the members of a JSON array or object.
type lines struct {
	w    io.Writer
	line []byte
}

func (l *lines) start() []byte {
	if l.line == nil {
		return []byte("\n")
	}
	return append(l.line[:0], ",\n"...)
}

func (l *lines) put(line []byte) {
	l.line = line
	_, _ = l.w.Write(line)
}

// writeTokens includes the added tokens: only in the vocabulary do they keep their ids across a gap.
func (v vocabularyLists) writeTokens(out *lines) (added []token, _ error) {
	seen := make(map[string]struct{}, v.tokens.Len())
	for number := range v.tokens.Pages() {
		page, err := v.page(number)
		if err != nil {
			return nil, err
		}
		for _, t := range page {
			if t.kind == unusedToken {
				continue
			}
			before := len(seen)
			if seen[t.text] = struct{}{}; len(seen) == before {
				return nil, errUndetermined
			}
			if t.isAdded() {
				added = append(added, t)
			}
			out.put(strconv.AppendInt(append(text.AppendJSON(out.start(), t.text), ": "...), int64(t.id), 10))
		}
	}
	return added, nil
}

func (v vocabularyLists) writeMerges(out *lines) error {
	for value, err := range v.merges.All() {
		if err != nil {
			return err
		}
		merge, _ := value.Text()
		if strings.Count(merge, " ") != 1 || !utf8.ValidString(merge) {
			return errUndetermined
		}
		out.put(text.AppendJSON(out.start(), merge))
	}
	return nil
}
