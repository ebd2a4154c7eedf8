// Package text keeps text from a file as text: on a terminal, in JSON and in a path.
package text

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// isActive reports whether a terminal would act on r instead of showing it.
func isActive(r rune) bool {
	return unicode.IsControl(r) || r >= '\u061c' && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Printable returns s on one line, with control characters and invalid UTF-8 as Go escapes.
func Printable(s string) string {
	return replaceRunes(s, func(_ int, r rune, encoded string) string {
		if !isActive(r) && utf8.ValidString(encoded) {
			return encoded
		}
		quoted := strconv.QuoteToASCII(encoded)
		return quoted[1 : len(quoted)-1]
	})
}

// Shorten cuts s to at most limit characters, the last of which is then an ellipsis.
func Shorten(s string, limit int) string {
	if utf8.RuneCountInString(s) <= limit {
		return s
	}
	return fmt.Sprintf("%.*s…", limit-1, s)
}

// PercentEncode returns name as one harmless path component: with slashes, backslashes, percent
// signs, control bytes, invalid UTF-8 and a leading dot or dash in upper-case hex.
func PercentEncode(name string) string {
	return replaceRunes(name, func(at int, r rune, encoded string) string {
		switch {
		case r < ' ', r == 0x7f, r == '/', r == '\\', r == '%', r == utf8.RuneError && len(encoded) == 1,
			at == 0 && (r == '.' || r == '-'):
			return fmt.Sprintf("%%%02X", encoded[0])
		}
		return encoded
	})
}

// replaceRunes maps each character or invalid byte of s, allocating only if one changes.
func replaceRunes(s string, replace func(at int, r rune, encoded string) string) string {
	var out strings.Builder
	copied := 0
	for at := 0; at < len(s); {
		r, size := utf8.DecodeRuneInString(s[at:])
		if with := replace(at, r, s[at:at+size]); len(with) != size {
			out.WriteString(s[copied:at])
			out.WriteString(with)
			copied = at + size
		}
		at += size
	}
	if copied == 0 {
		return s
	}
	return out.String() + s[copied:]
}

// AppendJSON appends s as a JSON string. Invalid UTF-8 becomes U+FFFD.
func AppendJSON(dst []byte, s string) []byte {
	start := len(dst)
	dst, _ = jsontext.AppendQuote(dst, s) // fails only to report the replacement
	return append(dst[:start], InertJSON(dst[start:])...)
}

// InertJSON escapes the control characters that JSON allows in strings but a terminal acts on.
func InertJSON(json []byte) []byte {
	survivesJSON := func(r rune) bool { return r >= 0x7f && isActive(r) }
	if !bytes.ContainsFunc(json, survivesJSON) {
		return json
	}
	return []byte(replaceRunes(string(json), func(_ int, r rune, encoded string) string {
		if survivesJSON(r) {
			return fmt.Sprintf(`\u%04x`, r)
		}
		return encoded
	}))
}
