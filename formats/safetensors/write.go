package safetensors

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/jsonheader"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

const (
	// maxWrittenHeader is the longest header that the reference library opens.
	maxWrittenHeader = 100_000_000
	headerAlignment  = 8
	frameworkKey     = "format"
)

// An entry is a tensor as it will be stored.
type entry struct {
	*tensor.Tensor
	dtype string
	bytes blob.Blob
}

func (e entry) alignment() int64 { return max(bitsPerValue(e.dtype)/8, 1) }

// Write is the [tensor.Writer] of safetensors. Plain types that the format has are kept; quantized
// and grouped weights become F32. A file that the reference library wrote comes out as it was.
//
// Metadata that is not a string is written as its JSON text. The members of a grouped weight are
// written as they are: the writer in package formats' table first checks that a reader would join them again.
func Write(c *tensor.Container) (blob.Blob, error) {
	entries := make([]entry, len(c.Tensors))
	for i, t := range c.Tensors {
		var err error
		entries[i], err = newEntry(t)
		if err != nil {
			return nil, err
		}
	}
	if !aligned(entries) { // the format has no padding, so the widest types must go first
		slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(b.alignment(), a.alignment()) })
	}
	header, err := appendMetadata(append(make([]byte, jsonheader.LengthBytes), '{'), c)
	if err != nil {
		return nil, err
	}
	parts := make([]blob.Blob, 1, 1+len(entries))
	var offset int64
	for _, e := range entries {
		header = e.appendTo(header, offset)
		parts = append(parts, e.bytes)
		offset += e.bytes.Size()
	}
	header = append(header, '}')
	for len(header)%headerAlignment != 0 {
		header = append(header, ' ')
	}
	length := len(header) - jsonheader.LengthBytes
	if length > maxWrittenHeader {
		return nil, fmt.Errorf("the header would take %d bytes, and the safetensors library opens none above %d",
			length, maxWrittenHeader)
	}
	binary.LittleEndian.PutUint64(header, uint64(length))
	parts[0] = blob.Bytes(header)
	return blob.Concat(parts...), nil
}

func newEntry(t *tensor.Tensor) (entry, error) {
	if !utf8.ValidString(t.Name) {
		return entry{}, fmt.Errorf("tensor name %q is not UTF-8, which safetensors requires", t.Name)
	}
	if t.Name == metadataKey {
		return entry{}, fmt.Errorf("tensor name %q is reserved in safetensors", t.Name)
	}
	data, err := t.Data()
	if err != nil {
		if bitsPerValue(t.DType) == 6 && t.RawIsComplete() && 8*t.Raw.Size() == 6*t.Elements() {
			return entry{t, t.DType, t.Raw}, nil
		}
		return entry{}, err
	}
	if !isPlain(t, data) {
		data, err = t.Values()
		if err != nil {
			return entry{}, err
		}
	}
	if bitsPerValue(data.Type.Name) == 0 {
		return entry{}, fmt.Errorf("tensor %q is %s, a type that safetensors does not have", t.Name, data.Type.Name)
	}
	return entry{t, data.Type.Name, data.Blob}, nil
}

// isPlain reports whether data is the tensor in its own type, and one that the format can hold.
func isPlain(t *tensor.Tensor, data tensor.Data) bool {
	if data.Type == codec.F4 && (len(t.Shape) == 0 || t.Shape[len(t.Shape)-1]%2 != 0) {
		return false // PyTorch pairs the values of each row
	}
	return t.DType == data.Type.Name && !t.IsGrouped() && bitsPerValue(t.DType) != 0
}

func aligned(entries []entry) bool {
	var offset int64
	for _, e := range entries {
		if offset%e.alignment() != 0 {
			return false
		}
		offset += e.bytes.Size()
	}
	return true
}

func (e entry) appendTo(dst []byte, offset int64) []byte {
	dst = append(appendKey(dst, e.Name), `{"dtype":"`...)
	dst = appendSizes(append(append(dst, e.dtype...), `","shape":`...), e.Shape...)
	dst = appendSizes(append(dst, `,"data_offsets":`...), offset, offset+e.bytes.Size())
	return append(dst, '}')
}

func appendSizes(dst []byte, sizes ...int64) []byte {
	dst = append(dst, '[')
	for i, size := range sizes {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = strconv.AppendInt(dst, size, 10)
	}
	return append(dst, ']')
}

// appendKey starts a member of the object that dst ends in.
func appendKey(dst []byte, key string) []byte {
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	return append(appendString(dst, key), ':')
}

// appendString escapes as little as JSON allows, as the reference library does. s must be UTF-8.
func appendString(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s)
	return dst
}

func appendMetadata(dst []byte, c *tensor.Container) ([]byte, error) {
	if c.Metadata.Len() == 0 {
		return dst, nil
	}
	dst = append(appendKey(dst, metadataKey), '{')
	// Version 4 of transformers refuses a file that has metadata but names no framework.
	if _, named := c.Metadata.Lookup(frameworkKey); !named && c.Format != Name {
		dst = appendString(appendKey(dst, frameworkKey), "pt")
	}
	for key, value := range c.Metadata.All() {
		if !utf8.ValidString(key) {
			return nil, fmt.Errorf("metadata key %q is not UTF-8, which safetensors requires", key)
		}
		text, err := asText(value)
		if err != nil {
			return nil, fmt.Errorf("metadata key %q: %w", key, err)
		}
		dst = appendString(appendKey(dst, key), text)
	}
	return append(dst, '}'), nil
}

func asText(value meta.Value) (string, error) {
	if text, ok := value.Text(); ok && utf8.ValidString(text) {
		return text, nil
	}
	json, err := value.AppendJSON(nil)
	return string(json), err
}
