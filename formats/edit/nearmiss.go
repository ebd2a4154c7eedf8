package edit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"modelfs/formats/transform/hf/checkpoint"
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

// likelyKey returns the one of the known keys that a key which is none of them was most likely meant
// to be, or "": the one that it misspells, or else the one whose last words it has.
func likelyKey(key string, known []string) string {
	typed := strings.ToLower(strings.TrimSpace(key))
	misspelt, fewestSlips := "", allowedSlips(typed)+1
	misplaced, longestEnding := "", 0
	for _, candidate := range known {
		if inOneSeries(key, candidate) {
			return ""
		}
		lower := strings.ToLower(candidate)
		if n := slips(typed, lower, fewestSlips); n < fewestSlips {
			misspelt, fewestSlips = candidate, n
		}
		// A plain word, such as "name", is too common to tell.
		if ending := sharedEnding(typed, lower); strings.ContainsAny(ending, "._") && len(ending) > longestEnding {
			misplaced, longestEnding = candidate, len(ending)
		}
	}
	return cmp.Or(misspelt, misplaced)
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

// sharedEnding returns the whole words, between dots, that two keys end in.
func sharedEnding(a, b string) string {
	for a != "" && !strings.HasSuffix("."+b, "."+a) {
		_, a, _ = strings.Cut(a, ".")
	}
	return a
}

// slips returns how many bytes must be added, removed, changed or swapped with a neighbour to make b
// of a, or limit if that is as many or more. It takes time in proportion to the length.
func slips(a, b string, limit int) int {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" || limit <= 1 {
		return min(len(a)+len(b), limit)
	}
	rest := min(slips(a[1:], b, limit-1), slips(a, b[1:], limit-1), slips(a[1:], b[1:], limit-1))
	if len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] {
		rest = min(rest, slips(a[2:], b[2:], limit-1))
	}
	return 1 + rest
}
