package hfconfig

import (
	"math"
	"strings"
)

// Settings are a JSON object. Tools give one key different types, so a value of another type than
// the one asked for counts as absent.
type Settings map[string]any

// Has reports whether a key is there and not null.
func (s Settings) Has(key string) bool { return s[key] != nil }

// Object returns the settings under a key, or nil.
func (s Settings) Object(key string) Settings {
	object, _ := s[key].(map[string]any)
	return object
}

// String returns a string as it is, or "".
func (s Settings) String(key string) string {
	text, _ := s[key].(string)
	return text
}

// Word returns a string in lower case, or "".
func (s Settings) Word(key string) string { return strings.ToLower(s.String(key)) }

// Integer returns the first of these keys that is there, or else the fallback.
// It is 0 unless the value is a whole number of a sane size.
func (s Settings) Integer(fallback int64, keys ...string) int64 {
	for _, key := range keys {
		if s.Has(key) {
			return wholeNumber(s[key])
		}
	}
	return fallback
}

// Pair returns a list of two positive numbers, such as a block size, or zeros.
func (s Settings) Pair(key string) [2]int64 {
	list, _ := s[key].([]any)
	if len(list) == 2 && wholeNumber(list[0]) > 0 && wholeNumber(list[1]) > 0 {
		return [2]int64{wholeNumber(list[0]), wholeNumber(list[1])}
	}
	return [2]int64{}
}

func wholeNumber(value any) int64 {
	number, _ := value.(float64)
	if number == math.Trunc(number) && math.Abs(number) <= math.MaxInt32 {
		return int64(number)
	}
	return 0
}
