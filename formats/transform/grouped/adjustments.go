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
	// adjustedTypes are the types of the weights that have one.
	adjustedTypes map[string]bool
	// hasAbsmax is whether some weight is of bitsandbytes' 4-bit kind.
	hasAbsmax bool
}

func isAdjustment(role string) bool { return hfconfig.EffectOf(role) == hfconfig.AdjustsWeight }

func findAdjustments(c *tensor.Container) adjustments {
	found := adjustments{byPrefix: map[string][]*tensor.Tensor{}, adjustedTypes: map[string]bool{}}
	for _, t := range c.Tensors {
		prefix, role := splitName(t.Name)
		if !isAdjustment(role) {
			continue
		}
		found.byPrefix[prefix] = append(found.byPrefix[prefix], t)
		found.hasAbsmax = found.hasAbsmax || role == "absmax"
		if weight, ok := c.Tensor(strings.TrimSuffix(prefix, "weight.") + "weight"); ok {
			found.adjustedTypes[weight.DType] = true
		}
	}
	return found
}

// adjusters returns the adjustments that look as if they belong to the layer's main member.
func (l layer) adjusters() (found []*tensor.Tensor) {
	if l.isLayersWeight() {
		byPrefix := l.adjustments().byPrefix
		return slices.Concat(byPrefix[l.prefix], byPrefix[l.main.Name+"."])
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
