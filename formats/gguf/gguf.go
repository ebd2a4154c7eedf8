// Package gguf reads and writes GGUF, the container of ggml and llama.cpp.
//
// It reads versions 1 to 3 in either byte order, single or split. It accepts what real files do
// even where ggml's own reader does not, and refuses at open whatever would give wrong values later.
package gguf

import (
	"bytes"
	"errors"
	"fmt"

	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

const (
	magic            = "GGUF"
	latestVersion    = 3
	defaultAlignment = 32
	alignmentKey     = "general.alignment"
)

// Name is the [tensor.Container.Format] of a GGUF model.
const Name = "gguf"

// predecessors are the formats that llama.cpp used before GGUF, by their magic as it is stored.
var predecessors = map[string]string{"lmgg": "ggml", "fmgg": "ggmf", "tjgg": "ggjt"}

// Sniff reports whether a file is a GGUF file.
func Sniff(_ source.Input, head []byte) (bool, error) {
	if name, ok := predecessors[string(head[:min(len(head), len(magic))])]; ok {
		return false, fmt.Errorf("%w that modelfs reads: the legacy %s format predates GGUF; "+
			"convert the model again with a current llama.cpp", tensor.ErrNotModel, name)
	}
	return hasMagic(head), nil
}

func hasMagic(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// Parse reads the headers of a GGUF model, with all its shards.
func Parse(in source.Input) (*tensor.Container, error) {
	named, err := readHeader(in)
	if err != nil {
		return nil, err
	}
	shards, err := gatherShards(named)
	if err != nil {
		return nil, err
	}
	return containerOf(shards, named)
}

// ParseAlone is [Parse] for the one file, even if it is a shard of a split model.
func ParseAlone(in source.Input) (*tensor.Container, error) {
	named, err := readHeader(in)
	if err != nil {
		return nil, err
	}
	return containerOf([]*header{named}, named)
}

// containerOf joins the files of a model, of which named is the one that the caller opened.
func containerOf(shards []*header, named *header) (*tensor.Container, error) {
	first := shards[0]
	c := tensor.Container{Format: Name, Version: first.version, Metadata: wholeMetadata(first.metadata)}
	foreign := foreignTypes(shards)
	for _, shard := range shards {
		tensors, err := shard.tensors(foreign)
		if err != nil {
			return nil, shard.blame(err, named)
		}
		c.Tensors = append(c.Tensors, tensors...)
		oddities, err := shard.checkExtents()
		if err != nil {
			return nil, shard.blame(err, named)
		}
		for _, oddity := range oddities {
			c.Oddities = append(c.Oddities, shard.blame(errors.New(oddity), nil).Error())
		}
	}
	for _, t := range c.Tensors {
		if err := restoreComfyShape(t, c.Metadata); err != nil {
			return nil, err
		}
	}
	return tensor.NewContainer(c)
}

// ScanKeys returns the metadata of a GGUF file as far as it can be read, stopping before the first
// key for which stop is true. It is for telling what a file is, even a damaged one, so the
// metadata is good whatever the error.
func ScanKeys(in source.Input, stop func(key string) bool) (meta.Map, error) {
	r := newReader(in)
	_, _, keys := r.preamble()
	return r.keys(keys, stop)
}
