package gguf

import (
	"encoding/binary"
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/internal/llamacpp"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/internal/whole"
)

// Write presents a container as one little-endian GGUF file of version 3. It is a [tensor.Writer].
//
// Keys and tensors keep their order and nothing is added, so a file that llama.cpp wrote comes out
// byte for byte. A split model comes out as the file that was split.
//
// The members of a grouped weight are written as they are. The writer in package formats' table
// first checks that a reader would join them again.
func Write(c *tensor.Container) (blob.Blob, error) {
	metadata := c.Metadata
	if isShard(metadata) {
		return nil, fmt.Errorf("%s is above 1, which would send a reader looking for other shards; unset it",
			splitCountKey)
	}
	alignment, err := alignmentOf(metadata)
	if err != nil {
		return nil, err
	}
	if err := llamacpp.CheckAlignment(metadata); err != nil && llamacpp.IsModel(metadata) {
		return nil, err
	}
	records, err := recordsOf(c)
	if err != nil {
		return nil, err
	}
	e := encoder{pending: []byte(magic)}
	e.uint(latestVersion, 4)
	e.uint(uint64(len(records)), 8)
	e.uint(uint64(metadata.Len()), 8)
	for key, value := range metadata.All() {
		if err := e.entry(key, value); err != nil {
			return nil, fmt.Errorf("key %.100q: %w", key, err)
		}
	}
	var offset int64
	for _, r := range records {
		e.tableEntry(r, offset)
		offset += whole.RoundUp(r.data.Size(), alignment)
	}
	parts := appendPadded(nil, e.finish(), alignment)
	for _, r := range records {
		parts = appendPadded(parts, r.data, alignment)
	}
	return blob.Concat(parts...), nil
}

func appendPadded(parts []blob.Blob, part blob.Blob, alignment int64) []blob.Blob {
	return append(parts, part, blob.Zeros(whole.RoundUp(part.Size(), alignment)-part.Size()))
}

// An encoder builds a header out of new bytes and slices of the source.
type encoder struct {
	done    []blob.Blob
	pending []byte
}

func (e *encoder) splice(b blob.Blob) {
	e.done, e.pending = append(e.done, blob.Bytes(e.pending), b), nil
}

func (e *encoder) finish() blob.Blob { return blob.Concat(append(e.done, blob.Bytes(e.pending))...) }

func (e *encoder) uint(n uint64, size int) {
	e.pending = binary.LittleEndian.AppendUint64(e.pending, n)[:len(e.pending)+size]
}

func (e *encoder) text(s string) {
	e.uint(uint64(len(s)), 8)
	e.pending = append(e.pending, s...)
}

func (e *encoder) kind(kind meta.Kind) { e.uint(uint64(slices.Index(valueKinds, kind)), 4) }

func (e *encoder) tableEntry(r record, offset int64) {
	e.text(r.name)
	e.uint(uint64(len(r.shape)), 4)
	for _, dim := range slices.Backward(r.shape) {
		e.uint(uint64(dim), 8)
	}
	e.uint(uint64(r.typeID), 4)
	e.uint(uint64(offset), 8)
}

// entry writes a key and its value. A value of no GGUF type becomes the string of its JSON text.
func (e *encoder) entry(key string, v meta.Value) error {
	if len(key) > tensor.MaxNameBytes {
		return fmt.Errorf("it is longer than GGUF's limit of %d bytes", tensor.MaxNameBytes)
	}
	if !hasWireType(v) {
		json, err := v.AppendJSON(nil)
		if err != nil {
			return err
		}
		v = meta.Of(string(json))
	}
	e.text(key)
	e.kind(v.Kind())
	return e.value(v)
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

func (e *encoder) value(v meta.Value) error {
	if list, ok := v.List(); ok {
		return e.array(list)
	}
	if s, ok := v.Text(); ok {
		e.text(s)
	} else {
		e.uint(v.Bits(), v.Kind().Size())
	}
	return nil
}

func (e *encoder) array(list *meta.List) error {
	e.kind(list.Elem())
	e.uint(uint64(list.Len()), 8)
	if stored, ok := list.Pager().(*storedArray); ok && stored.order == binary.LittleEndian && stored.lengthSize == 8 {
		e.splice(stored.elements)
		return nil
	}
	for v, err := range list.All() {
		if err == nil {
			err = e.value(v)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
