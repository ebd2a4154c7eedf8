package gguf

import (
	"slices"

	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// restoreComfyShape undoes ComfyUI-GGUF's trick of storing a tensor as rows of 256 values so that
// the K types fit it. The order of the values is unchanged.
func restoreComfyShape(t *tensor.Tensor, metadata meta.Map) error {
	shape, err := shapeFrom(metadata.Get("comfy.gguf.orig_shape."+t.Name), t.Elements())
	if shape != nil && !slices.Equal(shape, t.Shape) {
		t.Attrs = t.Attrs.Clone() // those of an unknown type are shared
		t.Attrs.Set(attrStoredShape, meta.SliceOf(t.Shape))
		t.Shape = shape
	}
	return err
}

// shapeFrom returns the shape that a value spells, or nil if it is no shape of so many elements.
func shapeFrom(value meta.Value, elements int64) ([]int64, error) {
	list, ok := value.List()
	if !ok || list.Len() > tensor.MaxRank {
		return nil, nil
	}
	shape := make([]int64, 0, list.Len())
	for element, err := range list.All() {
		dim, ok := element.Int()
		if !ok {
			return nil, err
		}
		shape = append(shape, dim)
	}
	if count, err := tensor.CheckShape(shape); err != nil || count != elements {
		return nil, nil
	}
	return shape, nil
}
