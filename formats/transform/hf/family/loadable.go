package family

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"modelfs/formats"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
)

const (
	tokensKey = "tokenizer.ggml.tokens"
	// imageToken is in the vocabulary of every Gemma 3, but only those with vision have an embedding for it.
	imageToken = "<image_soft_token>"
)

// A Fitness says whether a model's tensors, settings and vocabulary fit each other.
type Fitness struct {
	// Family is transformers' name for the model's type.
	Family string
	// Faults are what would keep the model from loading or running, one sentence each.
	Faults []string
}

func (fit *Fitness) faultf(format string, args ...any) {
	fit.Faults = append(fit.Faults, fmt.Sprintf(format, args...))
}

// Check reads no weight. It returns nil for anything but a whole model of a known family, and fails
// only if the storage does.
func Check(c *tensor.Container) (*Fitness, error) {
	isCodes := func(t *tensor.Tensor) bool { return t.MemberOf != nil }
	if c.Partial || len(c.Tensors) == 0 || slices.ContainsFunc(c.Tensors, isCodes) {
		return nil, nil
	}
	check := checkCheckpoint
	if formats.Of(c).Runtime == formats.LlamaCpp {
		check = checkGGUF
	}
	fit, err := check(c)
	if err != nil && !source.IsTransient(err) {
		return nil, nil
	}
	return fit, err
}

func checkGGUF(c *tensor.Container) (*Fitness, error) {
	f, k, err := ofGGUF(c)
	if kind := c.Metadata.Text("general.type"); err != nil || kind != "" && kind != "model" || !k.has("block_count") {
		return nil, err
	}
	places, err := f.places(k)
	if err != nil || k.err != nil {
		return nil, errors.Join(err, k.err)
	}
	fit := &Fitness{Family: f.modelTypes[0]}
	for _, key := range []string{"context_length", "embedding_length"} {
		if !k.has(key) {
			fit.faultf("the key %s%s is missing", k.prefix, key)
		}
	}
	fit.addMissing(neededByLlamaCpp(places, k.stored), c.Tensors, layerInGGUF)
	for _, p := range places {
		fit.checkShapes(p)
	}
	count := layers(k.whole())
	if i := slices.IndexFunc(c.Tensors, func(t *tensor.Tensor) bool { return layerInGGUF(t.Name) >= count }); i >= 0 {
		fit.faultf("tensor %.100q is beyond the %d layers of %sblock_count", c.Tensors[i].Name, count, k.prefix)
	}
	fit.checkTokensOfGGUF(c.Metadata, k)
	return fit, nil
}

// fusions are the tensors that llama.cpp may take in place of several others, by those others' names.
var fusions = strings.NewReplacer(
	".attn_q.", ".attn_qkv.", ".attn_k.", ".attn_qkv.", ".attn_v.", ".attn_qkv.",
	".ffn_gate_exps.", ".ffn_gate_up_exps.", ".ffn_up_exps.", ".ffn_gate_up_exps.")

// neededByLlamaCpp returns the tensors that are missing. Unlike transformers, llama.cpp takes any
// of an option's tensors without the rest.
func neededByLlamaCpp(places []place, stored *pool) (missing []string) {
	for _, p := range places {
		for _, name := range p.gguf {
			if !p.isAlternative && p.option == "" && !stored.has(name) && !stored.has(fusions.Replace(name)) {
				missing = append(missing, name)
			}
		}
	}
	return missing
}

func layerInGGUF(name string) int64 {
	rest, ok := strings.CutPrefix(name, ggufLayer)
	digits, _, _ := strings.Cut(rest, ".")
	layer, err := strconv.ParseUint(digits, 10, 31)
	if !ok || err != nil {
		return noLayer
	}
	return int64(layer)
}

// addMissing names a layer that has no tensor at all, in place of its tensors.
func (fit *Fitness) addMissing(missing []string, present []*tensor.Tensor, layerOf func(string) int64) {
	hasTensors, isNamed := map[int64]bool{noLayer: true}, map[int64]bool{}
	for _, t := range present {
		hasTensors[layerOf(t.Name)] = true
	}
	for _, name := range missing {
		switch layer := layerOf(name); {
		case hasTensors[layer]:
			fit.faultf("tensor %q is missing", name)
		case !isNamed[layer]:
			isNamed[layer] = true
			fit.faultf("layer %d is missing", layer)
		}
	}
}

// checkShapes passes over a shape that depends on a key which modelfs cannot read.
func (fit *Fitness) checkShapes(p place) {
	for i, name := range p.gguf {
		found, missing := p.at.stored.find([]string{name})
		if p.isAlternative || missing != "" {
			continue
		}
		p.at.err = nil
		if shape := p.shape(i); p.at.err == nil && !slices.Equal(trimmed(found[0].Shape), trimmed(shape)) {
			fit.faultf("tensor %q has shape %v, but the model's settings call for %v", name, found[0].Shape, shape)
		}
	}
}

// trimmed drops the leading ones of a shape, which ggml cannot tell from their absence.
func trimmed(shape []int64) []int64 {
	for len(shape) > 0 && shape[0] == 1 {
		shape = shape[1:]
	}
	return shape
}

func (fit *Fitness) checkTokensOfGGUF(metadata meta.Map, k *keys) {
	tokens, ok := metadata.Get(tokensKey).List()
	if !ok {
		if model := metadata.Text("tokenizer.ggml.model"); model != "none" && model != "no_vocab" {
			fit.faultf("the key %s is missing", tokensKey)
		}
		return
	}
	count := int64(tokens.Len())
	if k.vocabularySize > 0 && k.vocabularySize != count {
		fit.faultf("the vocabulary has %d tokens, but %q has %d rows", count, embeddingName, k.vocabularySize)
	}
	for key, value := range metadata.All() {
		list, isList := value.List()
		id, isID := value.Int()
		const unset = 1<<32 - 1 // -1, as old converters wrote it
		switch name, _ := strings.CutPrefix(key, "tokenizer.ggml."); {
		case (name == "scores" || name == "token_type") && isList && int64(list.Len()) < count:
			fit.faultf("%s has %d entries for %d tokens", key, list.Len(), count)
		case name != key && strings.HasSuffix(name, "_token_id") && isID && id >= count && id != unset:
			fit.faultf("%.100s is %d, but the vocabulary has %d tokens", key, id, count)
		}
	}
}

func checkCheckpoint(c *tensor.Container) (*Fitness, error) {
	description, err := checkpoint.Describe(c)
	if description[hfconfig.Name] == nil {
		return nil, err
	}
	opened, err := checkpoint.Open(c)
	if err != nil {
		return nil, err
	}
	if _, _, err := opened.Weights(); err != nil { // these are not the weights that config.json describes
		return nil, err
	}
	v := survey(opened, c.Tensors)
	if v == nil || len(v.places) == 0 {
		return nil, nil
	}
	v.keys.hasLinearConv1D = checkpoint.HasLinearConv1D(c)
	fit := &Fitness{Family: v.modelTypes[0]}
	chosen, missing := v.choose()
	fit.addMissing(missing, c.Tensors, v.layerOf)
	if v.keys.err == nil { // or the sizes are not known
		err = fit.checkConvertible(v, chosen)
	}
	i := slices.IndexFunc(chosen, func(p place) bool { return p.gguf[0] == embeddingName })
	if err != nil || i < 0 {
		return fit, err
	}
	embedding, _ := v.sources.find(chosen[i].hf)
	return fit, fit.checkTokensOfCheckpoint(description, embedding[0])
}

// checkConvertible finds the tensors of wrong shapes: the table has only the shapes that they get in GGUF.
func (fit *Fitness) checkConvertible(v *conversion, chosen []place) error {
	isUndecodable := func(t *tensor.Tensor) bool {
		_, err := t.Data()
		return err != nil
	}
	for _, p := range chosen {
		sources, _ := v.sources.find(p.hf)
		if slices.ContainsFunc(sources, isUndecodable) {
			continue
		}
		_, misfit := p.convert(sources)
		if source.IsTransient(misfit) {
			return misfit
		}
		if misfit != nil {
			fit.faultf("%v", misfit)
		}
	}
	return nil
}

func (fit *Fitness) checkTokensOfCheckpoint(description checkpoint.Description, embedding *tensor.Tensor) error {
	metadata, err := description.Metadata()
	if err != nil || len(embedding.Shape) != 2 {
		return err
	}
	rows := embedding.Shape[0]
	if tokens, ok := metadata.Get(checkpoint.TokensKey).List(); ok && int64(tokens.Len()) > rows {
		page, _ := tokens.Page(tokens.Pages() - 1) // which is in memory
		if last, _ := page[len(page)-1].Text(); last != imageToken || int64(tokens.Len()) > rows+1 {
			fit.faultf("the tokenizer has %d tokens, the last of them %.40q, but %q has %d rows",
				tokens.Len(), last, embedding.Name, rows)
		}
	}
	for _, section := range []string{"config.", "config." + textConfig + ".", "generation_config."} {
		for _, role := range []string{"bos", "eos", "pad"} {
			key := section + role + "_token_id"
			if id := largest(metadata.Get(key)); id >= rows {
				fit.faultf("%s has the id %d, but %q has %d rows", key, id, embedding.Name, rows)
			}
		}
	}
	return nil
}

// largest returns an id, or the largest in a list of them. For anything else it returns 0.
func largest(ids meta.Value) (id int64) {
	list, isList := ids.List()
	if !isList {
		if n, ok := ids.Int(); ok {
			id = n
		}
		return id
	}
	for element, err := range list.All() {
		if err == nil {
			id = max(id, largest(element))
		}
	}
	return id
}
