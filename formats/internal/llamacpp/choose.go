package llamacpp

import (
	"cmp"
	"slices"
	"strings"

	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// InFileOrder returns tensors as llama-quantize writes them: by layer, then by name.
func InFileOrder(tensors []*tensor.Tensor) []*tensor.Tensor {
	return slices.SortedFunc(slices.Values(tensors), func(a, b *tensor.Tensor) int {
		return cmp.Or(cmp.Compare(layerOf(a.Name), layerOf(b.Name)), strings.Compare(a.Name, b.Name))
	})
}

// Types returns the type of each [Quantizable] tensor by name, before any [Fallback].
func (m *Mix) Types(c *tensor.Container, hasImatrix bool) (map[string]*codec.Type, error) {
	model, err := traitsOf(c.Metadata)
	if err != nil {
		return nil, err
	}
	model.hasImatrix = hasImatrix
	total, seen := map[role]int64{}, map[role]int64{}
	for _, t := range c.Tensors {
		total[roleOf(t.Name)]++
	}
	types := map[string]*codec.Type{}
	for _, t := range InFileOrder(c.Tensors) {
		if !Quantizable(t) {
			continue
		}
		role := roleOf(t.Name)
		at := site{model, seen[role], total[role]}
		seen[role]++
		switch {
		case role == embeddings && total[head] == 0:
			role = head
		case role == ffnDown && model.experts > 1:
			at.i, at.n = layerOf(t.Name), model.layers
		case role == ffnDown:
			at.n = model.layers
		}
		types[t.Name] = typeNamed(m.choose(t.Shape, role, at))
	}
	return types, nil
}

func (m *Mix) choose(shape []int64, role role, at site) string {
	if m.Name == expertsMix {
		if role != head && len(shape) > 2 && shape[len(shape)-3] > 1 {
			return m.base
		}
		return "Q8_0"
	}
	typ := m.base
	switch {
	case role == head && Fits(shape, typeNamed(m.base)):
		typ = "Q6_K"
	case role == head:
		typ = "Q8_0"
	}
	for _, r := range slices.Concat(commonRules, m.rules) {
		if r.role == role && r.when(at) {
			typ = r.typ
			break
		}
	}
	if role == attnV && at.is70B() && (typ == "Q3_K" || typ == "Q4_K") {
		return "Q5_K"
	}
	return typ
}

func typeNamed(name string) *codec.Type {
	typ, _ := codec.ByName(name)
	return typ
}

// Fits reports whether the rows of a shape are whole blocks of a type.
func Fits(shape []int64, typ *codec.Type) bool {
	return typ.BlockLen == 1 || len(shape) > 0 && shape[len(shape)-1]%int64(typ.BlockLen) == 0
}

// Fallback returns the type that llama-quantize takes where rows do not fit typ.
// That is typ itself if they do, or if it knows no other.
func Fallback(shape []int64, typ *codec.Type) *codec.Type {
	smaller := typeNamed(fallbacks[typ.Name])
	switch {
	case smaller == nil || Fits(shape, typ):
		return typ
	case Fits(shape, smaller):
		return smaller
	}
	return codec.F16
}

// NeedsImatrix reports whether llama-quantize refuses to give a tensor this type without an entry for it.
func (m *Mix) NeedsImatrix(name string, typ *codec.Type) bool {
	role := roleOf(name)
	return m.Name == "Q2_K_S" && typ.Name == "Q2_K" && role != head && role != embeddings
}

// A Calibration is what a quantized file records of its imatrix.
type Calibration struct {
	File            string
	Datasets        []string
	Entries, Chunks uint32
}

const (
	versionKey        = "general.quantization_version"
	calibrationPrefix = "quantize.imatrix."
)

// WrittenByMix reports whether text starts with a key that [Mix.Header] sets.
func WrittenByMix(text string) bool {
	startsWith := func(key string) bool { return strings.HasPrefix(text, key) }
	return slices.ContainsFunc([]string{versionKey, fileTypeKey, calibrationPrefix}, startsWith)
}

// Header returns metadata as llama-quantize writes it. calibration is nil without an imatrix.
func (m *Mix) Header(metadata meta.Map, calibration *Calibration) meta.Map {
	const quantizationVersion, longestText = 2, 127
	metadata = metadata.Clone()
	for _, key := range []string{"split.no", "split.count", "split.tensors.count"} {
		metadata.Delete(key)
	}
	setLast := func(key string, value meta.Value) {
		metadata.Delete(key)
		metadata.Set(key, value)
	}
	setLast(versionKey, meta.Of(uint32(quantizationVersion)))
	setLast(fileTypeKey, meta.Of(m.fileType))
	if calibration == nil {
		return metadata
	}
	cut := func(text string) meta.Value { return meta.Of(text[:min(len(text), longestText)]) }
	setLast(calibrationPrefix+"file", cut(calibration.File))
	if len(calibration.Datasets) > 0 {
		setLast(calibrationPrefix+"dataset", cut(calibration.Datasets[0]))
	}
	setLast(calibrationPrefix+"entries_count", meta.Of(calibration.Entries))
	if calibration.Chunks > 0 {
		setLast(calibrationPrefix+"chunks_count", meta.Of(calibration.Chunks))
	}
	return metadata
}
