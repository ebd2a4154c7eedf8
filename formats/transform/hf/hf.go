// Package hf presents a model as the folder that Hugging Face's transformers loads.
//
// Package family translates a GGUF file; package checkpoint handles models that need no translation.
// transformers only warns about weights and settings that it cannot place, so whatever is not
// accounted for is refused here: there is either no folder, or one that computes what the source does.
package hf

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/meta"
	"modelfs/formats/safetensors"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
	"modelfs/formats/transform/hf/family"
)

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

// Align is [family.Align]: it gives a GGUF file and its original equal names and layout.
func Align(a, b *tensor.Container) (alignedA, alignedB *tensor.Container, converted bool, err error) {
	return family.Align(a, b)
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
	switch runtime := formats.Of(c).Runtime; {
	case c.Partial:
		err = errors.New("one shard was opened alone, so tensors may be missing")
	case runtime == formats.LlamaCpp:
		return Inspection{translate: func() (*model, error) { return fromGGUF(c) }}
	case runtime == formats.Transformers:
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

// A model is what a container comes to in transformers' terms.
type model struct {
	weights     []*tensor.Tensor
	weightsName string
	// config renders config.json, for weights that are to be loaded in the type named.
	config func(dtype string) ([]byte, error)
	// keepsDType leaves that choice to the source's own config.json, unless the weights are cast.
	keepsDType bool
	// companions returns the folder's other files. Only it may be slow.
	companions func() (map[string]blob.Blob, error)
}

func fromGGUF(c *tensor.Container) (*model, error) {
	original, err := family.FromGGUF(c)
	if err != nil {
		return nil, err
	}
	return &model{
		weights:     original.Weights,
		weightsName: "model.safetensors",
		config:      original.Config,
		companions:  original.Companions,
	}, nil
}

// fromCheckpoint takes a model that is in its library's terms already, and undoes its quantization.
func fromCheckpoint(c *checkpoint.Checkpoint) (*model, error) {
	weights, decoded, err := c.Weights()
	if err != nil {
		return nil, err
	}
	if err := family.CheckCheckpoint(c, weights, decoded); err != nil {
		return nil, err
	}
	companions, err := c.Companions() // now, since one of them may be the reason for a refusal
	return &model{
		weights:     checkpoint.Unnested(weights),
		weightsName: c.WeightsName(),
		config:      func(dtype string) ([]byte, error) { return c.Config(dtype), nil },
		keepsDType:  !decoded,
		companions:  func() (map[string]blob.Blob, error) { return companions, nil },
	}, err
}

func (m *model) weightsAndConfig(floats *codec.Type) (map[string]blob.Blob, error) {
	contents := tensor.Container{Format: safetensors.Name, Tensors: m.weights}
	if floats != nil { // transformers ignores this constant, and F16 may have no room for it
		isMask := func(t *tensor.Tensor) bool { return strings.HasSuffix(t.Name, ".masked_bias") }
		contents.Tensors = slices.DeleteFunc(slices.Clone(m.weights), isMask)
	}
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
	return map[string]blob.Blob{m.weightsName: file, hfconfig.Name: blob.Bytes(config)}, err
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
