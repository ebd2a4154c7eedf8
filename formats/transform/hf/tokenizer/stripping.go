package tokenizer

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// GGUF has no key for added tokens that strip the spaces beside them. llama.cpp does as Phi-3's
// tokenizer in any model with "phi3" or "phi-3" in its name, and strips in no other.

const nameKey = "general.name"

// keepingSpaces are the added tokens after which Phi-3 keeps the spaces.
var keepingSpaces = []string{"<unk>", "<s>", "<|endoftext|>"}

func stripsByName(name string) bool {
	name = strings.ToLower(name)
	return strings.Contains(name, "phi3") || strings.Contains(name, "phi-3")
}

// nameThatStrips returns a model's name, respelled if need be so that llama.cpp strips or does not.
func nameThatStrips(name string, strips bool) string {
	if stripsByName(name) == strips {
		return name
	}
	phi3 := regexp.MustCompile(`(?i)(phi)[- ]?3`)
	switch {
	case !strips:
		return phi3.ReplaceAllString(name, "${1} 3")
	case phi3.MatchString(name):
		return phi3.ReplaceAllString(name, "${1}-3")
	}
	return strings.TrimSpace(name + " (Phi-3)")
}

// strips reports whether llama.cpp is to strip as for Phi-3, which it is if that suits more of the
// added tokens. The loss, unless it is "", names one that llama.cpp will match otherwise.
func (t *original) strips() (strips bool, loss string) {
	misfits, inPhi3 := t.misfits(false), t.misfits(true)
	lacks := func(text string) bool {
		_, ok := t.ids[text]
		return !ok
	}
	// llama.cpp fails to load a vocabulary that lacks one of these.
	if len(inPhi3) < len(misfits) && !lacks("</s>") && !slices.ContainsFunc(keepingSpaces, lacks) {
		strips, misfits = true, inPhi3
	}
	if len(misfits) == 0 {
		return strips, ""
	}
	token, habit := misfits[0], "keeps the spaces after it, unlike Phi-3's others"
	switch {
	case token.SingleWord:
		habit = "matches only as a word (single_word)"
	case t.needsSpace(token):
		habit = "matches only after a space (normalized)"
	case token.LeftStrip:
		habit = "strips the spaces before it (lstrip)"
	case token.RightStrip:
		habit = "strips the spaces after it (rstrip)"
	}
	return strips, fmt.Sprintf("the added token %.100q %s, for which GGUF has no key", token.Content, habit)
}

// misfits returns the added tokens that llama.cpp matches otherwise, if it strips as for Phi-3 or not at all.
func (t *original) misfits(asPhi3 bool) (misfits []addedToken) {
	padding := contentOf(t.config["pad_token"]) // which fine-tuning adds, and no text has
	for _, id := range slices.Sorted(maps.Keys(t.added)) {
		token := t.added[id]
		isStripped := asPhi3 && !slices.Contains(keepingSpaces, token.Content)
		isAlike := !token.SingleWord && !t.needsSpace(token) && !token.LeftStrip && token.RightStrip == isStripped
		if !isAlike && (!asPhi3 || token.Content != padding) {
			misfits = append(misfits, token)
		}
	}
	return misfits
}

// needsSpace reports whether a token is matched with the space that the normalizer puts before any text.
// The classes of transformers replace that normalizer.
func (t *original) needsSpace(token addedToken) bool {
	return token.Normalized && t.prefixesSpace && t.prependScheme == "" && t.isAsSaved()
}
