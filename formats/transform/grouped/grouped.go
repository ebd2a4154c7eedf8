// Package grouped joins the tensors in which a quantized checkpoint stores one weight, such as
// FP8 codes and their scales, into one tensor with the weight's name, shape and values.
//
// Unscaled codes are never passed off as a weight. Codes that cannot be decoded, for whatever
// reason, become an opaque tensor that says why, and the rest of the container is unaffected.
//
// Each scheme is a row of the table in schemes.go and a function that checks its members. Its
// values are a chain of the few blobs in values.go. Grouping takes time in proportion to the number
// of tensors, and opens config.json only once it has met something that looks like codes.
package grouped

import (
	"slices"
	"strings"
	"sync"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// Group joins the weights of a safetensors or PyTorch checkpoint.
// It fails only if the storage does, or a file changes meanwhile.
func Group(c *tensor.Container) (*tensor.Container, error) {
	m := newModel(c)
	var configErr error
	m.config = sync.OnceValue(func() *config {
		cfg := readConfig(c)
		configErr = cfg.err
		return cfg
	})
	var weights []*tensor.Tensor
	for _, t := range c.Tensors {
		if !mayHoldCodes(t) || m.taken[t.Name] {
			continue
		}
		l := m.layerOf(t)
		row := slices.IndexFunc(schemes, func(s scheme) bool { return s.claims(l) })
		if row < 0 {
			continue
		}
		joined, err := attempt(l.join, schemes[row])
		if source.IsTransient(err) {
			return nil, err
		} else if err != nil {
			joined = undecoded(t, &unjoinedError{err, t, l.adjusters()})
		}
		m.taken[joined.Name] = true
		for _, member := range joined.Members {
			m.taken[member.Name] = true
		}
		weights = append(weights, joined)
	}
	if source.IsTransient(configErr) {
		return nil, configErr
	}
	return c.Grouped(weights)
}

// A model is a container while it is being grouped.
type model struct {
	*tensor.Container
	config      func() *config
	adjustments func() adjustments
	comfyLayers func() (settings, error)
	// taken holds the names of the weights so far, and of their members.
	taken map[string]bool
	// layouts and partsOf are shared by the weights, of which there may be a hundred thousand.
	layouts map[string]string
	partsOf func(*tensor.Tensor) *tensor.Container
}

// newModel leaves out config, which only [Group] needs.
func newModel(c *tensor.Container) *model {
	return &model{
		Container:   c,
		adjustments: sync.OnceValue(func() adjustments { return findAdjustments(c) }),
		comfyLayers: sync.OnceValues(func() (settings, error) { return attempt(comfyLayersOf, c) }),
		taken:       map[string]bool{},
		layouts:     map[string]string{},
		partsOf:     partsIn(c.Format, c.Version),
	}
}

func (m *model) layerOf(main *tensor.Tensor) layer {
	prefix, role := splitName(main.Name)
	return layer{model: m, main: main, prefix: prefix, role: role}
}

// mayHoldCodes is the one test that a tensor of an ordinary model costs.
func mayHoldCodes(t *tensor.Tensor) bool {
	switch t.DType {
	case "F32", "F16", "BF16":
		return len(t.Shape) == 2 && t.Shape[1] == 1 // bitsandbytes may store its column of bytes as floats
	case "F64", "BOOL", "C64", "C128":
		return false
	}
	return true
}

// A weight is what a scheme makes of a layer.
type weight struct {
	name, dtype string
	shape       []int64
	// layout spells out the scheme and its settings, in the words of layout.go.
	layout string
	// others are the members besides the main one. Digests depend on their order.
	others []*tensor.Tensor
	values blob.Blob
}

// join returns the tensor that stands for the layer's members.
func (l layer) join(s scheme) *tensor.Tensor {
	if l.main.Elements() == 0 {
		refuse("it holds no codes")
	}
	w := s.read(l)
	l.checkAlone(w)
	joined := w.tensor(l.main)
	if _, known := l.layouts[joined.Layout]; !known {
		l.layouts[joined.Layout] = joined.Layout
	}
	joined.Layout, joined.PartsOf, joined.Attrs = l.layouts[joined.Layout], l.partsOf, l.main.Attrs
	return joined
}

func (w *weight) tensor(main *tensor.Tensor) *tensor.Tensor {
	joined := tensor.New(w.name, codec.F32, w.shape, w.values)
	joined.DType, joined.Raw = w.dtype, main.Raw
	joined.Members = append([]*tensor.Tensor{main}, w.others...)
	joined.Layout = layoutOf(w.layout, joined.Members)
	for i, member := range joined.Members {
		if i > 0 {
			joined.Extra = append(joined.Extra, member.Raw)
		}
		joined.Extra = append(joined.Extra, member.Extra...)
	}
	return joined
}

// partsIn returns the [tensor.Tensor.PartsOf] of the weights in a format: their members, under their roles.
func partsIn(format string, version int) func(*tensor.Tensor) *tensor.Container {
	return func(weight *tensor.Tensor) *tensor.Container {
		parts := tensor.Container{Format: format, Version: version}
		for _, member := range weight.Members {
			parts.Tensors = append(parts.Tensors, member.Renamed(roleOf(member, weight.Members[0])))
		}
		checked, _ := tensor.NewContainer(parts) // the members have passed the same checks
		return checked
	}
}

// roleOf names a part: "qweight" in a layer of its own, "blocks" for the member up_proj_blocks of up_proj.
func roleOf(member, main *tensor.Tensor) string {
	prefix, _ := splitName(main.Name)
	if strings.HasSuffix(main.Name, "_blocks") && isBlocks(layer{main: main}) {
		prefix = strings.TrimSuffix(main.Name, "blocks")
	}
	return strings.TrimPrefix(member.Name, prefix)
}

// checkAlone requires that w has its name and its members to itself, and leaves out nothing that
// could change its values.
func (l layer) checkAlone(w *weight) {
	if _, exists := l.Tensor(w.name); exists && w.name != l.main.Name || l.taken[w.name] {
		refuse("its weight would be named %q, like another tensor", w.name)
	}
	if len(w.name) > tensor.MaxNameBytes {
		refuse("its weight's name would be longer than the limit of %d bytes", tensor.MaxNameBytes)
	}
	for _, member := range w.others {
		if l.taken[member.Name] {
			refuse("%q belongs to another weight", member.Name)
		}
	}
	for _, t := range l.adjusters() {
		if !slices.Contains(w.others, t) {
			refuse("%q is no part of any known variant of %s", t.Name, w.dtype)
		}
	}
	_, err := tensor.CheckShape(w.shape)
	check(err)
}

// undecoded stands in for codes whose values are unknown.
func undecoded(codes *tensor.Tensor, why error) *tensor.Tensor {
	standIn := codes.WithoutValues(why)
	standIn.Layout, standIn.Members = strings.TrimSpace(layoutUndecoded+codes.Layout), []*tensor.Tensor{codes}
	return standIn
}
