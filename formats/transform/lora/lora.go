// Package lora merges low-rank adapters into a model: PEFT's, llama.cpp's, and the single files that
// diffusion models have. Nothing is computed until it is read. [modelfs/formats/edit.Edits] is the way in.
//
// The arithmetic is that of PEFT's merge_and_unload, step for step. Every tensor and every setting of an
// adapter is accounted for, or the adapter is refused.
package lora

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"modelfs/formats"
	"modelfs/formats/tensor"
)

// ErrNotAdapter is the error of [Read] for a model of another kind.
var ErrNotAdapter = errors.New("it is no LoRA adapter: no tensor is named like lora_A, lora_down or lora_a")

// An Adapter is a set of changes to the weights of some base.
type Adapter struct {
	// Kind says whose format it is in, and which variant of LoRA.
	Kind string
	// Base is the model that it says it was trained on, or "".
	Base string

	modules []*module
	// replacements take the place of their namesakes, before anything is added.
	replacements []*tensor.Tensor
	// architecture is set for an adapter that has llama.cpp's names.
	architecture string
	// peft is set for an adapter that has transformers' names. Neither is for a single file.
	peft *config
	// source has the adapter's other files.
	source *tensor.Container
	// originals are the weights that earlier adapters have changed, as they were before.
	originals map[string]*tensor.Tensor
}

// A part is one of the tensors that an adapter can have for a module.
type part int

const (
	down part = iota // A
	up               // B
	upBias
	magnitude
	alpha
	difference
	biasDifference
	tokenRows
	partCount
)

// A layout says how the factors of a module make a matrix of its weight's shape.
type layout int

const (
	linear        layout = iota // up × down
	peftEmbedding               // (up × down)ᵀ
	ggufEmbedding               // down × upᵀ
)

// A module is what an adapter has for one layer of the base.
type module struct {
	// path is the layer's name in the adapter.
	path   string
	parts  [partCount]*tensor.Tensor
	layout layout
	rank   int64
	scale  float64
	// parameter is set where PEFT adapts one tensor of the module by its name, and not a layer.
	parameter string
	// tokens are the rows that tokenRows replaces.
	tokens []int64
}

// A suffix ends the name of a part.
type suffix struct {
	text   string
	part   part
	layout layout
}

// Read makes sense of an adapter's tensors and settings. It reads no matrix.
func Read(c *tensor.Container) (*Adapter, error) {
	a, read := &Adapter{source: c}, (*Adapter).readSingle
	switch {
	case formats.Of(c).Runtime == formats.LlamaCpp && c.Metadata.Text("general.type") == "adapter":
		read = (*Adapter).readGGUF
	case isOfPEFT(c):
		read = (*Adapter).readPEFT
	case !slices.ContainsFunc(c.Tensors, isOfSingle):
		return nil, ErrNotAdapter
	}
	if c.Partial {
		return nil, errors.New("one shard was opened alone, so tensors may be missing")
	}
	if err := read(a); err != nil {
		return nil, err
	}
	if len(a.modules) == 0 {
		return nil, ErrNotAdapter
	}
	return a, nil
}

// Ranks returns the different ranks of the adapter's modules, in rising order.
func (a *Adapter) Ranks() []int64 { return distinct(a, func(m *module) int64 { return m.rank }) }

// Scales is [Adapter.Ranks] for the numbers by which their products are multiplied.
func (a *Adapter) Scales() []float64 { return distinct(a, func(m *module) float64 { return m.scale }) }

// Describe says in a line what kind of adapter it is, with its rank and its scale times strength.
func (a *Adapter) Describe(strength float64) string {
	ranks, scales := a.Ranks(), a.Scales()
	if len(ranks) == 0 {
		return a.Kind
	}
	rank := span(float64(ranks[0]), float64(ranks[len(ranks)-1]))
	return fmt.Sprintf("%s, rank %s, scale %s", a.Kind, rank, span(strength*scales[0], strength*scales[len(scales)-1]))
}

func span(a, b float64) string {
	if a == b {
		return fmt.Sprintf("%.6g", a)
	}
	return fmt.Sprintf("%.6g to %.6g", min(a, b), max(a, b))
}

func distinct[T int64 | float64](a *Adapter, of func(*module) T) (values []T) {
	for _, m := range a.modules {
		if m.parts[down] != nil {
			values = append(values, of(m))
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// collect sorts the adapter's tensors into modules, and returns those that have none of the suffixes.
func (a *Adapter) collect(prefix string, suffixes []suffix) (rest []*tensor.Tensor, _ error) {
	byPath := map[string]*module{}
	for _, t := range a.source.Tensors {
		name := strings.TrimPrefix(t.Name, prefix)
		i := slices.IndexFunc(suffixes, func(s suffix) bool { return strings.HasSuffix(name, s.text) })
		if i < 0 {
			rest = append(rest, t)
			continue
		}
		s := suffixes[i]
		path := strings.TrimSuffix(name, s.text)
		if byPath[path] == nil {
			byPath[path] = &module{path: path}
			a.modules = append(a.modules, byPath[path])
		}
		m := byPath[path]
		if other := m.parts[s.part]; other != nil {
			return nil, fmt.Errorf("tensors %.100q and %.100q stand for the same thing", other.Name, t.Name)
		}
		if data, err := t.Data(); err != nil || !data.IsFloat() && s.part != alpha || t.MemberOf != nil {
			return nil, fmt.Errorf("tensor %.100q is %s, and not a whole tensor of real numbers", t.Name, t.DType)
		}
		m.parts[s.part], m.layout = t, max(m.layout, s.layout)
	}
	for _, m := range a.modules {
		if err := m.checkFactors(); err != nil {
			return nil, err
		}
	}
	return rest, nil
}

func (m *module) checkFactors() error {
	needsFactors := func(t *tensor.Tensor) bool { return t != nil }
	if !slices.ContainsFunc(m.parts[down:difference], needsFactors) {
		return nil
	}
	for _, factor := range m.parts[down : up+1] {
		switch {
		case factor == nil:
			return fmt.Errorf("tensor %.100q comes without both of its layer's factors", m.name())
		case len(factor.Shape) < 2 || factor.Elements() == 0:
			return fmt.Errorf("tensor %.100q of shape %v is no matrix; a sharded run may have saved it empty",
				factor.Name, factor.Shape)
		}
	}
	return nil
}

// name returns that of one of the module's tensors.
func (m *module) name() string {
	return m.parts[slices.IndexFunc(m.parts[:], func(t *tensor.Tensor) bool { return t != nil })].Name
}
