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

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/meta"
	"modelfs/formats/safetensors"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
)

const weightsName = "model.safetensors"

// Folder returns the files of a Hugging Face model folder by name. floats is nil for the lossless
// form, else F16 or BF16. The error says why there is none.
func Folder(c *tensor.Container, floats *codec.Type) (map[string]blob.Blob, error) {
	m, err := Inspect(c).translate()
	if err != nil {
		return nil, err
	}
	files, err := m.weightsAndConfig(floats)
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

// An Inspection answers questions about a model without making its folder.
type Inspection struct {
	// ModelType is the model_type in the config.json beside a checkpoint, or "".
	ModelType string

	translate func() (*model, error)
}

// Inspect reads the config.json beside c, if c is a checkpoint.
func Inspect(c *tensor.Container) Inspection {
	var err error
	switch formats.Of(c).Runtime {
	case formats.LlamaCpp:
		return Inspection{translate: func() (*model, error) { return fromGGUF(c) }}
	case formats.Transformers:
		var opened *checkpoint.Checkpoint
		opened, err = checkpoint.Open(c)
		if err == nil {
			return Inspection{opened.ModelType(), func() (*model, error) { return fromCheckpoint(opened) }}
		}
	default:
		err = fmt.Errorf("only GGUF, safetensors and PyTorch models have a Hugging Face form, and this is %s", c.Format)
	}
	return Inspection{translate: func() (*model, error) { return nil, err }}
}

// Check cheaply reports why [Folder] would fail, or nil.
func (i Inspection) Check() error {
	m, err := i.translate()
	if err == nil {
		_, err = m.weightsAndConfig(nil)
	}
	return err
}

// Check is [Inspection.Check].
func Check(c *tensor.Container) error { return Inspect(c).Check() }

// ModelType is [Inspection.ModelType].
func ModelType(c *tensor.Container) string { return Inspect(c).ModelType }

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

func fromCheckpoint(c *checkpoint.Checkpoint) (*model, error) {
	weights, decoded, err := c.Weights()
	return &model{
		weights:    weights,
		config:     func(dtype string) ([]byte, error) { return c.Config(dtype), nil },
		keepsDType: !decoded,
		companions: c.Companions,
	}, err
}

func (m *model) weightsAndConfig(floats *codec.Type) (map[string]blob.Blob, error) {
	contents := tensor.Container{Format: safetensors.Name, Tensors: m.weights}
	contents.Metadata.Set("format", meta.Of("pt"))
	weights, err := tensor.NewContainer(contents)
	if err == nil && floats != nil {
		weights, err = formats.Of(weights).Cast(weights, floats)
	}
	if err != nil {
		return nil, err
	}
	file, err := safetensors.Write(weights)
	if err != nil {
		return nil, err
	}
	dtype := ""
	if !m.keepsDType || floats != nil {
		dtype = losslessDType(weights.Tensors)
	}
	config, err := m.config(dtype)
	return map[string]blob.Blob{weightsName: file, hfconfig.Name: blob.Bytes(config)}, err
}

// losslessDType names the narrowest type of PyTorch that holds every float exactly. transformers
// converts all weights to one type, so a single F32 norm among F16 matrices calls for float32.
func losslessDType(weights []*tensor.Tensor) string {
	types := map[*codec.Type]bool{}
	for _, t := range weights {
		if data, err := t.Data(); err == nil && data.IsFloat() {
			if t.IsGrouped() || t.DType != data.Type.Name {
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
