// Package glob selects tensors by shell-style patterns.
//
// A pattern covers a whole name. * stands for any text, dots and slashes included, ? for one
// character, [a-z] and [!a-z] for one character in or not in a set, and a backslash makes the next
// character plain. A pattern also matches the name that equals it, so any name can be given as it is.
package glob

import (
	"fmt"
	"regexp"
	"strings"
)

// Set is a list of patterns. It is safe for concurrent use.
type Set struct {
	patterns []pattern
}

type pattern struct {
	text string
	re   *regexp.Regexp
}

// Compile returns the set of the given patterns.
func Compile(patterns ...string) (*Set, error) {
	set := &Set{}
	for _, text := range patterns {
		re, err := regexp.Compile(translate(text))
		if err != nil {
			return nil, fmt.Errorf(`the pattern %q has a range that runs backwards or is too long; write \[ for a plain bracket`, text)
		}
		set.patterns = append(set.patterns, pattern{text, re})
	}
	return set, nil
}

// Select reports for each name whether some pattern matches it. A pattern that matches no name is
// an error, since it is most likely a typing mistake.
func (s *Set) Select(names []string) (matched []bool, err error) {
	matched = make([]bool, len(names))
	for _, p := range s.patterns {
		found := false
		for i, name := range names {
			if name == p.text || p.re.MatchString(name) {
				matched[i], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("no tensor matches %q; a pattern covers the whole name, and * stands for any text", p.text)
		}
	}
	return matched, nil
}

// translate returns the regular expression for a pattern, which matches in linear time.
func translate(text string) string {
	var re strings.Builder
	re.WriteString(`(?s)^`)
	for rest := []rune(text); len(rest) > 0; {
		piece, used := literal(rest[0]), 1
		switch rest[0] {
		case '*':
			piece = ".*"
		case '?':
			piece = "."
		case '\\':
			if len(rest) > 1 {
				piece, used = literal(rest[1]), 2
			}
		case '[':
			if class, length := translateClass(rest); length > 0 {
				piece, used = class, length
			}
		}
		re.WriteString(piece)
		rest = rest[used:]
	}
	return re.String() + "$"
}

// translateClass translates the set at the start of text. Its length is 0 if the bracket is never
// closed, and is then a plain character, as in a shell.
func translateClass(text []rune) (class string, length int) {
	class, first := "[", 1
	if len(text) > 1 && (text[1] == '!' || text[1] == '^') {
		class, first = "[^", 2
	}
	for i := first; i < len(text); i++ {
		switch r := text[i]; {
		case r == ']' && i > first:
			return class + "]", i + 1
		case r == '-':
			class += "-"
		case r == '\\' && i+1 < len(text):
			i++
			class += literal(text[i])
		default:
			class += literal(r)
		}
	}
	return "", 0
}

func literal(r rune) string { return fmt.Sprintf(`\x{%x}`, r) }
