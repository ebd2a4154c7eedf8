package compare

import (
	"slices"
	"strings"

	"modelfs/formats/tensor"
)

// wrappers are what PyTorch puts into the names of a module that is run in parallel, compiled or
// checkpointed. They may stand anywhere in a name.
var wrappers = []string{
	"module.", "_orig_mod.", "_forward_module.", "_fsdp_wrapped_module.", "_checkpoint_wrapped_module.",
}

// maxPrefixWords leaves room for state_dict.model.base_model.model and a wrapper or two.
const maxPrefixWords = 8

// A Side is a model under the names by which it is paired.
type Side struct {
	*tensor.Container
	// Prefixes have been taken out of its names.
	Prefixes []string
}

// Shared counts the names that both sides have.
func Shared(a, b *tensor.Container) (n int) {
	for _, t := range a.Tensors {
		if _, ok := b.Tensor(t.Name); ok {
			n++
		}
	}
	return n
}

// Unwrapped returns s without the wrappers that the other side does not have.
func (s Side) Unwrapped(other *tensor.Container) Side {
	for _, wrapper := range wrappers {
		isWrapped := func(t *tensor.Tensor) bool {
			return strings.HasPrefix(t.Name, wrapper) || strings.Contains(t.Name, "."+wrapper)
		}
		if slices.ContainsFunc(s.Tensors, isWrapped) && !slices.ContainsFunc(other.Tensors, isWrapped) {
			s = s.without(wrapper, func(name string) string {
				words := strings.SplitAfter(name, ".")
				return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == wrapper }), "")
			})
		}
	}
	return s
}

// Unprefixed returns s without the prefix behind which it has most of the other side's names, or
// most of its own. The other side may have no name with that prefix. Of two that do equally well,
// such as model. and ema., it takes neither.
func (s Side) Unprefixed(other *tensor.Container) Side {
	gains := map[string]int{}
	for _, t := range s.Tensors {
		end := 0
		for range maxPrefixWords {
			dot := strings.IndexByte(t.Name[end:], '.')
			if dot < 0 {
				break
			}
			end += dot + 1
			if _, ok := other.Tensor(t.Name[end:]); ok {
				gains[t.Name[:end]]++
			}
		}
	}
	var best []string
	most := min(len(s.Tensors), len(other.Tensors))/2 + 1
	for prefix, gain := range gains {
		if gain > most {
			best, most = nil, gain
		}
		if gain == most {
			best = append(best, prefix)
		}
	}
	hasBest := func(t *tensor.Tensor) bool { return strings.HasPrefix(t.Name, best[0]) }
	if len(best) != 1 || slices.ContainsFunc(other.Tensors, hasBest) {
		return s
	}
	return s.without(best[0], func(name string) string { return strings.TrimPrefix(name, best[0]) })
}

// without leaves s as it is if two tensors would get one name.
func (s Side) without(prefix string, rename func(string) string) Side {
	tensors := make([]*tensor.Tensor, len(s.Tensors))
	for i, t := range s.Tensors {
		tensors[i] = t.Renamed(rename(t.Name))
	}
	renamed, clash := s.With(s.Metadata, tensors)
	if clash != nil {
		return s
	}
	return Side{renamed, append(slices.Clip(s.Prefixes), prefix)}
}
