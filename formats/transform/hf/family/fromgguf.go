package family

import (
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/tokenizer"
)

// An Original is a GGUF file in transformers' terms.
type Original struct {
	Weights []*tensor.Tensor

	fields  fields
	keys    *keys
	pooling string
}

// FromGGUF undoes llama.cpp's converter.
func FromGGUF(c *tensor.Container) (*Original, error) {
	f, k, err := ofGGUF(c)
	if err != nil {
		return nil, err
	}
	switch count := layers(k.whole()); {
	case k.vocabularySize == 0:
		return nil, fmt.Errorf("tensor %q is missing or empty", embeddingName)
	case count > int64(len(c.Tensors)):
		return nil, fmt.Errorf("%d tensors are too few for %d layers", len(c.Tensors), count)
	}
	o := &Original{keys: k, pooling: readPooling(k)}
	o.fields = fields{"model_type": f.modelTypes[0], "architectures": f.classes[:1], "vocab_size": k.vocabularySize}
	o.fields.addTokenIDs(c.Metadata, k.vocabularySize)
	f.settings.toHF(k, o.fields)
	if err := k.finish(); err != nil {
		return nil, err
	}
	places, err := f.places(k)
	if err != nil {
		return nil, err
	}
	options := optionsOf(places, k.stored)
	for option, isOn := range options {
		o.fields[option] = isOn
	}
	delete(o.fields, untied)
	o.fields[tieField] = !options[untied]
	o.Weights, err = f.restoreAll(places, options, k)
	return o, err
}

// optionsOf says of each option whether a GGUF has any of its tensors.
func optionsOf(places []place, stored *pool) map[string]bool {
	options := map[string]bool{}
	for _, p := range places {
		if p.option != "" {
			options[p.option] = options[p.option] || slices.ContainsFunc(p.gguf, stored.has)
		}
	}
	return options
}

// restoreAll returns the checkpoint's tensors in the GGUF's order, and requires every tensor to have a place.
func (f *family) restoreAll(places []place, options map[string]bool, k *keys) ([]*tensor.Tensor, error) {
	inOrder := make([][]*tensor.Tensor, len(k.stored.tensors))
	for _, p := range places {
		if p.isAlternative || p.option != "" && !options[p.option] {
			continue
		}
		originals, err := f.restore(p)
		if err != nil {
			return nil, err
		}
		inOrder[k.stored.take(p.gguf...)] = originals
	}
	if rest := k.stored.rest(); len(rest) > 0 {
		return nil, f.errNoPlace(k, rest[0])
	}
	return slices.Concat(inOrder...), k.err
}

func (f *family) errNoPlace(k *keys, t *tensor.Tensor) error {
	return fmt.Errorf("tensor %.100q has no place in a %s of %d layers", t.Name, f.classes[0], layers(k.whole()))
}

// restore returns the tensors of the checkpoint that a place of a GGUF was made from.
func (f *family) restore(p place) ([]*tensor.Tensor, error) {
	stored, missing := p.at.stored.find(p.gguf)
	if missing != "" {
		return nil, fmt.Errorf("tensor %q is missing, and %s needs it", missing, f.classes[0])
	}
	for i, t := range stored {
		shape := p.shape(i)
		if p.at.err != nil {
			return nil, p.at.err
		}
		if err := checkWeight(t, shape); err != nil {
			return nil, err
		}
	}
	return f.toHF(p, stored)
}

// Config renders config.json for weights that are to be loaded in the type named. The settings are
// named as in transformers 4, which version 5 reads too.
func (o *Original) Config(dtype string) ([]byte, error) {
	return o.fields.with(fields{"dtype": dtype, "torch_dtype": dtype}).render()
}

// Companions returns the files of the tokenizer and of pooling, by name. It reads the vocabulary.
func (o *Original) Companions() (map[string]blob.Blob, error) {
	files, err := tokenizer.Files(o.keys.metadata, positions(o.keys.whole()))
	if err == nil && o.pooling != "" {
		addPooling(files, o.pooling, width(o.keys.whole()))
	}
	return files, err
}

// addTokenIDs writes null for an absent id, or transformers would put in one of another vocabulary.
func (f fields) addTokenIDs(metadata meta.Map, vocabulary int64) {
	for name, kinds := range map[string][]string{
		"bos_token_id": {"bos"}, "eos_token_id": {"eos", "eot", "eom"}, "pad_token_id": {"padding"},
	} {
		var ids []int64
		for _, kind := range kinds {
			if id, ok := tokenizer.ID(metadata, kind); ok && id < vocabulary && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
		switch len(ids) {
		case 0:
			f[name] = nil
		case 1:
			f[name] = ids[0]
		default:
			f[name] = ids
		}
	}
}
