package family

import (
	"slices"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
	"modelfs/formats/transform/hf/tokenizer"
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
	f, k, unknown := ofGGUF(b)
	if unknown != nil {
		return a, b, false, nil
	}
	k.hasLinearConv1D = checkpoint.HasLinearConv1D(a)
	places, tooLarge := f.places(k)
	forward := &alignment{family: f, keys: k, original: a, result: b, sources: newPool(a.Tensors, f.bare)}
	if tooLarge != nil || !slices.ContainsFunc(places, forward.pairs) {
		return a, b, false, nil
	}
	tensors, err := forward.run(places)
	if err != nil {
		return nil, nil, false, err
	}
	alignedA, err = a.With(a.Metadata, tensors)
	if err != nil {
		return nil, nil, false, err
	}
	compared := slices.DeleteFunc(slices.DeleteFunc(slices.Clone(b.Tensors), f.isMadeUp), f.isUnplacedDraft(k))
	alignedB, err = b.With(b.Metadata, compared)
	return alignedA, alignedB, err == nil, err
}

func (f *family) isMadeUp(t *tensor.Tensor) bool {
	return slices.ContainsFunc(f.settings, func(s setting) bool { return slices.Contains(s.tensors, t.Name) })
}

// isUnplacedDraft returns what finds the tensors of a GGUF's draft layers, if the table leaves those out.
func (f *family) isUnplacedDraft(k *keys) func(*tensor.Tensor) bool {
	leavesOut := slices.ContainsFunc(f.leftOut, func(p part) bool { return p.name == draftPart })
	first, end := ownLayers(k.whole()), layers(k.whole())
	return func(t *tensor.Tensor) bool {
		layer := layerInGGUF(t.Name)
		return leavesOut && 0 < first && first <= layer && layer < end
	}
}

// An alignment makes of an original the tensors that a GGUF file should have. Unlike [ToGGUF] it
// takes the settings from that file, and passes on what it cannot convert.
type alignment struct {
	*family
	keys             *keys
	original, result *tensor.Container
	sources          *pool

	tensors []*tensor.Tensor
}

// pairs reports whether both sides have a tensor of a place.
func (c *alignment) pairs(p place) bool {
	return slices.ContainsFunc(p.hf, c.sources.has) && slices.ContainsFunc(p.gguf, c.keys.stored.has)
}

func (c *alignment) run(places []place) ([]*tensor.Tensor, error) {
	inOrder := make([][]*tensor.Tensor, len(c.original.Tensors))
	inUse := map[string]bool{}
	for _, t := range c.original.Tensors {
		inUse[t.Name] = true
	}
	for _, p := range places {
		sources, missing := c.sources.find(p.hf)
		if missing != "" || slices.ContainsFunc(p.gguf, func(name string) bool { return inUse[name] }) {
			continue
		}
		if converted := p.toGGUFOrUnknown(sources); converted != nil {
			inOrder[c.sources.take(p.hf...)] = converted
			for _, name := range p.gguf {
				inUse[name] = true
			}
		}
	}
	quantized := slices.ContainsFunc(c.original.Tensors, (*tensor.Tensor).IsGrouped)
	for i, t := range c.original.Tensors {
		isDropped := checkpoint.IsBuffer(t.Name) || c.partOf(c.keys, t.Name) != "" ||
			quantized && hfconfig.EffectOf(t.Name) == hfconfig.QuantizesActivations
		if !c.sources.taken[i] && !isDropped {
			inOrder[i] = []*tensor.Tensor{t}
		}
	}
	c.tensors = slices.Concat(inOrder...)
	if err := c.tieHead(); err != nil {
		return nil, err
	}
	if c.trimsVocabulary {
		return c.tensors, c.trimVocabulary()
	}
	return c.tensors, nil
}

// toGGUFOrUnknown returns nil for tensors that are unfit for the place's operations.
func (p place) toGGUFOrUnknown(sources []*tensor.Tensor) []*tensor.Tensor {
	_, undecodable := sources[0].Data()
	if undecodable != nil && len(p.ops) > 0 && len(sources) == 1 && len(p.gguf) == 1 {
		shape := p.shape(0)
		if elements, _ := tensor.CheckShape(shape); elements != sources[0].Elements() {
			shape = sources[0].Shape
		}
		return renamed([]*tensor.Tensor{ops.Unknown(sources[0], "to be changed by the converter", shape)}, p.gguf)
	}
	converted, _ := p.toGGUF(sources)
	return converted
}

func (c *alignment) index(name string) int {
	return slices.IndexFunc(c.tensors, func(t *tensor.Tensor) bool { return t.Name == name })
}

// tieHead allows for either side to store one matrix where the other has it twice.
func (c *alignment) tieHead() error {
	_, resultHasHead := c.result.Tensor(headName)
	embedding, head := c.index(embeddingName), c.index(headName)
	switch {
	case head < 0 && embedding >= 0 && resultHasHead:
		c.tensors = append(c.tensors, c.tensors[embedding].Renamed(headName))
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
func (c *alignment) trimVocabulary() error {
	used, err := tokenizer.Used(c.result.Metadata)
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
