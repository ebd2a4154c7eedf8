package text

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// FromEditor returns a text file as plain UTF-8, if a byte-order mark says that it was saved as
// UTF-8 or UTF-16. Any other file comes back as it is.
func FromEditor(saved []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), saved) // what is invalid becomes U+FFFD
	return decoded
}

// EditorReader is [FromEditor] for a file that is too large to hold.
func EditorReader(saved io.Reader) io.Reader {
	return transform.NewReader(saved, unicode.BOMOverride(transform.Nop))
}
