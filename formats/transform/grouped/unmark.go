package grouped

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// Unmarked returns c without ComfyUI's marks on the layers that a writer stores as floats.
// ComfyUI goes by the mark alone, so it would take those floats for codes.
func Unmarked(c *tensor.Container) (*tensor.Container, error) {
	m := newModel(c)
	isSpent := func(t *tensor.Tensor) bool {
		layerName, isMark := strings.CutSuffix(t.Name, comfyRole)
		if !isMark {
			return false
		}
		weight, ok := c.Tensor(layerName + "weight")
		return ok && m.layerOf(weight).isDecoded()
	}
	metadata, changed, err := m.unmarkedMetadata()
	if err != nil || !changed && !slices.ContainsFunc(c.Tensors, isSpent) {
		return c, err
	}
	return c.With(metadata, slices.DeleteFunc(slices.Clone(c.Tensors), isSpent))
}

// isDecoded reports whether the layer's main tensor has the values of its weight.
func (l layer) isDecoded() bool {
	return l.main.IsGrouped() || l.is(wideFloats...) && l.scale() == nil
}

func (m *model) unmarkedMetadata() (_ meta.Map, changed bool, _ error) {
	layers, _ := m.comfyLayers()
	if len(layers) == 0 {
		return m.Metadata, false, nil
	}
	left, hasCodes := maps.Clone(layers), false
	for _, t := range m.Tensors {
		switch l := m.layerOf(t); {
		case l.role != "weight":
		case l.isDecoded():
			delete(left, l.listedName(layers))
		default:
			hasCodes = true
		}
	}
	metadata := m.Metadata.Clone()
	if !hasCodes { // which also covers the marks of layers that were renamed or dropped
		metadata.Delete(comfyKey)
		return metadata, true, nil
	}
	if len(left) == len(layers) {
		return m.Metadata, false, nil
	}
	described, _ := hfconfig.Parse([]byte(m.Metadata.Text(comfyKey))) // it had the layers
	described["layers"] = left
	text, err := json.Marshal(described, json.Deterministic(true))
	metadata.Set(comfyKey, meta.Of(string(text)))
	return metadata, true, err
}
