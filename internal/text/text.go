// Package text keeps text from a file as text: on a terminal, in JSON and in a path.
package text

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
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
	return escapeRunes(s, func(_ int, r rune) bool { return r == invalid || isActive(r) },
		func(dst []byte, encoded string) []byte {
			start := len(dst)
			dst = strconv.AppendQuoteToASCII(dst, encoded)
			return append(dst[:start], dst[start+1:len(dst)-1]...)
		})
}

// Shorten cuts s to at most limit characters, the last of which is then an ellipsis.
func Shorten(s string, limit int) string {
	if utf8.RuneCountInString(s[:min(len(s), utf8.UTFMax*(limit+1))]) <= limit {
		return s
	}
	return fmt.Sprintf("%.*s…", limit-1, s)
}

// PercentEncode returns name as one harmless path component: with slashes, backslashes, percent
// signs, control bytes, invalid UTF-8 and a leading dot or dash in upper-case hex.
func PercentEncode(name string) string {
	return escapeRunes(name, func(at int, r rune) bool {
		return r == invalid || r < ' ' || r == 0x7f || r == '/' || r == '\\' || r == '%' ||
			at == 0 && (r == '.' || r == '-')
	}, func(dst []byte, encoded string) []byte {
		const digits = "0123456789ABCDEF"
		return append(dst, '%', digits[encoded[0]>>4], digits[encoded[0]&15])
	})
}

// invalid stands for a byte that is not UTF-8.
const invalid = -1

// escapeRunes escapes the chosen characters and invalid bytes of s, allocating only if there are any.
func escapeRunes(s string, chosen func(at int, r rune) bool, escape func(dst []byte, encoded string) []byte) string {
	var out []byte
	copied := 0
	for at := 0; at < len(s); {
		r, size := utf8.DecodeRuneInString(s[at:])
		if r == utf8.RuneError && size == 1 {
			r = invalid
		}
		if chosen(at, r) {
			out = escape(append(out, s[copied:at]...), s[at:at+size])
			copied = at + size
		}
		at += size
	}
	if copied == 0 {
		return s
	}
	return string(append(out, s[copied:]...))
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
	if !slices.ContainsFunc(json, func(c byte) bool { return c >= 0x7f }) || !bytes.ContainsFunc(json, survivesJSON) {
		return json
	}
	return []byte(escapeRunes(string(json), func(_ int, r rune) bool { return survivesJSON(r) },
		func(dst []byte, encoded string) []byte {
			r, _ := utf8.DecodeRuneInString(encoded)
			return hex.AppendEncode(append(dst, `\u`...), []byte{byte(r >> 8), byte(r)})
		}))
}
