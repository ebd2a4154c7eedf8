package hf_test

import (
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/family"
)

// differingSettings lists the keys that only one side has, or that differ. It passes over the tokenizer,
// which has its own tests, and what the converter guesses from a folder's name.
func differingSettings(got, want meta.Map) (keys []string) {
	guessed := []string{"general.name", "general.size_label", "general.basename"}
	for _, each := range []meta.Map{got, want} {
		for key := range each.All() {
			isCompared := !strings.HasPrefix(key, "tokenizer.") && !slices.Contains(guessed, key)
			if isCompared && !must(meta.Equal(got.Get(key), want.Get(key))) {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// differingTensors lists the tensors that only one side has, or that differ in type, shape or bytes.
func differingTensors(got, want *tensor.Container) (names []string) {
	for _, w := range want.Tensors {
		g, ok := got.Tensor(w.Name)
		if !ok || g.DType != w.DType || !slices.Equal(g.Shape, w.Shape) || !must(blob.Equal(must(g.Data()), w.Raw)) {
			names = append(names, w.Name)
		}
	}
	for _, g := range got.Tensors {
		if _, ok := want.Tensor(g.Name); !ok {
			names = append(names, g.Name)
		}
	}
	return names
}

func TestConversionIsTheConverters(t *testing.T) {
	// The converter cuts this model's embeddings but not its vocabulary, and llama.cpp refuses the result.
	expected := map[string][]string{"gemma3": {"token_embd.weight"}}
	for _, name := range familyNames {
		got, err := family.ToGGUF(original(t, name), family.Options{})
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		want := converted(t, name)
		found := slices.Concat(differingSettings(got.Metadata, want.Metadata), differingTensors(got, want))
		if !slices.Equal(found, expected[name]) {
			t.Errorf("%s: these differ: %v", name, found)
		}
	}
}
