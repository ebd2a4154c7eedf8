package family

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"modelfs/formats/codec"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
	"modelfs/formats/transform/hf/tokenizer"
)

// A Disagreement is where the settings and the vocabulary of a GGUF depart from its original's.
type Disagreement struct {
	// Want has the keys that differ as the original calls for them, and Got as the GGUF has them.
	// A tensor that stands for settings, such as rope_freqs.weight, counts as a key.
	Want, Got meta.Map
	// Unchecked says what could not be compared, and why.
	Unchecked []string
}

// Compare checks a GGUF's keys against the files beside the checkpoint that it was converted from.
// Keys that cannot change a result, and keys that only state a default, make no difference.
// It fails only if the storage does.
func Compare(original, result *tensor.Container) (*Disagreement, error) {
	d := new(Disagreement)
	opened, err := checkpoint.Open(original)
	var f *family
	if err == nil {
		f, err = ofConfig(opened.Settings())
	}
	if err != nil {
		return d, d.skip("The settings and the vocabulary are", err)
	}
	v, err := f.translate(opened, original.Tensors)
	if err == nil {
		err = cmp.Or(v.keys.err, writePooling(original.Siblings, v.keys))
	}
	switch {
	case source.IsTransient(err):
		return nil, err
	case err != nil: // so no GGUF computes what the original does
		d.Want.Set(hfconfig.Name, meta.Of(err.Error()))
	default:
		err = cmp.Or(d.compareSettings(v, result), d.skip("One setting is", v.config.finish()))
		if err != nil {
			return nil, err
		}
	}
	return d, d.compareVocabulary(f, original, result)
}

// skip notes why something was not compared, unless the cause is a failure of the storage.
func (d *Disagreement) skip(what string, cause error) error {
	if cause == nil || source.IsTransient(cause) {
		return cause
	}
	d.Unchecked = append(d.Unchecked, fmt.Sprintf("%s not compared: %v.", what, cause))
	return nil
}

func (d *Disagreement) add(key string, want, got meta.Map) {
	if value, ok := want.Lookup(key); ok {
		d.Want.Set(key, value)
	}
	if value, ok := got.Lookup(key); ok {
		d.Got.Set(key, value)
	}
}

func (d *Disagreement) compareVocabulary(f *family, original, result *tensor.Container) error {
	model := tokenizer.Model{Style: f.tokenizer, Lose: func(loss string) {
		if note := "One setting is not compared: " + loss + "."; !slices.Contains(d.Unchecked, note) {
			d.Unchecked = append(d.Unchecked, note)
		}
	}}
	if tokens, ok := result.Metadata.Get(tokensKey).List(); ok {
		model.Size = int64(tokens.Len())
	}
	want, err := tokenizer.ToGGUF(original.Siblings, model)
	if err != nil && model.Size > 0 && !errors.Is(err, tokenizer.ErrAbsent) { // the GGUF may have too few tokens
		model.Size = 0
		want, err = tokenizer.ToGGUF(original.Siblings, model)
	}
	if err != nil {
		return d.skip("The vocabulary is", err)
	}
	keys, err := tokenizer.Disagreements(want, result.Metadata)
	for _, key := range keys {
		d.add(key, want, result.Metadata)
	}
	return err
}

func (d *Disagreement) compareSettings(v *conversion, result *tensor.Container) error {
	got := keysOf(result)
	var want meta.Map // under the GGUF's own architecture
	want.Set(architectureKey, meta.Of(v.architecture))
	for key, value := range v.keys.metadata.All() {
		want.Set(got.prefix+strings.TrimPrefix(key, v.keys.prefix), value)
	}
	tensors := slices.Concat(v.keys.madeUp, slices.DeleteFunc(slices.Clone(result.Tensors), v.isMadeUp))
	meaningOf := func(metadata meta.Map) fields { return v.meaning(got.prefix, metadata, tensors) }
	intended := meaningOf(want)

	withDrafts := want // which later converters append to the layers, and so change these keys together
	for _, key := range []string{"block_count", draftLayersKey, linearLayersKey} {
		withDrafts = withKeyOf(withDrafts, result.Metadata, got.prefix+key)
	}
	if got.isSet(draftLayersKey) && reflect.DeepEqual(intended, meaningOf(withDrafts)) {
		want = withDrafts
	}
	if slices.ContainsFunc(result.Tensors, v.isUnplacedDraft(got)) {
		d.Unchecked = append(d.Unchecked, "The layers that draft tokens are not compared; they cannot change a result.")
	}

	all := want.Clone()
	for key, value := range result.Metadata.All() {
		if group, _, _ := strings.Cut(key, "."); !slices.Contains(describingGroups, group) {
			all.Set(key, value)
		}
	}
	for key := range all.All() {
		a, isWanted := want.Lookup(key)
		b, isThere := result.Metadata.Lookup(key)
		if isWanted && isThere && isNearValue(a, b) {
			continue
		}
		// With the divisors themselves, llama.cpp does not need what they were made from.
		isSpent := key == got.prefix+originalContextKey && got.hasTensor(ropeFactorsName)
		contradicts := isWanted && isThere && (a.Kind() == meta.Array) == (b.Kind() == meta.Array)
		if !isSpent && (contradicts || !reflect.DeepEqual(intended, meaningOf(withKeyOf(want, result.Metadata, key)))) {
			d.add(key, want, result.Metadata)
		}
	}
	return d.compareMadeUp(v, result)
}

// withKeyOf returns metadata with one key as another map has or lacks it.
func withKeyOf(metadata, other meta.Map, key string) meta.Map {
	metadata = metadata.Clone()
	if value, ok := other.Lookup(key); ok {
		metadata.Set(key, value)
	} else {
		metadata.Delete(key)
	}
	return metadata
}

// meaning returns the config.json that a GGUF's keys come to with llama.cpp's defaults, and any refusal.
func (v *conversion) meaning(prefix string, metadata meta.Map, tensors []*tensor.Tensor) fields {
	k := newKeys(strings.TrimSuffix(prefix, "."))
	k.metadata, k.vocabularySize = metadata, v.keys.vocabularySize
	k.stored = newPool(tensors, func(name string) string { return name })
	out := fields{poolingKey: readPooling(k)}
	v.settings.toHF(k, out)
	out["refusal"] = fmt.Sprint(k.finish())
	return out
}

func (d *Disagreement) compareMadeUp(v *conversion, result *tensor.Container) error {
	var sides [2]meta.Map
	names := map[string]bool{}
	for side, tensors := range [2][]*tensor.Tensor{v.keys.madeUp, result.Tensors} {
		for _, t := range tensors {
			if !v.isMadeUp(t) {
				continue
			}
			names[t.Name] = true
			sides[side].Set(t.Name, meta.Of(fmt.Sprint(t.DType, " ", t.Shape)))
			if _, undecodable := t.As(codec.F32); undecodable == nil && t.Elements() <= maxRotaryHeadSize {
				values, err := floatsOf(t)
				if err != nil {
					return err
				}
				sides[side].Set(t.Name, meta.SliceOf(values))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if !isNearValue(sides[0].Get(name), sides[1].Get(name)) {
			d.add(name, sides[0], sides[1])
		}
	}
	return nil
}

// isNearValue compares numbers of any types. Floats may have been computed in another order.
func isNearValue(a, b meta.Value) bool {
	const tolerance = 4e-6
	x, isNumberA := a.Float()
	y, isNumberB := b.Float()
	_, isWholeA := a.Int()
	listA, isListA := a.List()
	listB, isListB := b.List()
	switch {
	case isNumberA && isNumberB:
		return x == y || !isWholeA && math.Abs(x-y) <= tolerance*math.Abs(x)
	case !isListA || !isListB:
		return a == b
	case listA.Len() != listB.Len():
		return false
	}
	for page := range listA.Pages() {
		left, errA := listA.Page(page)
		right, errB := listB.Page(page)
		if errA != nil || errB != nil || !slices.EqualFunc(left, right, isNearValue) {
			return false
		}
	}
	return true
}
