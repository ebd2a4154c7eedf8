// Package view is the tables of what a container's directory offers: for each name or suffix, a
// function from a tensor or a container to bytes. A new view is a new row.
//
// Making a view reads no tensor data. Its error says why the view does not exist.
package view

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/gguf"
	"modelfs/formats/hf"
	"modelfs/formats/layout"
	"modelfs/formats/llmc"
	"modelfs/formats/nct"
	"modelfs/formats/numpy"
	"modelfs/formats/safetensors"
	"modelfs/formats/tensor"
)

// A Tensor view is the file NAME.Suffix.
type Tensor struct {
	Suffix string
	Of     func(*tensor.Tensor) (blob.Blob, error)
	// FloatsOnly keeps the view from being listed for an integer tensor. It still opens by name.
	FloatsOnly bool
}

// Tensors are the views that every tensor is asked for, besides its [Usual] one.
var Tensors = []Tensor{
	floats(codec.F32),
	floats(codec.F16),
	floats(codec.BF16),
	{Suffix: layout.NPYSuffix, Of: numpy.Encode},
	raw,
}

var raw = Tensor{Suffix: layout.RawSuffix, Of: func(t *tensor.Tensor) (blob.Blob, error) { return t.Raw, nil }}

func floats(typ *codec.Type) Tensor {
	return Tensor{Suffix: layout.Suffix(typ), FloatsOnly: true, Of: func(t *tensor.Tensor) (blob.Blob, error) { return t.As(typ) }}
}

// Files are the views of a whole container as one file, by name.
var Files = map[string]tensor.Writer{
	"model.safetensors":      safetensors.Write,
	"model.f32.safetensors":  cast(codec.F32, safetensors.Write),
	"model.f16.safetensors":  cast(codec.F16, safetensors.Write),
	"model.bf16.safetensors": cast(codec.BF16, safetensors.Write),
	"model.gguf":             gguf.Write,
	"model.nct":              nct.Write,
	"tokens.bin":             llmc.WriteTokens,
}

func cast(to *codec.Type, write tensor.Writer) tensor.Writer {
	return func(c *tensor.Container) (blob.Blob, error) {
		c, err := c.Cast(to)
		if err != nil {
			return nil, err
		}
		return write(c)
	}
}

// A Folder view returns the files of a directory by name.
type Folder func(*tensor.Container) (map[string]blob.Blob, error)

// Folders are the views of a whole container as a directory, by name.
var Folders = map[string]Folder{
	"hf":      huggingFace(nil),
	"hf-f16":  huggingFace(codec.F16),
	"hf-bf16": huggingFace(codec.BF16),
}

func huggingFace(floats *codec.Type) Folder {
	return func(c *tensor.Container) (map[string]blob.Blob, error) { return hf.Folder(c, floats) }
}

// Usual returns the view that loses none of a tensor's values or, if they are unknown, of its bytes.
func Usual(t *tensor.Tensor) Tensor {
	values, err := t.Values()
	if err != nil {
		return raw
	}
	return Tensor{Suffix: layout.Suffix(values.Type), Of: func(*tensor.Tensor) (blob.Blob, error) { return values.Blob, nil }}
}

// BySuffix returns one of [Tensors].
func BySuffix(suffix string) (Tensor, error) {
	if i := slices.IndexFunc(Tensors, func(v Tensor) bool { return v.Suffix == suffix }); i >= 0 {
		return Tensors[i], nil
	}
	return Tensor{}, fmt.Errorf("there is no view %q: choose from %s", suffix, strings.Join(Suffixes(), ", "))
}

// Suffixes returns the suffixes of [Tensors].
func Suffixes() (suffixes []string) {
	for _, v := range Tensors {
		suffixes = append(suffixes, v.Suffix)
	}
	return suffixes
}

// Listed returns the suffixes under which a tensor is listed when the given views are chosen.
// In place of a view that the tensor lacks, and when none is chosen, it has its usual one.
func Listed(t *tensor.Tensor, chosen []Tensor) (suffixes []string) {
	if len(chosen) == 0 {
		return []string{Usual(t).Suffix}
	}
	data, undecodable := t.Data()
	for _, v := range chosen {
		if _, err := v.Of(t); err != nil || v.FloatsOnly && undecodable == nil && !data.IsFloat() {
			v = Usual(t)
		}
		if !slices.Contains(suffixes, v.Suffix) {
			suffixes = append(suffixes, v.Suffix)
		}
	}
	return suffixes
}
