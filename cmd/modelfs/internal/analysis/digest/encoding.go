package digest

import (
	"encoding/binary"

	"modelfs/formats/tensor"
)

// Users keep digests, so these constants and the encodings in this package are a stored format.
// None of them may be tuned or reworded.
const (
	storedTag = "modelfs stored 1"
	valuesTag = "modelfs values 1"
	modelTag  = "modelfs model 1"

	// A leaf is the part of a tensor that has a SHA-256 of its own.
	leafBytes  = 1 << 20
	leafValues = 64 * tileValues
	// A tile is a run of values that are encoded in one width.
	tileValues = 2048
)

// AppendDescription appends all that determines a tensor's values besides its stored bytes.
// Tensors that differ in any of it get different bytes.
func AppendDescription(dst []byte, t *tensor.Tensor) []byte {
	dst = appendText(dst, t.DType)
	dst = appendNumbers(dst, t.Shape)
	dst = appendText(dst, t.Layout)
	sizes := []int64{t.Raw.Size()}
	for _, extra := range t.Extra {
		sizes = append(sizes, extra.Size())
	}
	dst = appendNumbers(dst, sizes)
	if t.DType == "" { // a type without a name is known by its attributes alone
		for key, value := range t.Attrs.All() {
			encoded, _ := value.AppendJSON(nil) // attributes are held in memory
			dst = appendText(appendText(dst, key), string(encoded))
		}
	}
	return dst
}

// appendText appends s behind its length.
func appendText(dst []byte, s string) []byte {
	return append(binary.LittleEndian.AppendUint64(dst, uint64(len(s))), s...)
}

// appendNumbers appends numbers behind their count.
func appendNumbers(dst []byte, numbers []int64) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(len(numbers)))
	for _, n := range numbers {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(n))
	}
	return dst
}
