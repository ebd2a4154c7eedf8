package family

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
)

var layerFields = []string{"num_hidden_layers", "n_layer"}

// survey is for questions about a checkpoint that need not convert. If its settings cannot all be
// translated, it keeps the places that do not depend on them. It returns nil if the family is unknown.
func survey(opened *checkpoint.Checkpoint, weights []*tensor.Tensor) *conversion {
	f, unknown := ofConfig(opened.Settings())
	if unknown != nil { // it may still be of a family's type, with another head
		isOfType := func(f *family) bool { return slices.Contains(f.modelTypes, opened.ModelType()) }
		i := slices.IndexFunc(table(), isOfType)
		if i < 0 {
			return nil
		}
		f = table()[i]
	}
	v, _ := f.translate(opened, weights) // past a limit it has no places
	if opened.HasOwnCode() || !v.config.has(layerFields...) {
		return nil
	}
	if v.keys.err != nil {
		v.places = slices.DeleteFunc(v.places, func(p place) bool { return p.exists != nil || p.isOfMixture() })
	}
	return v
}

func (p place) isOfMixture() bool {
	return strings.Contains(p.gguf[0], "_exps.") || strings.Contains(p.gguf[0], "ffn_gate_inp")
}

// CheckCheckpoint requires the tensors that config.json calls for. The layers of a quantized
// checkpoint may have no others, since its own runtime would use them and transformers would not.
func CheckCheckpoint(opened *checkpoint.Checkpoint, weights []*tensor.Tensor, isQuantized bool) error {
	v := survey(opened, weights)
	if v == nil {
		return nil
	}
	chosen, missing := v.choose()
	if count := opened.Settings().Integer(0, layerFields...); count > maxLayers {
		return fmt.Errorf("%d layers are more than the limit of %d", count, maxLayers)
	}
	if len(missing) > 0 {
		return fmt.Errorf("tensor %q is missing, and transformers would make it up", missing[0])
	}
	if !isQuantized {
		return nil
	}
	for _, p := range chosen {
		v.sources.take(p.hf...)
	}
	for _, t := range v.sources.rest() {
		if v.isUnknownInLayer(t) {
			return v.errNoPlace(v.keys, t)
		}
	}
	return nil
}

// isUnknownInLayer judges a tensor that has no place. AutoGPTQ gives every matrix a bias.
func (v *conversion) isUnknownInLayer(t *tensor.Tensor) bool {
	layer := v.layerOf(t.Name)
	if layer == noLayer || layer >= layers(v.keys.whole()) || checkpoint.IsBuffer(t.Name) {
		return false
	}
	module, isBias := strings.CutSuffix(v.bare(t.Name), ".bias")
	if weight, missing := v.sources.find([]string{module + ".weight"}); isBias && missing == "" {
		return len(weight[0].Shape) < 2
	}
	// A survey leaves out the places that it cannot be sure of, and some layers of a mixture may be dense.
	isDoubtful := func(r role) bool { return r.exists != nil && v.keys.err != nil }
	isOfMLP := strings.Contains(module, ".mlp.") || strings.Contains(module, "_moe.")
	isOfMixture := isOfMLP && v.keys.isSet("expert_count")
	return !isOfMixture && !slices.ContainsFunc(v.block, isDoubtful) && len(v.places) > 0
}
