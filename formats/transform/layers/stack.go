package layers

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"modelfs/formats/tensor"
)

// A stack is the layers of a model: the tensors whose names are a prefix, a number and a role.
type stack struct {
	prefix string
	// count is how many layers the settings know of, and length how many have tensors.
	count, length int
	// drafting is how many of the count only draft further tokens.
	drafting int
}

// cutNumber splits a name at its first word that is a number and not the last. role keeps its dot.
func cutNumber(name string) (prefix string, layer int, role string, ok bool) {
	for start := 0; ; {
		word, _, more := strings.Cut(name[start:], ".")
		if !more {
			return "", 0, "", false
		}
		if n, err := strconv.ParseUint(word, 10, 30); err == nil && strconv.FormatUint(n, 10) == word {
			return name[:start], int(n), name[start+len(word):], true
		}
		start += len(word) + 1
	}
}

func (s stack) cut(name string) (layer int, role string, ok bool) {
	prefix, layer, role, ok := cutNumber(name)
	return layer, role, ok && prefix == s.prefix
}

// nameAt returns what a tensor is called once its layer is at another place.
func (s stack) nameAt(place int, name string) string {
	if _, role, inStack := s.cut(name); inStack {
		return s.prefix + strconv.Itoa(place) + role
	}
	return name
}

// stacksOf returns the prefixes whose layers are numbered from 0 without a gap.
func stacksOf(c *tensor.Container) (stacks []stack) {
	numbers := map[string]map[int]bool{}
	for _, t := range c.Tensors {
		if prefix, layer, _, ok := cutNumber(t.Name); ok {
			if numbers[prefix] == nil {
				numbers[prefix] = map[int]bool{}
			}
			numbers[prefix][layer] = true
		}
	}
	for _, prefix := range slices.Sorted(maps.Keys(numbers)) {
		if length := len(numbers[prefix]); slices.Max(slices.Collect(maps.Keys(numbers[prefix]))) == length-1 {
			stacks = append(stacks, stack{prefix: prefix, count: length, length: length})
		}
	}
	return stacks
}

// isBesideText matches the parts of a multimodal model that are not its language model.
var isBesideText = matcher(`vision|visual|audio|image|projector|merger|connector`)

// findStack returns the one stack of count layers, and perhaps some more. A count of 0 is unknown.
func findStack(c *tensor.Container, count, more int) (stack, error) {
	stacks := slices.DeleteFunc(stacksOf(c), func(s stack) bool {
		return count > 0 && s.length != count && s.length != count+more
	})
	ofText := slices.DeleteFunc(slices.Clone(stacks), func(s stack) bool { return isBesideText(s.prefix) })
	if len(ofText) > 0 {
		stacks = ofText
	}
	switch {
	case len(stacks) > 1:
		return stack{}, fmt.Errorf("both %.100q and %.100q have layers, and it is not known which are meant",
			stacks[0].prefix, stacks[1].prefix)
	case len(stacks) == 0 && count > 0:
		return stack{}, fmt.Errorf("the settings count %d layers, but no tensors are numbered so", count)
	case len(stacks) == 0:
		return stack{}, errors.New("no tensors are numbered from 0, as layers are")
	case count > 0:
		stacks[0].count = count
	}
	return stacks[0], nil
}

func (s stack) check(order []int) error {
	if len(order) == 0 {
		return errors.New("a model needs a layer")
	}
	for _, layer := range order {
		if layer < 0 || layer >= s.count {
			return fmt.Errorf("there is no layer %d: the model has layers 0 to %d", layer, s.count-1)
		}
	}
	return nil
}
