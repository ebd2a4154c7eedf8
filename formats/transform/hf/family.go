package hf

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"modelfs/formats/tensor"
)

// A family is one architecture as GGUF and transformers each know it.
type family struct {
	// modelTypes are transformers' names for the architecture. A GGUF becomes the first, of this class.
	modelTypes []string
	class      string
	// base precedes every name in transformers but the head's; layer precedes a layer's number.
	base, layer string
	// outer are the tensors of the whole model, and block those of each layer.
	outer, block []role
	// changes is the kind of change that the converter makes in this family.
	changes change
	config  config

	// rotary is set for rotary position embeddings; ropeFactors if a tensor may scale them.
	rotary, ropeFactors bool
	sliding             *sliding
	// trimsVocabulary is set where the converter drops the embeddings that no token uses.
	trimsVocabulary bool
}

// A role is one tensor's place in a model.
type role struct {
	gguf, hf string
	// shape is that in GGUF.
	shape dims
	// change applies in the families that make it.
	change change
	// option is empty for a required tensor. Else it is the flag in config.json that says whether
	// all the tensors with this option exist, or none.
	option string
}

// untied is the option of an output head of its own. config.json has its opposite.
const untied = "untied"

func optional(option string, roles []role) []role {
	for i := range roles {
		roles[i].option = option
	}
	return roles
}

// A change is what the converter does to a tensor besides renaming it.
type change uint8

const (
	unchanged change = iota
	// interleaved alternates the rows of the two halves of each attention head.
	interleaved
	transposed
	plusOne
	// stacked joins one matrix of every expert along a new first axis.
	stacked
)

// A size is one of the numbers that fix a model's shapes.
type size uint8

const (
	layers size = iota
	vocabulary
	positions
	width
	hidden
	heads
	keyHeads
	headSize
	queryRows
	keyRows
	qkvRows
	experts
	expertsUsed
	expertHidden
	sizeCount
)

type dims []size

// A config is the fields of config.json. In a family, a value that is a [size], [recorded] or
// [recordedOrNull] stands for the model's own.
type config map[string]any

func (c config) with(more config) config {
	joined := maps.Clone(c)
	maps.Copy(joined, more)
	return joined
}

// recorded is the number under a key of the architecture. Without a fallback, it is required.
type recorded struct {
	key      string
	fallback float
}

// recordedOrNull is the number under a key of the architecture, or null for none or 0.
type recordedOrNull string

// sliding describes Gemma's attention, in which most layers see only a window of recent tokens.
type sliding struct {
	// period says that the last of every so many layers sees everything. A window of 0 means that all do.
	period, window int64
	// ropeBase is that of the layers with a window, or 0 if they have none of their own.
	ropeBase float
	// layersOf27B tells the one model whose queries are scaled by width/heads, not the head size.
	layersOf27B int64
}

func familyOf(c *tensor.Container) (*family, *settings, error) {
	all, architecture := families(), c.Metadata.Text("general.architecture")
	if f, ok := all[architecture]; ok {
		return f, newSettings(c.Metadata, architecture), nil
	}
	known := strings.Join(slices.Sorted(maps.Keys(all)), ", ")
	return nil, nil, fmt.Errorf("architecture %.60q is not one of %s", architecture, known)
}

// A place is a role in one layer, or outside the layers.
type place struct {
	role
	layer int64
}

const (
	noLayer     = -1
	ggufLayer   = "blk."
	expertsPath = "mlp.experts."
)

// cutNumber splits "PREFIX12.rest".
func cutNumber(name, prefix string) (number int64, rest string, ok bool) {
	after, ok := strings.CutPrefix(name, prefix)
	digits, rest, _ := strings.Cut(after, ".")
	number, _ = strconv.ParseInt(digits, 10, 32)
	if !ok || number < 0 || strconv.FormatInt(number, 10) != digits {
		return noLayer, name, false
	}
	return number, rest, true
}

func (f *family) roles(layer int64) []role {
	if layer == noLayer {
		return f.outer
	}
	return f.block
}

func (f *family) find(layer int64, matches func(role) bool) (place, bool) {
	roles := f.roles(layer)
	i := slices.IndexFunc(roles, matches)
	if i < 0 {
		return place{}, false
	}
	found := place{roles[i], layer}
	if found.change != f.changes {
		found.change = unchanged
	}
	return found, true
}

// firstMissing returns the first place in a model of so many layers that isMissing.
func (f *family) firstMissing(layers int64, isMissing func(place) bool) (place, bool) {
	for layer := int64(noLayer); layer < layers; layer++ {
		for _, r := range f.roles(layer) {
			if p := (place{r, layer}); isMissing(p) {
				return p, true
			}
		}
	}
	return place{}, false
}

// inGGUF returns the place of a tensor of a GGUF file.
func (f *family) inGGUF(name string) (place, bool) {
	layer, rest, _ := cutNumber(name, ggufLayer)
	return f.find(layer, func(r role) bool { return r.gguf == rest })
}

// inOriginal returns the place of a tensor of a checkpoint, and its expert's number if it is stacked.
func (f *family) inOriginal(name string) (p place, expert int64, ok bool) {
	layer, rest, _ := cutNumber(f.bare(name), f.layer)
	expert, rest, isExpert := cutNumber(rest, expertsPath)
	p, ok = f.find(layer, func(r role) bool { return r.hf == rest && isExpert == (r.change == stacked) })
	return p, expert, ok
}

// bare removes what a model class puts before the names of the base model. A checkpoint may be of
// the base model itself, or of a multimodal model that holds it.
func (f *family) bare(name string) string {
	for _, prefix := range []string{"model.language_model.", "language_model.", f.base} {
		name = strings.TrimPrefix(name, prefix)
	}
	return name
}

func (p place) ggufName() string {
	if p.layer == noLayer {
		return p.gguf
	}
	return fmt.Sprintf("%s%d.%s", ggufLayer, p.layer, p.gguf)
}

func (f *family) originalName(p place, expert int64) string {
	switch {
	case p.gguf == headName:
		return p.hf
	case p.layer == noLayer:
		return f.base + p.hf
	case p.change == stacked:
		return fmt.Sprintf("%s%s%d.%s%d.%s", f.base, f.layer, p.layer, expertsPath, expert, p.hf)
	}
	return fmt.Sprintf("%s%s%d.%s", f.base, f.layer, p.layer, p.hf)
}
