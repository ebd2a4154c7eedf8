package grouped

import (
	"slices"
	"strings"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/tensor"
)

// adjustments are the tensors whose names say that they change the values of a weight. They are
// how an unknown scheme shows, or an unknown addition to a known one.
type adjustments struct {
	byPrefix map[string][]*tensor.Tensor
	// adjustedKinds are the kinds of the weights that have one.
	adjustedKinds map[weightKind]bool
	// marked are the prefixes of the submodels that ComfyUI has marked as scaled.
	marked map[string]bool
	// hasAbsmax is whether some weight is of bitsandbytes' 4-bit kind.
	hasAbsmax bool
}

func isAdjustment(role string) bool { return hfconfig.EffectOf(role) == hfconfig.AdjustsWeight }

func findAdjustments(c *tensor.Container) adjustments {
	found := adjustments{
		byPrefix: map[string][]*tensor.Tensor{}, adjustedKinds: map[weightKind]bool{}, marked: map[string]bool{},
	}
	var adjusted []*tensor.Tensor
	for _, t := range c.Tensors {
		prefix, role := splitName(t.Name)
		if !isAdjustment(role) {
			continue
		}
		if role == "scaled_fp8" {
			found.marked[prefix] = true
		}
		found.byPrefix[prefix] = append(found.byPrefix[prefix], t)
		found.hasAbsmax = found.hasAbsmax || role == "absmax"
		if weight, ok := c.Tensor(strings.TrimSuffix(prefix, "weight.") + "weight"); ok {
			adjusted = append(adjusted, weight)
		}
	}
	for _, weight := range adjusted {
		found.adjustedKinds[found.kindOf(weight)] = true
	}
	return found
}

// Weights of one kind are taken to be quantized alike.
type weightKind struct {
	// submodel is the prefix of one of the models in an all-in-one checkpoint, or empty.
	submodel, dtype string
}

// submodelPrefixes start the names of the models in a diffusion pipeline's checkpoint.
// Those that end in * are followed by the model's own name or number.
var submodelPrefixes = []string{
	"model.diffusion_model.", "unet.", "vae.", "first_stage_model.", "audio_vae.", "vocoder.", "cond_stage_model.",
	"text_encoder.", "text_encoder_*", "text_encoders.*", "conditioner.embedders.*",
}

func (a adjustments) kindOf(weight *tensor.Tensor) weightKind {
	name := weight.Name
	for prefix, _ := splitName(name); len(a.marked) > 0 && prefix != ""; prefix, _ = splitName(prefix[:len(prefix)-1]) {
		if a.marked[prefix] {
			return weightKind{prefix, weight.DType}
		}
	}
	for _, pattern := range submodelPrefixes {
		prefix, isNamed := strings.CutSuffix(pattern, "*")
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			if isNamed {
				prefix = name[:len(prefix)+strings.IndexByte(rest, '.')+1]
			}
			return weightKind{prefix, weight.DType}
		}
	}
	return weightKind{"", weight.DType}
}

// adjusters returns the adjustments that look as if they belong to the layer's main member.
func (l layer) adjusters() (found []*tensor.Tensor) {
	if l.isLayersWeight() {
		byPrefix := l.adjustments().byPrefix
		return slices.Concat(byPrefix[l.prefix], byPrefix[l.main.Name+"."])
	}
	if isBlocks(l) && l.has(scalesOfBlocks(l.role)) {
		found = append(found, l.find(scalesOfBlocks(l.role)))
	}
	for _, suffix := range [...]string{
		"_scale", "_scales", "_scale_inv", "_scale_2", "_weight_scale", "_weight_scale_2", "_zero_point", ".scale",
	} {
		if t := l.find(l.role + suffix); t != nil {
			found = append(found, t)
		}
	}
	return found
}
