// Package checkpoint handles models that are in Hugging Face's terms already: weights with a
// config.json beside them. It decides whether the weights are the model that config.json describes,
// makes the float model of a quantized one, finds the model's other files, and edits its settings.
package checkpoint

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/tensor"
)

// A Checkpoint is a container together with its config.json.
type Checkpoint struct {
	stored *tensor.Container
	config hfconfig.File
	// unedited is config.json as the disk has it.
	unedited hfconfig.File
}

// Open reads the config.json beside c.
func Open(c *tensor.Container) (*Checkpoint, error) {
	config, err := readIfThere(c.Siblings, hfconfig.Name)
	if err != nil {
		return nil, err
	}
	if config.Text == nil {
		return nil, fmt.Errorf("there is no %s beside the model", hfconfig.Name)
	}
	unedited := config
	if edited, ok := c.Siblings.(overlay); ok {
		unedited, err = hfconfig.Read(edited.Store, hfconfig.Name)
	}
	return &Checkpoint{c, config, unedited}, err
}

// IsOfTransformers reports whether c has a config.json beside it that names a model of that library.
func IsOfTransformers(c *tensor.Container) (bool, error) {
	if formats.Of(c).Runtime != formats.Transformers {
		return false, nil
	}
	config, err := readIfThere(c.Siblings, hfconfig.Name)
	return config.Has("model_type") || config.Has("architectures"), err
}

// Settings returns the values in config.json.
func (c *Checkpoint) Settings() hfconfig.Settings { return c.config.Settings }

// ModelType returns transformers' name for the architecture, or "".
func (c *Checkpoint) ModelType() string { return c.config.String("model_type") }

// HasOwnCode reports whether the model's classes come with it, and not from its library.
func (c *Checkpoint) HasOwnCode() bool { return c.config.Has("auto_map") }

func (c *Checkpoint) isOfDiffusers() bool { return c.config.Has("_class_name") && c.ModelType() == "" }

// WeightsName returns the file in which the model's library looks for its weights.
func (c *Checkpoint) WeightsName() string {
	if c.isOfDiffusers() {
		return "diffusion_pytorch_model.safetensors"
	}
	return "model.safetensors"
}

// Weights returns the tensors of the float model. decoded reports whether the checkpoint is quantized.
func (c *Checkpoint) Weights() (weights []*tensor.Tensor, decoded bool, err error) {
	for _, check := range []func() error{c.checkNames, c.checkFile, c.checkEdits} {
		if err := check(); err != nil {
			return nil, false, err
		}
	}
	settings, err := c.quantizationSettings()
	if err != nil {
		return nil, false, err
	}
	isCodes := func(t *tensor.Tensor) bool { return t.IsGrouped() || t.MemberOf != nil }
	if len(settings) == 0 && !slices.ContainsFunc(c.stored.Tensors, isCodes) {
		return c.stored.Tensors, false, nil
	}
	weights, err = c.dequantized(settings)
	return weights, true, err
}

// IsBuffer reports whether a name is that of a constant that older versions of transformers saved.
func IsBuffer(name string) bool {
	return hasSuffix(name,
		".attn.bias", ".attn.masked_bias", ".attention.bias", ".attention.masked_bias", ".rotary_emb.inv_freq",
		"embeddings.position_ids")
}

func hasSuffix(name string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}
