// Package layout defines a container as a directory: the names of its files and its metadata.json.
// The mount shows this layout, and pack reads it back.
package layout

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"unicode/utf8"

	"modelfs/formats/codec"
	"modelfs/internal/text"
)

// The fixed names in a container's directory.
const (
	IndexName   = "metadata.json"
	ArraysName  = "metadata"
	PartsSuffix = "parts"
	RawSuffix   = "raw"
	NPYSuffix   = "npy"
)

// maxStem leaves room for any suffix within the 255 bytes of a file name.
const maxStem = 230

// Stem returns what the files of a tensor, or of a long array's key, are called before the suffix.
func Stem(name string) string {
	if name == "" {
		return "%"
	}
	stem := text.PercentEncode(name[:min(len(name), maxStem+2*utf8.UTFMax)]) // the rest is cut anyway
	if len(stem) <= maxStem {
		return stem
	}
	digest := sha256.Sum256([]byte(name))
	tail := "~" + hex.EncodeToString(digest[:8])
	cut := maxStem - len(tail)
	for !utf8.RuneStart(stem[cut]) || strings.Contains(stem[cut-2:cut], "%") {
		cut--
	}
	return stem[:cut] + tail
}

// Suffix returns the suffix of a file of plain values of a type, such as "f32" or "bool".
func Suffix(typ *codec.Type) string { return strings.ToLower(typ.Name) }

// ArrayName returns the name, inside [ArraysName], of the file that holds a long array.
func ArrayName(key string) string { return Stem(key) + ".json" }
