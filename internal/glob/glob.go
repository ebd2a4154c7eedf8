// Package glob selects tensors by shell-style patterns.
//
// A pattern covers a whole name. * stands for any text, dots and slashes included, ? for one
// character, [a-z] and [!a-z] for one character in or not in a set, {a,b} for any of its choices,
// and {20..29} for any of those numbers. A backslash makes the next character plain. A pattern also
// matches the name that equals it, so any name can be given as it is. [List] makes a pattern of a
// file of names.
package glob

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"modelfs/internal/near"
)

// maxPatternBytes bounds the work on one pattern. A longer name can still be given as it is.
const maxPatternBytes = 1 << 14

// Select reports for each name whether some pattern matches it. A pattern, or a choice in its
// braces, that matches no name is an error, since it is most likely a typing mistake.
func Select(names []string, patterns ...string) ([]bool, error) {
	matched := make([]bool, len(names))
	for _, pattern := range patterns {
		if err := mark(matched, names, pattern); err != nil {
			return nil, err
		}
	}
	return matched, nil
}

// A NoMatchError is a pattern that matches no name.
type NoMatchError struct {
	Pattern string
	names   []string
}

func (e *NoMatchError) Error() string {
	hint := "; a pattern covers the whole name, * stands for any text, and {20..29} for those numbers"
	if !strings.ContainsAny(e.Pattern, "*?[{") {
		hasIt := func(name string) bool { return strings.Contains(name, e.Pattern) }
		if e.Pattern != "" && slices.ContainsFunc(e.names, hasIt) {
			hint = fmt.Sprintf("; did you mean %.200q? A pattern covers the whole name", "*"+e.Pattern+"*")
		}
		hint = near.Hint(e.Pattern, e.names, hint)
	}
	return fmt.Sprintf("no tensor matches %.200q%s", e.Pattern, hint)
}

func mark(matched []bool, names []string, pattern string) error {
	if label, lines, isList := strings.Cut(pattern, listSeparator); isList {
		return markListed(matched, names, label, lines)
	}
	re, choices, err := compile(pattern)
	var found []string
	for i, name := range names {
		if name == pattern || err == nil && re.MatchString(name) {
			matched[i] = true
			found = append(found, name)
		}
	}
	switch {
	case slices.Contains(found, pattern):
		return nil
	case err != nil:
		return fmt.Errorf("the pattern %.200q %w", pattern, err)
	case len(found) == 0:
		return &NoMatchError{Pattern: pattern, names: names}
	}
	for _, c := range choices {
		narrowed, err := regexp.Compile(c.alone())
		if err != nil || !slices.ContainsFunc(found, narrowed.MatchString) {
			return fmt.Errorf("no tensor matches the choice %.100q in %.200q", c.text, pattern)
		}
	}
	return nil
}

// compile returns the regular expression for a pattern, which matches in linear time, and the
// choices in its outermost braces. An error continues a sentence that starts with the pattern.
func compile(pattern string) (*regexp.Regexp, []choice, error) {
	if len(pattern) > maxPatternBytes {
		return nil, nil, fmt.Errorf("is longer than the limit of %d bytes", maxPatternBytes)
	}
	var t translator
	parts := t.parts([]rune(pattern))
	if t.err != nil {
		return nil, nil, t.err
	}
	re, err := regexp.Compile(anchored(parts))
	if err != nil {
		return nil, nil, errors.New(`has a set that runs backwards; write \[ for a plain bracket`)
	}
	var choices []choice
	for i, p := range parts {
		for _, option := range p.options {
			choices = append(choices, choice{option, parts, i})
		}
	}
	return re, choices, nil
}

// A choice is an option of the braces that are parts[index] of a pattern.
type choice struct {
	part
	parts []part
	index int
}

// alone returns the pattern's expression with this choice in place of its braces.
func (c choice) alone() string {
	parts := slices.Clone(c.parts)
	parts[c.index] = c.part
	return anchored(parts)
}

func anchored(parts []part) string { return `(?s)^` + joined(parts, "") + `$` }

func joined(parts []part, separator string) string {
	expressions := make([]string, len(parts))
	for i, p := range parts {
		expressions[i] = p.expression
	}
	return strings.Join(expressions, separator)
}
