package meta

import (
	"fmt"
	"unicode/utf8"

	"modelfs/internal/text"
)

// Preview returns the value as JSON for a person to read, on one line of about limit characters.
// A string or array that is cut is followed by its length.
func (v Value) Preview(limit int) (string, error) {
	start, length := v, ""
	if s, ok := v.Text(); ok {
		start = Of(text.Shorten(s, limit))
		length = fmt.Sprintf(" (%d bytes)", len(s))
	}
	if list, ok := v.List(); ok && list.Len() > 0 {
		length = fmt.Sprintf(" (%d entries)", list.Len())
	}
	encoded, err := start.appendStart(nil, utf8.UTFMax*(limit+2))
	if whole := string(encoded); text.Shorten(whole, limit) == whole {
		return whole, err
	}
	return text.Shorten(string(encoded), max(limit-len(length), 2)) + length, err
}
