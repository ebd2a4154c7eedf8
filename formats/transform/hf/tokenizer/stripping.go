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

// strips reports whether llama.cpp is to strip as for Phi-3. Any other stripping is refused, but for
// Phi-4's: its chat template puts no space beside a token, so only a message's own spaces are at stake.
func (t *original) strips(m Model) (bool, error) {
	has := func(text string) bool {
		_, ok := t.ids[text]
		return ok
	}
	var stripping []addedToken
	// llama.cpp fails to load a vocabulary that lacks one of these.
	isLikePhi3 := has("</s>") && !slices.ContainsFunc(keepingSpaces, func(text string) bool { return !has(text) })
	for _, id := range slices.Sorted(maps.Keys(t.added)) {
		token := t.added[id]
		if token.LeftStrip || token.RightStrip {
			stripping = append(stripping, token)
		}
		isAlike := !token.LeftStrip && token.RightStrip != slices.Contains(keepingSpaces, token.Content)
		isLikePhi3 = isLikePhi3 && (isAlike || token.Content == contentOf(t.config["pad_token"]))
	}
	switch {
	case len(stripping) == 0:
		return false, nil
	case isLikePhi3:
		return true, nil
	case t.model == byteLevelModel && (m.Style == Phi3 || has("<|im_sep|>")):
		if m.Report != nil {
			m.Report("llama.cpp keeps the spaces beside special tokens, which Phi-4's tokenizer strips")
		}
		return false, nil
	}
	return false, errNoKey(stripping[0], "lstrip or rstrip")
}

func errNoKey(token addedToken, setting string) error {
	return fmt.Errorf("the added token %.100q has %s, for which GGUF has no key; "+
		"to convert without that, make it false in %s and %s", token.Content, setting, jsonName, configName)
}
