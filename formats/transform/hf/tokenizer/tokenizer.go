// Package tokenizer translates a tokenizer between the files of a Hugging Face checkpoint and the
// keys of a GGUF: byte-level BPE, SentencePiece's BPE, and Gemma 4's mixture of the two.
//
// [ToGGUF] gives the keys of llama.cpp's converter, except where those would make llama.cpp choose
// other ids than transformers does. [Files] is its inverse. GGUF records how text is split only by
// a name, so both go by one table of pipelines, and neither guesses at what is not in it.
package tokenizer

import (
	"strconv"

	"modelfs/formats/meta"
)

const (
	keyPrefix = "tokenizer.ggml."
	// spaceMark is how SentencePiece writes a space.
	spaceMark = "▁"
)

// The values of tokenizer.ggml.model.
const (
	byteLevelModel     = "gpt2"
	sentencePieceModel = "llama"
	gemma4Model        = "gemma4"
)

// A kind is a type of token, as GGUF and SentencePiece both number them.
type kind = int32

const (
	normalToken kind = iota + 1
	unknownToken
	controlToken
	userToken
	unusedToken
	byteToken
)

// isAdded reports whether such a token is matched in the text as it stands, before any splitting.
func isAdded(k kind) bool { return k == controlToken || k == userToken || k == unknownToken }

// paddingText is the converter's name for a row of the embeddings that has no token.
func paddingText(id int) string { return "[PAD" + strconv.Itoa(id) + "]" }

// An object is one of JSON.
type object = map[string]any

// ID returns the id that a GGUF gives a role such as "bos" or "padding".
func ID(metadata meta.Map, role string) (int64, bool) {
	id, ok := metadata.Get(keyPrefix + role + "_token_id").Int()
	return id, ok && id >= 0
}

// Used returns the number of a GGUF's tokens before the padding at the end of its vocabulary.
func Used(metadata meta.Map) (used int64, _ error) {
	kinds, ok := metadata.Get(keyPrefix + "token_type").List()
	if !ok {
		return 0, nil
	}
	var count int64
	for value, err := range kinds.All() {
		if err != nil {
			return 0, err
		}
		count++
		if k, _ := value.Int(); k != int64(unusedToken) {
			used = count
		}
	}
	return used, nil
}
