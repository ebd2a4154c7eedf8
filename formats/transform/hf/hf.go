// Package hf translates between a model's container and the folder that Hugging Face's
// transformers loads, and pairs a GGUF file with the checkpoint it was converted from.
//
// Both directions work from one table of families. transformers only warns about weights and
// settings that it cannot place, so whatever the table does not account for is refused here:
// there is either no folder, or one that computes what the source does.
package hf

import (
	"fmt"
	"maps"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/safetensors"
	"modelfs/formats/tensor"
)

const (
	configName  = "config.json"
	weightsName = "model.safetensors"
)

// A model is what a container comes to in transformers' terms.
type model struct {
	weights []*tensor.Tensor
	// config renders config.json, for weights that are to be loaded in the type named.
	config func(dtype string) ([]byte, error)
	// keepsDType leaves that choice to the source's own config.json, unless the weights are cast.
	keepsDType bool
	// companions returns the folder's other files. Only it may be slow.
	companions func() (map[string]blob.Blob, error)
}

// Folder returns the files of a Hugging Face model folder by name. floats is nil for the lossless
// form, else F16 or BF16. The error says why there is none.
func Folder(c *tensor.Container, floats *codec.Type) (map[string]blob.Blob, error) {
	m, files, err := essentials(c, floats)
	if err != nil {
		return nil, err
	}
	companions, err := m.companions()
	if err != nil {
		return nil, err
	}
	maps.Copy(files, companions)
	return files, nil
}

// Check cheaply reports why Folder would fail, or nil.
func Check(c *tensor.Container) error {
	_, _, err := essentials(c, nil)
	return err
}

func isGGUF(c *tensor.Container) bool { return c.Format == "gguf" }

func translate(c *tensor.Container) (*model, error) {
	switch {
	case isGGUF(c):
		return fromGGUF(c)
	case shardIndexName(c.Format) != "":
		return fromCheckpoint(c)
	}
	return nil, fmt.Errorf("only GGUF, safetensors and PyTorch models have a Hugging Face form, and this is %s", c.Format)
}

// essentials returns the weights and config.json.
func essentials(c *tensor.Container, floats *codec.Type) (*model, map[string]blob.Blob, error) {
	m, err := translate(c)
	if err != nil {
		return nil, nil, err
	}
	var metadata meta.Map
	metadata.Set("format", meta.Of("pt"))
	weights, err := tensor.NewContainer(tensor.Container{Format: "safetensors", Metadata: metadata, Tensors: m.weights})
	if err == nil && floats != nil {
		weights, err = weights.Cast(floats)
	}
	if err != nil {
		return nil, nil, err
	}
	file, err := safetensors.Write(weights)
	if err != nil {
		return nil, nil, err
	}
	dtype := losslessDType(weights.Tensors)
	if m.keepsDType && floats == nil {
		dtype = ""
	}
	config, err := m.config(dtype)
	return m, map[string]blob.Blob{weightsName: file, configName: blob.Bytes(config)}, err
}

// losslessDType names the narrowest type of PyTorch that holds every float exactly. transformers
// converts all weights to one type, so a single F32 norm among F16 matrices calls for float32.
func losslessDType(weights []*tensor.Tensor) string {
	types := map[*codec.Type]bool{}
	for _, t := range weights {
		if data, err := t.Data(); err == nil && data.IsFloat() {
			if isGrouped(t) || t.DType != data.Type.Name {
				data.Type = codec.F32
			}
			types[data.Type] = true
		}
	}
	switch {
	case types[codec.F64]:
		return "float64"
	case types[codec.F16] && len(types) == 1:
		return "float16"
	case types[codec.BF16] && len(types) == 1:
		return "bfloat16"
	}
	return "float32"
}
