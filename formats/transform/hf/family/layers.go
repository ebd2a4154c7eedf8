package family

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// This file serves the families whose layers differ from one another.

// eachLayer returns what f gives for every layer but the drafts.
func eachLayer[T any](k *keys, f func(at) T) []T {
	list := make([]T, min(max(ownLayers(k.whole()), 1), maxLayers))
	for layer := range list {
		list[layer] = f(at{k, int64(layer)})
	}
	return list
}

func not(holds func(at) bool) func(at) bool { return func(a at) bool { return !holds(a) } }

// either gives yes for the layers of which something holds, and no for the others.
func either[T any](holds func(at) bool, yes, no T) func(at) T {
	return func(a at) T {
		if holds(a) {
			return yes
		}
		return no
	}
}

// own returns a layer's value of a key that has either one for each layer, or one for all.
func (a at) own(key string) meta.Value {
	value, _ := a.lookup(key)
	list, isList := value.List()
	switch {
	case !isList:
		return value
	case int64(list.Len()) != layers(a) || list.Len() > maxLayers || a.layer >= layers(a) || a.layer < 0:
		a.refuse(key, "not one value for each layer")
		return meta.Value{}
	case a.lists[list] == nil:
		for element, err := range list.All() {
			if err != nil {
				a.failf("%w", err)
				delete(a.lists, list)
				return meta.Value{}
			}
			a.lists[list] = append(a.lists[list], element)
		}
	}
	return a.lists[list][a.layer]
}

// ownCount is [keys.count] for such a key.
func (a at) ownCount(key string) int64 {
	n, ok := a.own(key).Int()
	if !ok || n < 1 || n > maxSize {
		a.refuse(key, "not of whole numbers from 1 to 2^30")
		return 1
	}
	return n
}

func (a at) ownFlag(key string) bool {
	flag, ok := a.own(key).Bool()
	if !ok {
		a.refuse(key, "not true or false")
	}
	return flag
}

// setCounts writes a key with a number for each layer.
func (k *keys) setCounts(key string, of size) {
	k.set(key, meta.SliceOf(eachLayer(k, func(a at) int32 { return int32(of(a)) })))
}

// storedTensor returns a tensor of this layer, or nil if no GGUF is being read or it has none.
func (a at) storedTensor(name string) *tensor.Tensor {
	if a.stored == nil {
		return nil
	}
	found, _ := a.stored.find([]string{fmt.Sprintf("%s%d.%s", ggufLayer, a.layer, name)})
	if found == nil {
		return nil
	}
	return found[0]
}

// holds reports whether the model that is being read has a tensor of this layer, under either name.
func (a at) holds(gguf, hf string) bool {
	if a.stored != nil {
		return a.storedTensor(gguf) != nil
	}
	return a.sources.has(fmt.Sprintf("layers.%d.%s", a.layer, hf))
}

// spare returns roles that a checkpoint may have or lack.
func spare(roles ...role) []role {
	return changed(roles, func(r *role) { r.isAlternative = true })
}

// zeroOrCount pairs a key with a whole number that may be 0.
func zeroOrCount(key, field string) setting {
	return setting{
		name:   key,
		toGGUF: func(c *config, k *keys) { k.setCount(key, c.countOr(0, field)) },
		toHF:   func(k *keys, out fields) { out[field] = k.optionalCount(key) },
	}
}

// dropStored accounts for the tensors of a GGUF, from one layer on, that a checkpoint does without.
func (k *keys) dropStored(firstLayer int64, isDropped func(nameInLayer string) bool) {
	for _, t := range k.stored.tensors {
		layer := layerInGGUF(t.Name)
		_, name, _ := strings.Cut(strings.TrimPrefix(t.Name, ggufLayer), ".")
		if layer >= max(firstLayer, 0) && layer < layers(k.whole()) && isDropped(name) {
			k.stored.take(t.Name)
		}
	}
}

// A draft layer comes after the model's own, and guesses the token after the next for speculative decoding.
const (
	draftLayersKey = "nextn_predict_layers"
	draftPart      = "the layers that draft tokens"
)

func ownLayers(a at) int64 { return layers(a) - a.optionalCount(draftLayersKey) }
func isDraft(a at) bool    { return a.layer >= ownLayers(a) }

// withoutDrafts keeps the draft layers that later converters write out of a checkpoint, which has no use for them.
var withoutDrafts = setting{toHF: func(k *keys, out fields) {
	count := ownLayers(k.whole())
	if count < 1 {
		k.refuse(draftLayersKey, "which leaves no other layer")
	}
	out["num_hidden_layers"] = count
	k.dropStored(count, func(string) bool { return true })
}}

// ownBlock returns the roles of the layers that are no drafts.
func ownBlock(roles ...[]role) []role { return where(not(isDraft), slices.Concat(roles...)...) }
