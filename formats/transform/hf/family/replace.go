package family

import (
	"slices"

	"modelfs/formats/tensor"
)

// Weights returns the tensors of a GGUF file as its checkpoint had them, whatever its settings.
// Those that have no place, or are unfit for it, are left out.
func Weights(c *tensor.Container) (weights []*tensor.Tensor, _ error) {
	f, k, err := ofGGUF(c)
	if err != nil {
		return nil, err
	}
	places, err := f.places(k)
	for _, p := range places {
		if !p.isAlternative {
			originals, _ := f.restore(p)
			weights = append(weights, originals...)
		}
	}
	if err != nil {
		return nil, err
	}
	return weights, k.err
}

// Reconvert returns the tensors of a GGUF file that change when some of its [Weights] are replaced by
// others of their names and shapes.
func Reconvert(c *tensor.Container, replacements []*tensor.Tensor) (changed []*tensor.Tensor, _ error) {
	f, k, err := ofGGUF(c)
	if err != nil {
		return nil, err
	}
	places, err := f.places(k)
	if err != nil {
		return nil, err
	}
	given := newPool(replacements, f.bare)
	for _, p := range places {
		if p.isAlternative || !slices.ContainsFunc(p.hf, given.has) {
			continue
		}
		sources, err := f.restore(p)
		if err != nil {
			return nil, err
		}
		for i, name := range p.hf {
			if given.has(name) {
				sources[i] = given.tensors[given.take(name)]
			}
		}
		converted, err := p.convert(sources)
		if err != nil {
			return nil, err
		}
		changed = append(changed, converted...)
	}
	if rest := given.rest(); len(rest) > 0 {
		return nil, f.errNoPlace(k, rest[0])
	}
	return changed, nil
}
