package checkpoint

import (
	"slices"
	"strings"

	"modelfs/formats/tensor"
)

// Some releases of transformers 5 save Qwen3.5 with its text model nested thrice and its tower
// inside that, which later ones do not load.
const (
	textModel   = "model.language_model."
	nestedText  = textModel + "language_model.language_model."
	nestedTower = textModel + "visual."
)

// UnnestedName returns the name that a tensor has in the published checkpoints.
func UnnestedName(name string) string {
	if rest, ok := strings.CutPrefix(name, nestedText); ok {
		return textModel + rest
	}
	if rest, ok := strings.CutPrefix(name, nestedTower); ok {
		return "model.visual." + rest
	}
	return name
}

// Unnested gives the weights of such a checkpoint their [UnnestedName].
func Unnested(weights []*tensor.Tensor) []*tensor.Tensor {
	if !slices.ContainsFunc(weights, func(t *tensor.Tensor) bool { return strings.HasPrefix(t.Name, nestedText) }) {
		return weights
	}
	renamed := make([]*tensor.Tensor, len(weights))
	for i, t := range weights {
		renamed[i] = t.Renamed(UnnestedName(t.Name))
	}
	return renamed
}
