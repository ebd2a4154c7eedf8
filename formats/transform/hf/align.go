package hf

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
	"modelfs/formats/transform/ops"
)

// Align returns a and b with equal names and layout where one is the other converted to GGUF, and
// otherwise unchanged. converted reports which of the two happened.
//
// It repeats the converter's work on the original, so the names and shapes are GGUF's. What the
// converter drops or adds by design is left out of both. A tensor that the tables do not know, or
// that is unfit for the converter's change, keeps its own name and so has no partner.
func Align(a, b *tensor.Container) (alignedA, alignedB *tensor.Container, converted bool, err error) {
	isResult := func(c *tensor.Container) bool { return formats.Of(c).Runtime == formats.LlamaCpp }
	switch {
	case isResult(a) == isResult(b):
		return a, b, false, nil
	case isResult(a):
		alignedB, alignedA, converted, err = Align(b, a)
		return alignedA, alignedB, converted, err
	}
	f, s, unknown := familyOf(b)
	if unknown != nil || !slices.ContainsFunc(a.Tensors, func(t *tensor.Tensor) bool { return f.pairs(t.Name, b) }) {
		return a, b, false, nil
	}
	forward := &conversion{family: f, original: a, result: b, n: readHeads(s), taken: map[string]bool{}}
	tensors, err := forward.run()
	if err != nil {
		return nil, nil, false, err
	}
	alignedA, err = a.With(a.Metadata, tensors)
	if err != nil {
		return nil, nil, false, err
	}
	added := func(t *tensor.Tensor) bool { return f.ropeFactors && t.Name == ropeFactorsName }
	alignedB, err = b.With(b.Metadata, slices.DeleteFunc(slices.Clone(b.Tensors), added))
	return alignedA, alignedB, err == nil, err
}

// pairs reports whether a tensor of a checkpoint has its counterpart in a GGUF file.
func (f *family) pairs(name string, result *tensor.Container) bool {
	p, _, known := f.inOriginal(name)
	_, present := result.Tensor(p.ggufName())
	return known && present
}

// A conversion makes of an original the tensors that a GGUF file should have.
type conversion struct {
	*family
	original, result *tensor.Container
	n                sizes

	tensors []*tensor.Tensor
	taken   map[string]bool
}

func (c *conversion) run() ([]*tensor.Tensor, error) {
	stacks := map[string]map[int64]*tensor.Tensor{}
	quantized := slices.ContainsFunc(c.original.Tensors, (*tensor.Tensor).IsGrouped)
	linear := checkpoint.HasLinearConv1D(c.original)
	for _, t := range c.original.Tensors {
		p, expert, known := c.inOriginal(t.Name)
		switch name := p.ggufName(); {
		case checkpoint.IsBuffer(t.Name), quantized && hfconfig.EffectOf(t.Name) == hfconfig.QuantizesActivations:
			// The converter drops these.
		case !known:
			c.splitFused(t)
		case p.change == stacked && stacks[name][expert] == nil:
			if stacks[name] == nil {
				stacks[name] = map[int64]*tensor.Tensor{}
			}
			stacks[name][expert] = t
		case p.change == stacked: // a second tensor for the same expert
			c.tensors = append(c.tensors, t)
		case p.change == transposed && linear && t.IsGrouped():
			c.emit(name, t, t)
		default:
			c.emit(name, c.apply(p.change, t), t)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(stacks)) {
		c.emitStack(name, stacks[name])
	}
	if err := c.tieHead(); err != nil {
		return nil, err
	}
	if c.trimsVocabulary {
		return c.tensors, c.trimVocabulary()
	}
	return c.tensors, nil
}

// apply returns nil if t is unfit for the change.
func (c *conversion) apply(kind change, t *tensor.Tensor) *tensor.Tensor {
	if _, undecodable := t.Data(); undecodable != nil && kind != unchanged {
		shape := slices.Clone(t.Shape)
		if kind == transposed {
			slices.Reverse(shape)
		}
		return ops.Unknown(t, "to be changed by the converter", shape)
	}
	switch kind {
	case interleaved:
		t, _ = ops.PermuteRows(t, 2, c.n[headSize]/2)
	case transposed:
		t, _ = ops.Transpose(t)
	case plusOne:
		sumType := codec.F32
		if t.DType == codec.F16.Name { // the converter widens every other type first
			sumType = codec.F16
		}
		t, _ = ops.Add(t, 1, sumType)
	}
	return t
}

// emit adds a converted tensor or, if it is nil or its name is in use, those it was made from.
func (c *conversion) emit(name string, converted *tensor.Tensor, from ...*tensor.Tensor) {
	if _, clashes := c.original.Tensor(name); converted == nil || clashes || c.taken[name] {
		c.tensors = append(c.tensors, from...)
		return
	}
	c.taken[name] = true
	c.tensors = append(c.tensors, converted.Renamed(name))
}

func (c *conversion) emitStack(name string, byExpert map[int64]*tensor.Tensor) {
	numbers := slices.Sorted(maps.Keys(byExpert))
	parts := make([]*tensor.Tensor, len(numbers))
	for i, number := range numbers {
		parts[i] = byExpert[number]
	}
	var joined *tensor.Tensor
	if numbers[len(numbers)-1] == int64(len(numbers)-1) {
		joined, _ = ops.Stack(parts...)
	}
	c.emit(name, joined, parts...)
}

// splitFused takes the experts of a layer as transformers 5 holds them: stacked already, with the
// gate and up matrices in one. Any other tensor stays as it is.
func (c *conversion) splitFused(t *tensor.Tensor) {
	layer, rest, _ := cutNumber(c.bare(t.Name), c.layer)
	name := func(matrix string) string { return fmt.Sprintf("%s%d.ffn_%s_exps.weight", ggufLayer, layer, matrix) }
	isStack := c.changes == stacked && layer != noLayer && len(t.Shape) == 3
	switch matrix := strings.TrimSuffix(rest, ".weight"); {
	case isStack && matrix == expertsPath+"down_proj":
		c.emit(name("down"), t, t)
	case isStack && matrix == expertsPath+"gate_up_proj" && t.Shape[1]%2 == 0:
		gate, _ := ops.Slice(t, 1, 0, t.Shape[1]/2)
		up, _ := ops.Slice(t, 1, t.Shape[1]/2, t.Shape[1])
		c.emit(name("gate"), gate, t)
		c.emit(name("up"), up)
	default:
		c.tensors = append(c.tensors, t)
	}
}

func (c *conversion) index(name string) int {
	return slices.IndexFunc(c.tensors, func(t *tensor.Tensor) bool { return t.Name == name })
}

// tieHead allows for either side to store one matrix where the other has it twice.
func (c *conversion) tieHead() error {
	_, resultHasHead := c.result.Tensor(headName)
	embedding, head := c.index(embeddingName), c.index(headName)
	switch {
	case head < 0 && embedding >= 0 && resultHasHead:
		c.emit(headName, c.tensors[embedding])
	case head < 0 || resultHasHead: // the two sides agree
	case embedding < 0:
		c.tensors[head] = c.tensors[head].Renamed(embeddingName)
	default:
		tied, err := sameValues(c.tensors[embedding], c.tensors[head])
		if tied {
			c.tensors = slices.Delete(c.tensors, head, head+1)
		}
		return err
	}
	return nil
}

func sameValues(a, b *tensor.Tensor) (bool, error) {
	left, leftErr := a.As(codec.F32)
	right, rightErr := b.As(codec.F32)
	if leftErr != nil || rightErr != nil || !slices.Equal(a.Shape, b.Shape) {
		return false, nil
	}
	return blob.Equal(left, right)
}

// trimVocabulary drops the embeddings that the result lacks, provided that no token uses them.
func (c *conversion) trimVocabulary() error {
	used, err := usedTokens(c.result.Metadata)
	for _, name := range []string{embeddingName, headName} {
		want, ok := c.result.Tensor(name)
		i := c.index(name)
		if !ok || i < 0 || len(want.Shape) != 2 || len(c.tensors[i].Shape) != 2 {
			continue
		}
		if rows := want.Shape[0]; used <= rows && rows < c.tensors[i].Shape[0] {
			if trimmed, unfit := ops.Slice(c.tensors[i], 0, 0, rows); unfit == nil {
				c.tensors[i] = trimmed
			}
		}
	}
	return err
}
