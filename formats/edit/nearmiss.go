package edit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"modelfs/formats/transform/hf/checkpoint"
	"modelfs/internal/near"
)

// checkIsMeant refuses a new key that is most likely a slip.
func (k *keyEditor) checkIsMeant(key string) error {
	if _, wasUnset := k.original.Lookup(key); wasUnset {
		return nil
	}
	known, err := k.presentKeys()
	if err != nil {
		return err
	}
	known = append(known, slices.Sorted(maps.Keys(k.knownToFormat()))...)
	const insist = "to add this key, give its type, as in KEY:string=VALUE"
	if array, index, _ := strings.Cut(key, "["); index != "" {
		return fmt.Errorf("it names no entry of an array: write KEY[NUMBER], with a key such as %.100q; %s",
			cmp.Or(likelyKey(array, known), "tokenizer.ggml.tokens"), insist)
	}
	likely := likelyKey(key, known)
	if dot := strings.LastIndexByte(key, '.'); dot >= 0 {
		entry := key[:dot] + "[" + key[dot+1:] + "]"
		if at, _ := findPlace(&k.Metadata, entry); at != nil {
			likely = entry
		}
	}
	if likely != "" {
		return fmt.Errorf("there is no such key; did you mean %.100q? Or, %s", likely, insist)
	}
	return nil
}

// presentKeys returns the keys that the model came with. Those that edits add are no slips for each other.
func (k *keyEditor) presentKeys() (keys []string, err error) {
	if k.isCheckpoint() {
		keys, err = checkpoint.Keys(k.Siblings)
	}
	for key := range k.original.All() {
		keys = append(keys, key)
	}
	return keys, err
}

// likelyKey returns the one of the known keys that a key which is none of them was most likely meant to be, or "".
func likelyKey(key string, known []string) string {
	if slices.ContainsFunc(known, func(candidate string) bool { return inOneSeries(key, candidate) }) {
		return ""
	}
	return near.Likely(key, known, allowedSlips(strings.TrimSpace(key)))
}

// inOneSeries reports whether two keys differ only in their numbers, as general.dataset.0.name and
// general.dataset.1.name do. The numbers of architectures, as in qwen2.block_count, do not count.
func inOneSeries(a, b string) bool {
	_, restOfA, dotted := strings.Cut(a, ".")
	_, restOfB, _ := strings.Cut(b, ".")
	return withoutDigits(a) == withoutDigits(b) && (!dotted || restOfA != restOfB)
}

// firstOfSeries returns general.dataset.0.name for general.dataset.7.name, and most keys as they are.
func firstOfSeries(key string) string {
	words := strings.Split(key, ".")
	for i, word := range words {
		if word != "" && withoutDigits(word) == "" {
			words[i] = "0"
		}
	}
	return strings.Join(words, ".")
}

// allowedSlips is small for a short last word: general.date is no slip for general.name.
func allowedSlips(key string) int {
	const shortKey, shortWord = 3, 7
	switch {
	case len(key) <= shortKey:
		return 0
	case len(key[strings.LastIndexByte(key, '.')+1:]) <= shortWord:
		return 1
	}
	return 2
}

func withoutDigits(key string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) {
			return -1
		}
		return r
	}, key)
}
