package glob

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"modelfs/internal/near"
	"modelfs/internal/text"
)

// listSeparator is between the parts of a list's pattern: its label, then each line. No argument of
// a command can hold it.
const listSeparator = "\x00"

// List returns the pattern that matches just the names in a text file, one a line. The pattern holds
// them all, so it means the same in any process and after the file has changed. Messages call it label.
func List(label string, saved []byte) (string, error) {
	saved = text.FromEditor(saved)
	if bytes.Contains(saved, []byte(listSeparator)) {
		return "", errors.New("it is not text, or is UTF-16 without a byte-order mark; save it as UTF-8")
	}
	parts := []string{label}
	for line := range strings.FieldsFuncSeq(string(saved), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if trimmed(line) != "" {
			parts = append(parts, line)
		}
	}
	if len(parts) == 1 {
		return "", errors.New("it names no tensor")
	}
	return strings.Join(parts, listSeparator), nil
}

// Label returns a pattern as the user wrote it.
func Label(pattern string) string {
	label, _, _ := strings.Cut(pattern, listSeparator)
	return label
}

// trimmed also drops the byte-order marks that are left inside files that were joined.
func trimmed(line string) string { return strings.Trim(line, " \t\u00a0\ufeff") }

// markListed takes a line as it is or, if that is no name, without the space around it. A name may
// also be written as the commands print it, which is the only way for one with a line break.
func markListed(matched []bool, names []string, label, lines string) error {
	places := make(map[string][]int, len(names))
	printed := map[string][]int{}
	for i, name := range names {
		places[name] = append(places[name], i)
		if shown := text.Printable(name); shown != name {
			printed[shown] = append(printed[shown], i)
		}
	}
	for line := range strings.SplitSeq(lines, listSeparator) {
		found := places[line]
		if found == nil {
			found = places[trimmed(line)]
		}
		if found == nil {
			found = printed[trimmed(line)]
		}
		if found == nil {
			return fmt.Errorf("no tensor is named %.200q, which %.200q lists%s", trimmed(line), label,
				near.Hint(trimmed(line), names, "; a list has one whole name a line, and no patterns"))
		}
		for _, i := range found {
			matched[i] = true
		}
	}
	return nil
}
