package gguf

import (
	"fmt"

	"modelfs/formats/blob"
	"modelfs/formats/internal/ahead"
	"modelfs/formats/internal/llamacpp"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/grouped"
	"modelfs/internal/whole"
)

// Write presents a container as one little-endian GGUF file of version 3. It is a [tensor.Writer].
//
// Keys and tensors keep their order and nothing is added, so a file that llama.cpp wrote comes out
// byte for byte. A split model comes out as the file that was split.
//
// The members of a grouped weight are written as they are, or refused if they would pass for the weight.
func Write(c *tensor.Container) (blob.Blob, error) {
	c, err := grouped.Writable(c, Name, Group)
	if err != nil {
		return nil, err
	}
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
	header, err := headerOf(metadata, records, alignment)
	if err != nil {
		return nil, err
	}
	parts := appendPadded(make([]blob.Blob, 0, 2+len(records)), header, alignment)
	for _, r := range records {
		parts = appendPadded(parts, r.data, alignment)
	}
	return ahead.Concat(parts...), nil
}

func appendPadded(parts []blob.Blob, part blob.Blob, alignment int64) []blob.Blob {
	if padding := whole.RoundUp(part.Size(), alignment) - part.Size(); padding > 0 {
		return append(parts, part, blob.Zeros(padding))
	}
	return append(parts, part)
}
