package family

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
)

// imageToken is in the vocabulary of every Gemma 3, but only those with vision have an embedding for it.
const imageToken = "<image_soft_token>"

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
	if v == nil || len(v.places) == 0 || !v.hasClass(classOf(opened.Settings())) {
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

// hasClass tells transformers' own classes of a family, with any head, from those that only borrow
// its settings, as the drafters of speculative decoding do.
func (f *family) hasClass(class string) bool {
	stem := strings.TrimSuffix(strings.TrimSuffix(f.classes[0], "ForCausalLM"), "LMHeadModel")
	head, isOfStem := strings.CutPrefix(class, stem)
	heads := []string{"Model", "ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering"}
	return class == "" || slices.Contains(f.classes, class) ||
		isOfStem && slices.Contains(heads, strings.TrimPrefix(head, "Text"))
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
