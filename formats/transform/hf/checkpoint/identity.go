package checkpoint

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"modelfs/formats"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/internal/shards"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// This file tells the weights that config.json describes from other tensors, and from a part of
// them. Given those, transformers would make the missing weights up.

const (
	headName = "lm_head.weight"
	tieKey   = "tie_word_embeddings"
	// weightsKey names the file of the weights, if that is not the usual one.
	weightsKey = "transformers_weights"
)

// checkNames refuses tensors whose names say that they are something else, or another library's.
func (c *Checkpoint) checkNames() error {
	hasWeights := false
	for _, t := range c.stored.Tensors {
		first, _, _ := strings.Cut(t.Name, ".")
		switch {
		case strings.HasSuffix(first, "state_dict") || first == "optimizer" || first == "_orig_mod":
			return fmt.Errorf("tensor %.100q belongs to the state of a training run, not to the model", t.Name)
		case first == "base_model" && strings.Contains(t.Name, ".lora_"):
			return fmt.Errorf("tensor %.100q belongs to an adapter, not to the model", t.Name)
		case first == "layers" && strings.Contains(t.Name, ".attention.wo.") && !c.HasOwnCode():
			return fmt.Errorf("tensor %.100q is named for Meta's or Mistral's own code, not for transformers", t.Name)
		}
		hasWeights = hasWeights || strings.Contains(t.Name, "weight")
	}
	if !hasWeights {
		return fmt.Errorf("no tensor is named as a weight, so this is not the model of %s", hfconfig.Name)
	}
	framework := c.stored.Metadata.Text("format")
	if framework == "tf" || framework == "flax" {
		return fmt.Errorf("the weights were saved from %s, whose names and order differ from PyTorch's", framework)
	}
	isMLX := framework == "mlx" || c.config.Object("quantization").Has("group_size")
	sameInMLX := []string{"gemma", "gemma2", "gemma3_text", "llama", "mistral", "phi3", "qwen2", "qwen3"}
	if isMLX && !slices.Contains(sameInMLX, c.ModelType()) {
		return fmt.Errorf("MLX may have renamed or rearranged the weights of a model of type %.60q", c.ModelType())
	}
	return nil
}

// mainAmong returns the weights that a library would load for config.json, or "".
func mainAmong(names ...string) string {
	names = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "adapter_") })
	names = append(names, hfconfig.Name)
	slices.Sort(names)
	name, _ := shards.Main(names)
	return name
}

// checkFile requires a file that the library would load. A file of another name, such as an edited
// copy, must have the tensors of that one or, if there is none, the layers that config.json counts.
// Tensors that come from no file are taken at their word.
func (c *Checkpoint) checkFile() error {
	file, main := c.stored.File, c.unedited.String(weightsKey)
	if file == "" || file == main || main == "" && mainAmong(file) != "" {
		return nil
	}
	if main == "" {
		entries, err := source.Browse(c.stored.Siblings, ".")
		if err != nil {
			return err
		}
		var names []string
		for _, entry := range entries {
			names = append(names, entry.Name)
		}
		main = mainAmong(names...)
	}
	if main != "" {
		var mismatch error
		err := source.Consult(c.stored.Siblings, main, func(in source.Input) error {
			other, err := formats.Read(in)
			if err == nil {
				mismatch = c.checkHasTensorsOf(other)
			}
			return err
		})
		if err == nil || source.IsTransient(err) {
			return cmp.Or(err, mismatch)
		}
	}
	if !c.hasLastLayer(c.config.Settings) {
		return fmt.Errorf("nothing shows that %.100q is the model of %s; if it is, pack it as %s",
			file, hfconfig.Name, c.WeightsName())
	}
	return nil
}

func (c *Checkpoint) checkHasTensorsOf(main *tensor.Container) error {
	for _, want := range main.Tensors {
		t, ok := c.stored.Tensor(want.Name)
		if ok && slices.Equal(t.Shape, want.Shape) || !ok && c.canDoWithout(want.Name) {
			continue
		}
		return fmt.Errorf("%s describes %.100q, and this model lacks its tensor %.100q of shape %v",
			hfconfig.Name, main.File, want.Name, want.Shape)
	}
	return nil
}

// checkEdits refuses edits after which the model needs a tensor that it does not have.
func (c *Checkpoint) checkEdits() error {
	for _, name := range c.stored.Dropped {
		if !c.canDoWithout(name) && !isTrainingState(name) {
			return fmt.Errorf("tensor %.100q was dropped, and the model's library would make it up", name)
		}
	}
	hasHead := slices.ContainsFunc(c.stored.Tensors, func(t *tensor.Tensor) bool { return hasSuffix(t.Name, headName) })
	now, before := c.config.Settings, c.unedited.Settings
	for now != nil {
		if count := layerCount(now); count > layerCount(before) && !c.hasLastLayer(now) {
			return fmt.Errorf("%s was set to %d layers, but the last has no tensors", hfconfig.Name, count)
		}
		if now[tieKey] != true && !reflect.DeepEqual(now[tieKey], before[tieKey]) && !hasHead {
			return fmt.Errorf("%s was changed, but there is no tensor %q", tieKey, headName)
		}
		now, before = now.Object("text_config"), before.Object("text_config")
	}
	return nil
}

// isTrainingState knows what trainers save with the weights, at the top or inside one more dict.
func isTrainingState(name string) bool {
	steps := strings.SplitN(name, ".", 3)
	return slices.ContainsFunc(steps[:min(len(steps), 2)], func(step string) bool {
		return strings.HasPrefix(step, "optim") || strings.Contains(step, "scheduler") ||
			slices.Contains([]string{"dataloader", "rng", "rng_state", "train_state"}, step)
	})
}

// canDoWithout reports whether the float model loads whole without a tensor of that name.
func (c *Checkpoint) canDoWithout(name string) bool {
	if name == headName {
		return c.config.Settings[tieKey] == true && slices.ContainsFunc(c.stored.Tensors, func(t *tensor.Tensor) bool {
			return hasSuffix(t.Name, "embed_tokens.weight", "wte.weight", "word_embeddings.weight")
		})
	}
	count := layerCount(c.config.Settings)
	layer, ok := c.layerOf(name, countedStacks)
	isPastTheEnd := ok && count > 0 && layer >= count
	return isPastTheEnd || IsBuffer(name) || hfconfig.EffectOf(name) == hfconfig.QuantizesActivations
}

func layerCount(config hfconfig.Settings) int64 {
	return config.Integer(0, "num_hidden_layers", "n_layer", "n_layers", "num_layers", "encoder_layers")
}

// What transformers puts before the number of a layer. A model with one of the counted stacks has
// no other, so that [layerCount] is its length.
var (
	countedStacks = []string{"layers.", "h.", "encoder.layer.", "transformer.layer."}
	allStacks     = append([]string{"encoder.layers.", "decoder.layers.", "encoder.block."}, countedStacks...)
)

// layerOf returns the number of the layer that a tensor is in, if it is in one of these stacks.
func (c *Checkpoint) layerOf(name string, stacks []string) (int64, bool) {
	bases := []string{
		"", "model.", "transformer.", "roberta.", c.ModelType() + ".", "language_model.model.", "model.language_model.",
	}
	for _, base := range bases {
		for _, stack := range stacks {
			if rest, ok := strings.CutPrefix(name, base+stack); ok {
				digits, _, _ := strings.Cut(rest, ".")
				layer, err := strconv.ParseInt(digits, 10, 64)
				return layer, err == nil
			}
		}
	}
	return 0, false
}

// hasLastLayer looks for the last of the layers that a model, or else its text model, counts.
func (c *Checkpoint) hasLastLayer(config hfconfig.Settings) bool {
	count := cmp.Or(layerCount(config), layerCount(config.Object("text_config")), 1)
	return slices.ContainsFunc(c.stored.Tensors, func(t *tensor.Tensor) bool {
		layer, ok := c.layerOf(t.Name, allStacks)
		return ok && layer == count-1
	})
}
