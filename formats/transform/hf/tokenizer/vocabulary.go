package tokenizer

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/transform/hf/internal/tokenfile"
)

// The scores that the converter gives where it knows none.
const (
	addedScore   = -1000
	paddingScore = -10000
)

// A vocabulary is tokens by id. An id without a token has no text.
type vocabulary struct {
	texts  []string
	kinds  numberList[kind]
	scores numberList[float32]
	// ids is made by index, and kept current from then on.
	ids       map[string]int32
	textBytes int
}

// reserve allocates for ids below size.
func (v *vocabulary) reserve(size int) {
	more := max(min(size, tokenfile.MaxTokens)-len(v.texts), 0)
	v.texts, v.kinds, v.scores = slices.Grow(v.texts, more), slices.Grow(v.kinds, more), slices.Grow(v.scores, more)
}

// extend makes room for ids below size.
func (v *vocabulary) extend(size int) {
	if size > cap(v.texts) { // by doubling, since append would copy a large vocabulary five times over
		v.reserve(2 * size)
	}
	for len(v.texts) < size {
		v.texts = append(v.texts, "")
		v.kinds = append(v.kinds, unusedToken)
		v.scores = append(v.scores, paddingScore)
	}
}

func (v *vocabulary) has(id int) bool { return 0 <= id && id < len(v.texts) && v.texts[id] != "" }

// put adds a token, or replaces the one that has its id.
func (v *vocabulary) put(id int, text string, k kind, score float32) error {
	if id < 0 || id >= tokenfile.MaxTokens {
		return fmt.Errorf("token %.100q has the id %d, which is not below the limit of %d",
			text, id, tokenfile.MaxTokens)
	}
	if text == "" {
		return fmt.Errorf("token %d is empty", id)
	}
	v.textBytes += len(text)
	if err := tokenfile.CheckLimits(id, len(text), v.textBytes); err != nil {
		return err
	}
	v.extend(id + 1)
	if v.ids != nil && v.texts[id] != text {
		delete(v.ids, v.texts[id])
		if err := v.note(id, text); err != nil {
			return err
		}
	}
	v.texts[id], v.kinds[id], v.scores[id] = text, k, score
	return nil
}

// note refuses a text that has two ids, on which llama.cpp would abort.
func (v *vocabulary) note(id int, text string) error {
	before := len(v.ids)
	v.ids[text] = int32(id)
	if len(v.ids) == before {
		return fmt.Errorf("tokens %d and %d are both %.100q", slices.Index(v.texts, text), id, text)
	}
	return nil
}

func (v *vocabulary) index() error {
	v.ids = make(map[string]int32, len(v.texts))
	for id, text := range v.texts {
		if text == "" {
			continue
		}
		if err := v.note(id, text); err != nil {
			return err
		}
	}
	return nil
}

// fit gives the vocabulary exactly size tokens, and returns their texts.
func (v *vocabulary) fit(size int) (*tokenfile.Texts, error) {
	v.extend(size)
	v.texts, v.kinds, v.scores = v.texts[:size], v.kinds[:size], v.scores[:size]
	list := new(tokenfile.Texts)
	list.Grow(size, v.textBytes+tokenfile.MaxTokenBytes)
	for id, text := range v.texts {
		if text == "" {
			text = paddingText(id)
			if err := v.note(id, text); err != nil {
				return nil, err
			}
		}
		if err := list.Add(text); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// isByte reports whether a token of SentencePiece stands for one byte, as <0x0A> does.
func isByte(text string) bool {
	return len(text) == len("<0x00>") && strings.HasPrefix(text, "<0x") && text[5] == '>' &&
		strings.Trim(text[3:5], "0123456789ABCDEFabcdef") == ""
}
