package layers

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// The facts in this file are from llama.cpp's load_hparams and its graphs.

const windowPattern = "attention.sliding_window_pattern"

// keyRules are for the keys that hold one number, behind the architecture's name.
var keyRules = map[string]rule{
	"leading_dense_block_count": leading,
	"hash_layer_count":          leading,
	"nextn_predict_layers":      trailing,
	"full_attention_interval":   lastOfEvery,
	"interleave_moe_layer_step": lastOfEvery,
	"rescale_every_n_layers":    immovable,
	"moe_every_n_layers":        secondOfEvery,
	"n_deepstack_layers":        inPlace,
}

// notByLayer are the arrays that have one entry for each layer only by chance.
var notByLayer = []string{"rope.dimension_sections", "classifier.output_labels"}

// mayBeLonger is an array that also has entries for drafting layers which the file leaves out.
const mayBeLonger = "attention.compress_ratios"

// A builtIn is what llama.cpp assumes of an architecture's layers, and no file says.
type builtIn struct {
	// window has the layers with a sliding window, for a period that windowPattern may override.
	window rule
	period int
	// alwaysSlides says that there is a window even if the file gives it no size.
	alwaysSlides bool
	// other, with its value n, tells any further kinds apart.
	other rule
	n     int
	// counts are the numbers of layers by which a variant of the architecture is recognised.
	counts []int
}

var builtIns = map[string]builtIn{
	"afmoe":           {window: lastOfEvery, period: 4, other: lastOfEvery, n: 4},
	"arwkv7":          {other: firstOnly, n: 1},
	"cohere2":         {window: lastOfEvery, period: 4},
	"cohere2moe":      {window: firstOfEvery, period: 4},
	"deepseek2":       {counts: []int{26, 27}},
	"exaone-moe":      {window: lastOfEvery, period: 4, alwaysSlides: true},
	"exaone4":         {window: lastOfEvery, period: 4, counts: []int{64}},
	"gemma-embedding": {window: lastOfEvery, period: 6},
	"gemma2":          {window: lastOfEvery, period: 2, alwaysSlides: true, counts: []int{46}},
	"gemma3":          {window: lastOfEvery, period: 6, counts: []int{62}},
	"gemma3n":         {other: immovable, n: 1},
	"gpt-oss":         {window: lastOfEvery, period: 2},
	"laguna":          {window: firstOfEvery, period: 4},
	"limite":          {window: lastOfEvery, period: 4},
	"llama4":          {window: lastOfEvery, period: 4, alwaysSlides: true, other: lastOfEvery, n: 4},
	"mellum":          {window: lastOfEvery, period: 4},
	"minicpm3":        {other: immovable, n: 1},
	"modern-bert":     {window: firstOfEvery, period: 3, other: firstOnly, n: 1},
	"muse-glimmer":    {window: lastOfEvery, period: 4},
	"olmo2":           {window: lastOfEvery, period: 4},
	"plamo3":          {window: lastOfEvery, period: 8},
	"ricursive":       {window: lastOfEvery, period: 5},
	"rwkv7":           {other: firstOnly, n: 1},
	"smallthinker":    {window: firstOfEvery, period: 4},
	"smollm3":         {other: lastOfEvery, n: 4},
}

// ggufSettings are the metadata of a model for llama.cpp.
type ggufSettings struct {
	meta.Map
	architecture string
	layers       stack
}

func readMetadata(c *tensor.Container) (_ settings, err error) {
	s := &ggufSettings{Map: c.Metadata, architecture: c.Metadata.Text("general.architecture")}
	s.layers, err = findStack(c, s.number("block_count"), 0)
	if err == nil && (s.layers.prefix != "blk." || s.number("block_count") == 0) {
		err = fmt.Errorf("architecture %.60q does not count layers named blk.N", s.architecture)
	}
	s.layers.drafting = s.number("nextn_predict_layers")
	return s, err
}

func (s *ggufSettings) stack() stack { return s.layers }

// number returns the positive integer under a key of the architecture, or 0.
func (s *ggufSettings) number(key string) int {
	n, _ := s.Get(s.architecture + "." + key).Int()
	return int(min(max(n, 0), 1<<30))
}

func (s *ggufSettings) arrange(c *tensor.Container, a arrangement) (changed []string, _ error) {
	if err := s.checkBuiltIn(a); err != nil {
		return nil, fmt.Errorf("in llama.cpp's %s, %w", s.architecture, err)
	}
	c.Metadata = s.Clone()
	for key, old := range s.All() {
		name, ok := strings.CutPrefix(key, s.architecture+".")
		if !ok {
			continue
		}
		value, err := s.arranged(name, old, a)
		if err != nil {
			return nil, fmt.Errorf("with %.100s, %w", key, err)
		}
		if value != old {
			c.Metadata.Set(key, value)
			changed = append(changed, key)
		}
	}
	return changed, nil
}

func (s *ggufSettings) arranged(name string, old meta.Value, a arrangement) (meta.Value, error) {
	list, isList := old.List()
	switch n := s.number(name); {
	case name == "block_count":
		return meta.FromBits(old.Kind(), uint64(len(a.order))), nil
	case n > 0 && keyRules[name] != nil:
		n, err := keyRules[name](a, n)
		return meta.FromBits(old.Kind(), uint64(n)), err
	case n > 0 && name == windowPattern && builtIns[s.architecture].window != nil: // checkBuiltIn has seen to it
		return old, nil
	case n > 0 && name == windowPattern:
		_, err := lastOfEvery(a, n)
		return old, err
	case isList && name == mayBeLonger && list.Len() > a.count,
		isList && list.Len() == a.count && !slices.Contains(notByLayer, name):
		return reorderedArray(a, old)
	case (n > 0 || isList && list.Len() > 0) && aboutLayers(name) && !harmless(name):
		_, err := immovable(a, 1)
		return old, err
	}
	return old, nil
}

func reorderedArray(a arrangement, old meta.Value) (meta.Value, error) {
	list, _ := old.List()
	var entries []meta.Value
	for entry, err := range list.All() {
		if err != nil {
			return old, err
		}
		entries = append(entries, entry)
	}
	return meta.NewArray(list.Elem(), reordered(a, entries)), nil
}

func (s *ggufSettings) checkBuiltIn(a arrangement) error {
	b := builtIns[s.architecture]
	if before, after := slices.Contains(b.counts, a.count), slices.Contains(b.counts, len(a.order)); before != after {
		return fmt.Errorf("models of %d and of %d layers are different variants", a.count, len(a.order))
	}
	if b.other != nil {
		if _, err := b.other(a, b.n); err != nil {
			return err
		}
	}
	if b.window == nil || !b.alwaysSlides && s.number("attention.sliding_window") == 0 {
		return nil
	}
	if period := s.number(windowPattern); period > 0 {
		b.period = period
	}
	_, err := b.window(a, b.period)
	return err
}
