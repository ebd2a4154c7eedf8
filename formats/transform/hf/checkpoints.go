package hf

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
)

// fromCheckpoint takes a model that is in its library's terms already, and undoes its quantization.
func fromCheckpoint(c *checkpoint.Checkpoint) (*model, error) {
	weights, decoded, err := c.Weights()
	if err != nil {
		return nil, err
	}
	for _, f := range families() {
		if !slices.Contains(f.modelTypes, c.ModelType()) || c.HasOwnCode() {
			continue
		}
		if err := f.checkCheckpoint(c, weights, decoded); err != nil {
			return nil, err
		}
	}
	companions, err := c.Companions() // now, since one of them may be the reason for a refusal
	return &model{
		weights:     weights,
		weightsName: c.WeightsName(),
		config:      func(dtype string) ([]byte, error) { return c.Config(dtype), nil },
		keepsDType:  !decoded,
		companions:  func() (map[string]blob.Blob, error) { return companions, nil },
	}, err
}

// checkCheckpoint requires the tensors that config.json calls for. The layers of a quantized
// checkpoint may have no others, since its own runtime would use them and transformers would not.
// A mixture of experts is left out: it may be stored in several ways, and some layers may lack it.
func (f *family) checkCheckpoint(c *checkpoint.Checkpoint, weights []*tensor.Tensor, decoded bool) error {
	settings := c.Settings()
	count := settings.Integer(0, "num_hidden_layers", "n_layer")
	if count <= 0 {
		return nil
	}
	present := map[string]bool{}
	for _, t := range weights {
		if p, _, known := f.inOriginal(t.Name); known {
			present[p.ggufName()] = true
		} else if decoded && f.isUnknownInLayer(t.Name) {
			return fmt.Errorf("tensor %.100q has no place in a %s", t.Name, f.class)
		}
	}
	if present[headName] && settings["tie_word_embeddings"] != false { // either may stand for both
		present[embeddingName] = true
	}
	needsHead := f.needsHead(settings, weights)
	missing, found := f.firstMissing(count, func(p place) bool {
		isNeeded := p.option == "" || settings[p.option] == true || p.option == untied && needsHead
		return isNeeded && !slices.Contains(p.shape, experts) && !present[p.ggufName()]
	})
	if found {
		return fmt.Errorf("tensor %q is missing, and transformers would make it up", f.originalName(missing, 0))
	}
	return nil
}

// needsHead reports whether a checkpoint is of a language model with a head of its own. Embedding
// models may name that class too, but their tensors are named as the base model's.
func (f *family) needsHead(settings hfconfig.Settings, weights []*tensor.Tensor) bool {
	classes, _ := settings["architectures"].([]any)
	isLanguageModel := slices.ContainsFunc(classes, func(class any) bool {
		name, _ := class.(string)
		return name == f.class || strings.HasSuffix(name, "ForCausalLM")
	})
	holdsBase := slices.ContainsFunc(weights, func(t *tensor.Tensor) bool { return strings.HasPrefix(t.Name, f.base) })
	return isLanguageModel && holdsBase && settings["tie_word_embeddings"] == false
}

// isUnknownInLayer judges a name that has no role. AutoGPTQ gives every matrix a bias of zeros.
func (f *family) isUnknownInLayer(name string) bool {
	layer, rest, _ := cutNumber(f.bare(name), f.layer)
	weight, _, _ := f.inOriginal(strings.TrimSuffix(name, ".bias") + ".weight")
	isOfMixture := f.changes == stacked && strings.HasPrefix(rest, "mlp.")
	return layer != noLayer && len(weight.shape) < 2 && !isOfMixture && !checkpoint.IsBuffer(name)
}
