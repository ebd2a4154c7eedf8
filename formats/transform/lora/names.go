package lora

import (
	"strings"

	"modelfs/formats/tensor"
)

// A finder returns the name in the base of the tensor that an adapter has a name for, or "".
type finder func(name string) string

// An index leads from some spelling of a name to the name. Where two names share one, it leads to "".
type index map[string]string

func indexBy(tensors []*tensor.Tensor, spell func(name string) string) index {
	names := make(index, len(tensors))
	for _, t := range tensors {
		spelled := spell(t.Name)
		_, isShared := names[spelled]
		names[spelled] = t.Name
		if isShared {
			names[spelled] = ""
		}
	}
	return names
}

func asItIs(name string) string { return name }

func exactFinder(tensors []*tensor.Tensor) finder {
	names := indexBy(tensors, asItIs)
	return func(name string) string { return names[name] }
}

// renamedOnLoad has what transformers calls some modules once it has loaded them, and what their
// checkpoints do. PEFT saves the first.
var renamedOnLoad = [][2]string{
	{"model.language_model.", "language_model.model."},
	{"model.language_model.", "model."},
	{"language_model.model.", "model.language_model."},
	{".mlp.", ".block_sparse_moe."},
	{"LayerNorm.weight", "LayerNorm.gamma"},
	{"LayerNorm.bias", "LayerNorm.beta"},
}

// transformersFinder also allows for the word, such as "model." or "bert.", that a class with a head
// puts before its base model. Either the checkpoint or the adapter may be of the base model alone.
func transformersFinder(tensors []*tensor.Tensor) finder {
	withoutFirst := func(name string) string {
		_, rest, _ := strings.Cut(name, ".")
		return rest
	}
	exact, inner := indexBy(tensors, asItIs), indexBy(tensors, withoutFirst)
	return func(name string) string {
		spellings := []string{name}
		for _, renamed := range renamedOnLoad {
			spellings = append(spellings, strings.Replace(name, renamed[0], renamed[1], 1))
		}
		for _, spelled := range spellings {
			if exact[spelled] != "" {
				return spelled
			}
		}
		if bare := exact[withoutFirst(name)]; bare != "" {
			return bare
		}
		return inner[name]
	}
}

// singleFinder compares names with _ for each dot, since kohya's scripts save them so.
func singleFinder(tensors []*tensor.Tensor) finder {
	flatten := func(name string) string { return strings.ReplaceAll(name, ".", "_") }
	flat := indexBy(tensors, flatten)
	return func(name string) string {
		spellings := []string{name}
		for _, c := range components {
			for _, prefix := range c.inAdapter {
				rest, ok := strings.CutPrefix(name, prefix)
				for i := 0; ok && i < len(c.inBase); i++ {
					spellings = append(spellings, c.inBase[i]+rest)
				}
				if ok {
					spellings = append(spellings, rest)
				}
			}
		}
		for _, spelled := range spellings {
			if found := flat[flatten(spelled)]; found != "" {
				return found
			}
		}
		return ""
	}
}
