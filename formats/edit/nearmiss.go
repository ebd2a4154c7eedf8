package edit

import (
	"strings"
	"unicode"
)

// likelyKey returns the one of the known keys that a key which is none of them was most likely meant
// to be, or "". Keys that differ only in their numbers are taken to be members of a series.
func likelyKey(key string, known []string) (likely string) {
	typed := strings.ToLower(strings.TrimSpace(key))
	series := withoutDigits(key)
	fewest := allowedSlips(typed) + 1
	var elsewhere string
	for _, candidate := range known {
		if withoutDigits(candidate) == series && lastWords(candidate) != lastWords(key) {
			return ""
		}
		lower := strings.ToLower(candidate)
		if n := slips(typed, lower, fewest); n < fewest {
			likely, fewest = candidate, n
		}
		if elsewhere == "" && sameSetting(typed, lower) {
			elsewhere = candidate
		}
	}
	if likely == "" {
		return elsewhere
	}
	return likely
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

// lastWords returns a key without its first word, which in GGUF may be the architecture.
func lastWords(key string) string {
	if _, rest, dotted := strings.Cut(key, "."); dotted {
		return rest
	}
	return key
}

// sameSetting reports whether typed is candidate without its first words, as context_length is
// llama.context_length, or with another first word, as qwen2.context_length is. A plain word such as
// "name" is too common to tell.
func sameSetting(typed, candidate string) bool {
	endsWith := func(words string) bool {
		return strings.ContainsAny(words, "._") && strings.HasSuffix("."+candidate, "."+words)
	}
	return endsWith(typed) || endsWith(lastWords(typed))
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
