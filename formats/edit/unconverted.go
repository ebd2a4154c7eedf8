package edit

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"modelfs/formats"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/lora"
)

// This file keeps a mere copy of some tensors from passing for a conversion.

var errAdapter = errors.New("it is a PEFT adapter, which is converted only as part of its base; " +
	"merge it with modelfs pack BASE OUT --lora ADAPTER")

// checkIsPlain refuses a model that is no transformers checkpoint, but has settings that a GGUF would lack.
func (e Edits) checkIsPlain(c *tensor.Container) error {
	if !formats.Of(c).SettingsApart {
		return nil
	}
	name := hfconfig.Name
	if _, isOfMeta := c.Tensor("tok_embeddings.weight"); isOfMeta { // Llama and Mistral, as first published
		name = "params.json"
	}
	settings, err := hfconfig.Read(c.Siblings, name)
	onlyDecodes := len(settings.Settings) == 1 && settings.Has("quantization_config")
	switch {
	case errors.Is(err, fs.ErrNotExist), onlyDecodes:
		e.reportLackOfSettings(c)
		return nil
	case err != nil:
		return err
	case formats.Of(c).Runtime != formats.Transformers:
		return fmt.Errorf("it is in %s format, and only safetensors and PyTorch checkpoints are converted", c.Format)
	case settings.Has("_class_name"):
		return fmt.Errorf("its %s is that of diffusers' %.100q, not of a transformers model",
			name, settings.String("_class_name"))
	}
	return fmt.Errorf("its %s is not that of a transformers model, which has model_type or architectures", name)
}

func (e Edits) reportLackOfSettings(c *tensor.Container) {
	isEmbedding := func(t *tensor.Tensor) bool {
		return strings.HasSuffix(t.Name, "embed_tokens.weight") || t.Name == "tok_embeddings.weight"
	}
	if isAdapter(c) {
		e.report("the adapter's tensors keep their names, so llama.cpp cannot use the result; " +
			"--lora merges an adapter into its base")
	} else if slices.ContainsFunc(c.Tensors, isEmbedding) {
		e.report("no config.json names the model's architecture, so its tensors keep their names, " +
			"and llama.cpp cannot run the result")
	}
}

// isAdapter holds also for one that cannot be merged.
func isAdapter(c *tensor.Container) bool {
	_, err := lora.Read(c)
	return !errors.Is(err, lora.ErrNotAdapter)
}

// checkIsNoAdapter refuses what PEFT has saved, which may have its base's config.json beside it.
func checkIsNoAdapter(c *tensor.Container) error {
	if !formats.Of(c).SettingsApart || !isAdapter(c) {
		return nil
	}
	_, err := hfconfig.Read(c.Siblings, "adapter_config.json")
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	return errAdapter
}
