package family

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
)

const (
	noLayer   = -1
	ggufLayer = "blk."

	embeddingName = "token_embd.weight"
	headName      = "output.weight"
	// hfHeadName is outside a family's base.
	hfHeadName = "lm_head.weight"
	// untied is the option of a head of its own. config.json has its opposite, tieField.
	untied   = "untied"
	tieField = "tie_word_embeddings"

	// maxLayers is eight times llama.cpp's limit.
	maxLayers = 1 << 12
	// maxExpertMatrices bounds the tensors that unstacking makes. Kimi K2 has 69,120.
	maxExpertMatrices = 1 << 18
)

// An at is one layer of a model, or with [noLayer] the model as a whole.
type at struct {
	*keys
	layer int64
}

// A size is one of the numbers that fix a model's shapes.
type size func(at) int64

type dims []size

// A place is a role in one layer, or outside the layers, with whole names.
type place struct {
	role
	at at
	// hf has the names without the family's base.
	hf, gguf []string
}

// places returns those that a model with these keys may have.
func (f *family) places(k *keys) ([]place, error) {
	count, expertCount := layers(at{k, noLayer}), k.optionalCount("expert_count")
	switch {
	case count > maxLayers:
		return nil, fmt.Errorf("%d layers are more than the limit of %d", count, maxLayers)
	case 3*count*expertCount > maxExpertMatrices:
		return nil, fmt.Errorf("%d layers of %d experts have more matrices than the limit of %d",
			count, expertCount, maxExpertMatrices)
	}
	var places []place
	for layer := int64(noLayer); layer < count; layer++ {
		roles, hfPrefix, ggufPrefix := f.outer, "", ""
		if layer != noLayer {
			number := strconv.FormatInt(layer, 10) + "."
			roles, hfPrefix, ggufPrefix = f.block, f.layerPrefix()+number, ggufLayer+number
		}
		for _, r := range roles {
			a := at{k, layer}
			if r.exists == nil || r.exists(a) {
				places = append(places, place{r, a, wholeNames(a, hfPrefix, r.hf), wholeNames(a, ggufPrefix, r.gguf)})
			}
		}
	}
	return places, nil
}

func wholeNames(a at, prefix string, names []string) (whole []string) {
	for _, name := range names {
		before, after, isNumbered := strings.Cut(name, expertNumber)
		if !isNumbered {
			whole = append(whole, prefix+name)
			continue
		}
		for expert := range experts(a) {
			whole = append(whole, prefix+before+strconv.FormatInt(expert, 10)+after)
		}
	}
	return whole
}

// shape returns the shape that the settings give to one of the place's GGUF tensors.
func (p place) shape(i int) []int64 { return p.shapes[i].at(p.at) }

// toGGUF returns the GGUF's tensors for the checkpoint's.
func (p place) toGGUF(tensors []*tensor.Tensor) (_ []*tensor.Tensor, err error) {
	for _, operation := range p.ops {
		tensors, err = operation.toGGUF(p.at, tensors)
		if err != nil {
			return nil, err
		}
	}
	return renamed(tensors, p.gguf), nil
}

// toHF is the inverse of toGGUF. The tensors must have the place's shapes.
func (f *family) toHF(p place, tensors []*tensor.Tensor) (_ []*tensor.Tensor, err error) {
	for _, operation := range slices.Backward(p.ops) {
		tensors, err = operation.toHF(p.at, tensors)
		if err != nil {
			return nil, err
		}
	}
	tensors = renamed(tensors, p.hf)
	for _, t := range tensors {
		t.Name = f.withBase(t.Name)
	}
	return tensors, nil
}

func renamed(tensors []*tensor.Tensor, names []string) []*tensor.Tensor {
	copies := make([]*tensor.Tensor, len(names))
	for i, name := range names {
		copies[i] = tensors[i].Renamed(name)
	}
	return copies
}

func (f *family) basePrefix() string  { return cmp.Or(f.base, "model.") }
func (f *family) layerPrefix() string { return cmp.Or(f.layer, "layers.") }

// bare removes what a model class puts before the names of the base model. A checkpoint may be of
// the base model itself, or of a multimodal model that holds it.
func (f *family) bare(name string) string {
	name = checkpoint.UnnestedName(name)
	for _, prefix := range []string{"model.language_model.", "language_model.", "model.", f.base} {
		name = strings.TrimPrefix(name, prefix)
	}
	return name
}

func (f *family) withBase(name string) string {
	if name == hfHeadName {
		return name
	}
	return f.basePrefix() + name
}

// layerOf returns the layer of a tensor of a checkpoint, or [noLayer].
func (f *family) layerOf(name string) int64 {
	rest, ok := strings.CutPrefix(f.bare(name), f.layerPrefix())
	digits, _, _ := strings.Cut(rest, ".")
	number, err := strconv.ParseUint(digits, 10, 31)
	if !ok || err != nil {
		return noLayer
	}
	return int64(number)
}

// partOf returns the name of the part that a tensor is left out with, or "".
func (f *family) partOf(k *keys, name string) string {
	for _, p := range slices.Concat(towers, f.leftOut) {
		if p.holds(at{k, f.layerOf(name)}, f.bare(name)) {
			return p.name
		}
	}
	return ""
}

// A pool hands out each of a model's tensors once.
type pool struct {
	tensors []*tensor.Tensor
	// index has the first tensor of each name, as places spell it.
	index map[string]int
	taken []bool
}

func newPool(tensors []*tensor.Tensor, spell func(string) string) *pool {
	p := &pool{tensors, make(map[string]int, len(tensors)), make([]bool, len(tensors))}
	for i, t := range slices.Backward(tensors) {
		p.index[spell(t.Name)] = i
	}
	return p
}

func ggufPool(c *tensor.Container) *pool {
	return newPool(c.Tensors, func(name string) string { return name })
}

func (p *pool) has(name string) bool {
	_, ok := p.index[name]
	return ok
}

// find returns the tensors of these names, or else the first name that it lacks.
func (p *pool) find(names []string) (found []*tensor.Tensor, missing string) {
	for _, name := range names {
		i, ok := p.index[name]
		if !ok {
			return nil, name
		}
		found = append(found, p.tensors[i])
	}
	return found, ""
}

// take marks tensors as accounted for, and returns the position of the last.
func (p *pool) take(names ...string) (last int) {
	for _, name := range names {
		if i, ok := p.index[name]; ok {
			p.taken[i], last = true, max(last, i)
		}
	}
	return last
}

// rest returns the tensors that were not taken.
func (p *pool) rest() (tensors []*tensor.Tensor) {
	for i, t := range p.tensors {
		if !p.taken[i] {
			tensors = append(tensors, t)
		}
	}
	return tensors
}

// checkWeight requires floats of a shape.
func checkWeight(t *tensor.Tensor, shape []int64) error {
	data, err := t.Data()
	switch {
	case err != nil:
		return err
	case !data.IsFloat():
		return fmt.Errorf("tensor %q is %s, not a float or quantized type", t.Name, t.DType)
	case !slices.Equal(t.Shape, shape):
		return fmt.Errorf("tensor %q has shape %v, but the model's settings call for %v", t.Name, t.Shape, shape)
	}
	return nil
}
