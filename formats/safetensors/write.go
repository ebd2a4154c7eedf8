package safetensors

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/pagedtext"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/grouped"
	"modelfs/internal/whole"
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
	dtype  string
	bytes  blob.Blob
	offset int64
}

func (e entry) alignment() int64 { return max(bitsPerValue(e.dtype)/8, 1) }

// Write is the [tensor.Writer] of safetensors. Plain types that the format has are kept; quantized
// and grouped weights become F32. A file that the reference library wrote comes out as it was.
//
// Metadata that is not a string is written as its JSON text. The members of a grouped weight are
// written as they are, or refused if they would pass for the weight.
func Write(c *tensor.Container) (blob.Blob, error) {
	c, err := grouped.Writable(c, Name, grouped.Group)
	if err != nil {
		return nil, err
	}
	if leastHeader(c.Tensors) > maxWrittenHeader {
		return nil, errLongHeader
	}
	entries := make([]entry, len(c.Tensors))
	for i, t := range c.Tensors {
		entries[i], err = newEntry(t)
		if err != nil {
			return nil, err
		}
	}
	if !aligned(entries) { // the format has no padding, so the widest types must go first
		slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(b.alignment(), a.alignment()) })
	}
	parts := make([]blob.Blob, 1, 1+len(entries))
	var offset int64
	for i, e := range entries {
		entries[i].offset = offset
		parts = append(parts, e.bytes)
		offset += e.bytes.Size()
	}
	parts[0], err = header(c, entries)
	if err != nil {
		return nil, err
	}
	return blob.Concat(parts...), nil
}

// leastHeader is a lower bound of the header's length, which spares a table of millions of tensors
// the memory of a plan that cannot be written.
func leastHeader(tensors []*tensor.Tensor) (length int64) {
	const shortestEntry = `"":{"dtype":"U8","shape":[],"data_offsets":[0,1]},`
	for _, t := range tensors {
		length += int64(len(shortestEntry) + len(t.Name))
	}
	return length
}

// header is rendered as it is read, so that a view holds no copy of the names and metadata.
func header(c *tensor.Container, entries []entry) (blob.Blob, error) {
	metadata, err := metadataMember(c)
	if err != nil {
		return nil, err
	}
	table, err := pagedtext.Items(len(entries), func(dst []byte, i int) ([]byte, error) {
		return entries[i].appendTo(appendKey(dst, i > 0 || metadata.Size() > 0, entries[i].Name)), nil
	}, nil)
	if err != nil {
		return nil, err
	}
	json := blob.Concat(blob.Bytes("{"), metadata, table, blob.Bytes("}"))
	length := whole.RoundUp(json.Size(), headerAlignment)
	if length > maxWrittenHeader {
		return nil, errLongHeader
	}
	padding := blob.Bytes(strings.Repeat(" ", int(length-json.Size())))
	return blob.Concat(blob.Bytes(binary.LittleEndian.AppendUint64(nil, uint64(length))), json, padding), nil
}

var errLongHeader = fmt.Errorf("the header would take more than %d bytes, the most that the safetensors library opens",
	maxWrittenHeader)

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
			return entry{Tensor: t, dtype: t.DType, bytes: t.Raw}, nil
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
	return entry{Tensor: t, dtype: data.Type.Name, bytes: data.Blob}, nil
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

func (e entry) appendTo(dst []byte) []byte {
	dst = append(dst, `{"dtype":"`...)
	dst = appendSizes(append(append(dst, e.dtype...), `","shape":`...), e.Shape...)
	dst = appendSizes(append(dst, `,"data_offsets":`...), e.offset, e.offset+e.bytes.Size())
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

// appendKey starts a member of an object.
func appendKey(dst []byte, followsAnother bool, key string) []byte {
	if followsAnother {
		dst = append(dst, ',')
	}
	return append(appendString(dst, key), ':')
}

// appendString escapes as little as JSON allows, as the reference library does. s must be UTF-8.
func appendString(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s)
	return dst
}

func metadataMember(c *tensor.Container) (blob.Blob, error) {
	if c.Metadata.Len() == 0 {
		return blob.Zeros(0), nil
	}
	start := append(appendKey(nil, false, metadataKey), '{')
	// Version 4 of transformers refuses a file that has metadata but names no framework.
	if _, named := c.Metadata.Lookup(frameworkKey); !named && c.Format != Name {
		start = append(appendString(appendKey(start, false, frameworkKey), "pt"), ',')
	}
	texts, err := asTexts(c.Metadata)
	if err != nil {
		return nil, err
	}
	members, err := pagedtext.Items(len(texts), func(dst []byte, i int) ([]byte, error) {
		key, _ := c.Metadata.At(i)
		dst = appendKey(dst, i > 0, key)
		if meta.Of(texts[i]).IsShort() {
			dst = appendString(dst, texts[i])
		}
		return dst, nil
	}, func(i int) (blob.Blob, error) {
		if meta.Of(texts[i]).IsShort() {
			return nil, nil
		}
		return pagedtext.String(texts[i], appendString), nil
	})
	if err != nil {
		return nil, err
	}
	return blob.Concat(blob.Bytes(start), blob.Holding(members, members.Size()), blob.Bytes("}")), nil
}

// asTexts returns each value as a string. It stops as soon as those cannot fit in a header.
func asTexts(metadata meta.Map) (texts []string, _ error) {
	left := int64(maxWrittenHeader)
	for key, value := range metadata.All() {
		if !utf8.ValidString(key) {
			return nil, fmt.Errorf("metadata key %.100q is not UTF-8, which safetensors requires", key)
		}
		text, err := pagedtext.AsText(value, left)
		if errors.Is(err, pagedtext.ErrTooLong) {
			return nil, errLongHeader
		}
		if err != nil {
			return nil, fmt.Errorf("metadata key %.100q: %w", key, err)
		}
		texts = append(texts, text)
		left -= int64(len(text))
	}
	return texts, nil
}
