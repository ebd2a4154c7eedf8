package gguf

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/pagedtext"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/internal/whole"
)

// headerOf is rendered as it is read, so that a view holds no copy of the names and metadata.
func headerOf(metadata meta.Map, records []record, alignment int64) (blob.Blob, error) {
	for key := range metadata.All() {
		if len(key) > tensor.MaxNameBytes {
			return nil, fmt.Errorf("key %.100q: it is longer than GGUF's limit of %d bytes", key, tensor.MaxNameBytes)
		}
	}
	keys, err := pagedtext.Encoding{Short: appendTyped, Long: longTyped}.Values(metadata.Len(),
		func(dst []byte, i int) []byte {
			key, _ := metadata.At(i)
			return appendText(dst, key)
		}, func(i int) meta.Value {
			_, value := metadata.At(i)
			return value
		})
	if err != nil {
		return nil, err
	}
	offsets := make([]int64, len(records)+1)
	for i, r := range records {
		offsets[i+1] = offsets[i] + whole.RoundUp(r.data.Size(), alignment)
	}
	table, err := pagedtext.Items(len(records), func(dst []byte, i int) ([]byte, error) {
		return appendTableEntry(dst, records[i], offsets[i]), nil
	}, nil)
	start := appendUint([]byte(magic), latestVersion, 4)
	start = appendLength(appendLength(start, int64(len(records))), int64(metadata.Len()))
	return blob.Concat(blob.Bytes(start), keys, table), err
}

func appendUint(dst []byte, n uint64, size int) []byte {
	return binary.LittleEndian.AppendUint64(dst, n)[:len(dst)+size]
}

func appendLength(dst []byte, n int64) []byte { return appendUint(dst, uint64(n), 8) }

func appendText(dst []byte, s string) []byte { return append(appendLength(dst, int64(len(s))), s...) }

func appendKind(dst []byte, kind meta.Kind) []byte {
	return appendUint(dst, uint64(slices.Index(valueKinds, kind)), 4)
}

func appendTableEntry(dst []byte, r record, offset int64) []byte {
	dst = appendUint(appendText(dst, r.name), uint64(len(r.shape)), 4)
	for _, dim := range slices.Backward(r.shape) {
		dst = appendLength(dst, dim)
	}
	return appendLength(appendUint(dst, uint64(r.typeID), 4), offset)
}

// appendTyped writes a value after its kind. One of no GGUF type becomes the string of its JSON text.
func appendTyped(v meta.Value, dst []byte) ([]byte, error) {
	if hasWireType(v) {
		return appendValue(v, appendKind(dst, v.Kind()))
	}
	json, err := v.AppendJSON(nil)
	return appendText(appendKind(dst, meta.String), string(json)), err
}

// longTyped is [appendTyped] for a value of any size.
func longTyped(v meta.Value) (blob.Blob, error) {
	if hasWireType(v) {
		value, err := longValue(v)
		return after(appendKind(nil, v.Kind()), value, err)
	}
	json, err := pagedtext.JSON(v)
	if err != nil {
		return nil, err
	}
	return after(appendLength(appendKind(nil, meta.String), json.Size()), json, nil)
}

func after(start blob.Bytes, rest blob.Blob, err error) (blob.Blob, error) {
	if err != nil {
		return nil, err
	}
	return blob.Concat(start, rest), nil
}

func hasWireType(v meta.Value) bool {
	list, ok := v.List()
	if !ok {
		return v.Kind() != meta.JSON
	}
	if list.Elem() == meta.Array {
		for inner, err := range list.All() {
			if err != nil || !hasWireType(inner) {
				return false
			}
		}
	}
	return list.Elem() != meta.JSON
}

func appendValue(v meta.Value, dst []byte) ([]byte, error) {
	if s, ok := v.Text(); ok {
		return appendText(dst, s), nil
	}
	list, ok := v.List()
	if !ok {
		return appendUint(dst, v.Bits(), v.Kind().Size()), nil
	}
	dst = appendArrayStart(dst, list)
	if stored := storedAsWritten(list); stored != nil {
		elements, err := blob.ReadAll(stored)
		return append(dst, elements...), err
	}
	for element, err := range list.All() {
		if err == nil {
			dst, err = appendValue(element, dst)
		}
		if err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// longValue is [appendValue] for a string or an array of any size.
func longValue(v meta.Value) (blob.Blob, error) {
	if s, ok := v.Text(); ok {
		return after(appendLength(nil, int64(len(s))), strings.NewReader(s), nil)
	}
	list, _ := v.List()
	if stored := storedAsWritten(list); stored != nil {
		return after(appendArrayStart(nil, list), stored, nil)
	}
	elements, err := pagedtext.Encoding{Short: appendValue, Long: longValue}.Elements(list, "", "")
	return after(appendArrayStart(nil, list), elements, err)
}

func appendArrayStart(dst []byte, list *meta.List) []byte {
	return appendLength(appendKind(dst, list.Elem()), int64(list.Len()))
}

// storedAsWritten returns the elements of a list that some file has in the very form that is written, or nil.
func storedAsWritten(list *meta.List) blob.Blob {
	if stored, ok := list.Pager().(*storedArray); ok && stored.order == binary.LittleEndian && stored.lengthSize == 8 {
		return stored.elements
	}
	return nil
}
