package hf

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/text"
)

// Limits on the files beside a checkpoint, well above the largest real ones.
const (
	maxConfigBytes = 16 << 20
	maxIndexBytes  = 64 << 20
)

// companionNames are the files of tokenizers and processors. A store cannot be listed.
var companionNames = [...]string{
	"generation_config.json", "chat_template.jinja", "chat_template.json",
	"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "normalizer.json",
	"vocab.json", "vocab.txt", "merges.txt", "bpe.codes", "tekken.json", "tiktoken.model",
	"tokenizer.model", "spiece.model", "spm.model", "sentencepiece.model", "sentencepiece.bpe.model", "source.spm", "target.spm",
	"preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json",
}

// shardIndexName returns the file that lists a checkpoint's shards, or "" for any other format.
func shardIndexName(format string) string {
	switch format {
	case "safetensors":
		return "model.safetensors.index.json"
	case "pytorch":
		return "pytorch_model.bin.index.json"
	}
	return ""
}

func readConfig(folder source.Store) (*storedConfig, error) {
	file, err := readSibling(folder, configName, maxConfigBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s beside the model", configName)
	} else if err != nil {
		return nil, err
	}
	config, err := parseConfig(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", configName, err)
	}
	return config, nil
}

// ModelType returns the model_type in the config.json beside a checkpoint, or "".
func ModelType(c *tensor.Container) string {
	if shardIndexName(c.Format) == "" {
		return ""
	}
	config, err := readConfig(c.Siblings)
	if err != nil {
		return ""
	}
	return config.modelType
}

// fromCheckpoint takes a model that is in transformers' terms already, and undoes its quantization.
func fromCheckpoint(c *tensor.Container) (*model, error) {
	original, err := readConfig(c.Siblings)
	if err != nil {
		return nil, err
	}
	if err := checkIsTheModel(c, original.modelType); err != nil {
		return nil, err
	}
	m := &model{
		config:     original.withoutQuantization,
		companions: func() (map[string]blob.Blob, error) { return siblings(c.Siblings, companionNames[:]...) },
	}
	besides, err := siblings(c.Siblings, "quantize_config.json", "quant_config.json", "hf_quant_config.json")
	if err != nil {
		return nil, err
	}
	if !original.quantized && len(besides) == 0 && !slices.ContainsFunc(c.Tensors, isGrouped) {
		m.weights, m.keepsDType = c.Tensors, true
		return m, nil
	}
	m.weights, err = dequantized(c, original.modelType)
	return m, err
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

func readSibling(store source.Store, name string, limit int64) ([]byte, error) {
	in, err := store.Open(name)
	if err != nil {
		return nil, err
	}
	if in.Size() > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
	}
	saved, err := blob.ReadAll(in.Blob)
	return text.FromEditor(saved), err
}

// checkIsTheModel tells the weights that config.json describes from what else lies in such
// folders. Given those, transformers would make the model up.
func checkIsTheModel(c *tensor.Container, modelType string) error {
	names, hasWeights := map[string]bool{}, false
	for _, t := range c.Tensors {
		first, _, _ := strings.Cut(t.Name, ".")
		switch {
		case hasSuffix(first, "state_dict") || first == "optimizer":
			return fmt.Errorf("tensor %.100q belongs to the state of a training run, not to the model of %s", t.Name, configName)
		case first == "base_model" && strings.Contains(t.Name, ".lora_"):
			return fmt.Errorf("tensor %.100q belongs to an adapter, not to the model of %s", t.Name, configName)
		}
		names[t.Name], hasWeights = true, hasWeights || strings.Contains(t.Name, "weight")
		for _, member := range t.Members {
			names[member.Name] = true
		}
	}
	if !hasWeights {
		return fmt.Errorf("no tensor is named as a weight, so this is not the model of %s", configName)
	}
	sameInMLX := []string{"gemma", "gemma2", "gemma3_text", "llama", "mistral", "phi3", "qwen2", "qwen3"}
	if c.Metadata.Text("format") == "mlx" && !slices.Contains(sameInMLX, modelType) {
		return fmt.Errorf("MLX may have renamed or rearranged the weights of a model of type %.60q", modelType)
	}
	return checkShards(c.Siblings, shardIndexName(c.Format), names)
}

func checkShards(store source.Store, indexName string, present map[string]bool) error {
	text, err := readSibling(store, indexName, maxIndexBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(text, &index, jsontext.AllowDuplicateNames(true)); err != nil {
		return fmt.Errorf("%s: %w", indexName, err)
	}
	maps.DeleteFunc(index.WeightMap, func(name string, _ string) bool { return present[name] })
	if len(index.WeightMap) > 0 {
		missing := slices.Min(slices.Collect(maps.Keys(index.WeightMap)))
		return fmt.Errorf("tensor %.100q is missing, though %s lists it; open that file for the whole model", missing, indexName)
	}
	return nil
}
