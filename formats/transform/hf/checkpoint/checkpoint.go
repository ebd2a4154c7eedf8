// Package checkpoint handles models that are in Hugging Face's terms already: weights with a
// config.json beside them. It makes the float model of a quantized one, and finds the other files
// that belong to it.
package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// A Checkpoint is a container together with its config.json.
type Checkpoint struct {
	stored *tensor.Container
	config hfconfig.File
}

// Open reads the config.json beside c.
func Open(c *tensor.Container) (*Checkpoint, error) {
	config, err := hfconfig.Read(c.Siblings, hfconfig.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s beside the model", hfconfig.Name)
	}
	if err != nil {
		return nil, err
	}
	return &Checkpoint{c, config}, nil
}

// ModelType returns transformers' name for the architecture, or "".
func (c *Checkpoint) ModelType() string { return c.config.String("model_type") }

// Weights returns the tensors of the float model. decoded reports whether the checkpoint is quantized.
func (c *Checkpoint) Weights() (weights []*tensor.Tensor, decoded bool, err error) {
	if err := c.checkIsTheModel(); err != nil {
		return nil, false, err
	}
	settings, err := c.quantizationSettings()
	if err != nil {
		return nil, false, err
	}
	if len(settings) == 0 && !slices.ContainsFunc(c.stored.Tensors, (*tensor.Tensor).IsGrouped) {
		return c.stored.Tensors, false, nil
	}
	weights, err = c.dequantized(settings)
	return weights, true, err
}

// companionNames are the files of tokenizers and processors.
var companionNames = [...]string{
	"generation_config.json", "chat_template.jinja", "chat_template.json",
	"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "normalizer.json",
	"vocab.json", "vocab.txt", "merges.txt", "bpe.codes", "tekken.json", "tiktoken.model",
	"tokenizer.model", "spiece.model", "spm.model", "sentencepiece.model", "sentencepiece.bpe.model",
	"source.spm", "target.spm",
	"preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json",
}

// Companions returns the model's files besides the weights and config.json.
func (c *Checkpoint) Companions() (map[string]blob.Blob, error) {
	return siblings(c.stored.Siblings, companionNames[:]...)
}

// siblings opens those of the files that exist.
func siblings(store source.Store, names ...string) (map[string]blob.Blob, error) {
	files := map[string]blob.Blob{}
	for _, name := range names {
		if in, err := store.Open(name); err == nil {
			files[name] = in.Blob
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return files, nil
}

// checkIsTheModel tells the weights that config.json describes from what else lies in such
// folders. Given those, transformers would make the model up.
func (c *Checkpoint) checkIsTheModel() error {
	if c.stored.Partial {
		return errors.New("one shard was opened alone, so tensors may be missing")
	}
	hasWeights := false
	for _, t := range c.stored.Tensors {
		first, _, _ := strings.Cut(t.Name, ".")
		switch {
		case strings.HasSuffix(first, "state_dict") || first == "optimizer":
			return fmt.Errorf("tensor %.100q belongs to the state of a training run, not to the model", t.Name)
		case first == "base_model" && strings.Contains(t.Name, ".lora_"):
			return fmt.Errorf("tensor %.100q belongs to an adapter, not to the model", t.Name)
		}
		hasWeights = hasWeights || strings.Contains(t.Name, "weight")
	}
	if !hasWeights {
		return fmt.Errorf("no tensor is named as a weight, so this is not the model of %s", hfconfig.Name)
	}
	sameInMLX := []string{"gemma", "gemma2", "gemma3_text", "llama", "mistral", "phi3", "qwen2", "qwen3"}
	if c.stored.Metadata.Text("format") == "mlx" && !slices.Contains(sameInMLX, c.ModelType()) {
		return fmt.Errorf("MLX may have renamed or rearranged the weights of a model of type %.60q", c.ModelType())
	}
	return nil
}
