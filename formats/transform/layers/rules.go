package layers

import (
	"errors"
	"fmt"
	"slices"

	"modelfs/internal/once"
)

// An arrangement is an order of some of count layers.
type arrangement struct {
	order []int
	count int
	// more layers may follow those, such as the ones that predict further tokens. They stay at the end.
	more int
}

// isForEach reports whether a list of that length has an entry for each layer.
func (a arrangement) isForEach(length int) bool { return length == a.count || length == a.count+a.more }

// These judge by its name a setting that no table here has. The harmless ones hold for each layer alike.
var (
	aboutLayers = matcher(`layer|block_(count|types)|^num_(mem_)?blocks$|every|interval|pattern|_period$|_freq$` +
		`|loop|deepstack|attn_res[._]`)
	harmless = matcher(`layer_?norm|norm_.*layer|layer_?drop|layer_?scale|^` + predictors + `$|^num_mtp_layers$` +
		`|^mtp_|^vocab_size_per_layer_input$|^max_period$`)
)

// matcher compiles its expression on first use, which most commands never come to.
func matcher(expression string) func(string) bool {
	compiled := once.Regexp(expression)
	return func(text string) bool { return compiled().MatchString(text) }
}

// A rule gives a layer its kind by its number and a setting's value n, which is positive. It
// returns the value that keeps every layer of an arrangement of its kind.
type rule func(a arrangement, n int) (int, error)

// keeping returns the rule of a setting that singles out some places, and must stay as it is.
func keeping(isSingledOut func(place, n int) bool) rule {
	return func(a arrangement, n int) (int, error) {
		for place, layer := range a.order {
			if isSingledOut(place, n) != isSingledOut(layer, n) {
				return 0, fmt.Errorf("layer %d would run as another kind in place %d", layer, place)
			}
		}
		return n, nil
	}
}

// periodic returns the rule of a setting that singles out one place in every n.
func periodic(phase func(n int) int) rule {
	keep := keeping(func(place, n int) bool { return place%n == phase(n) })
	return func(a arrangement, n int) (int, error) {
		if _, err := keep(a, n); err != nil {
			return 0, fmt.Errorf("%w; drop or repeat layers in multiples of %d", err, n)
		}
		return n, nil
	}
}

var (
	lastOfEvery   = periodic(func(n int) int { return n - 1 })
	firstOfEvery  = periodic(func(int) int { return 0 })
	secondOfEvery = periodic(func(int) int { return 1 })
)

// firstOnly is for a first layer that is unlike the others.
var firstOnly = keeping(func(place, _ int) bool { return place == 0 })

// leading is the rule of a setting that counts the first layers.
func leading(a arrangement, n int) (int, error) {
	kept := slices.IndexFunc(a.order, func(layer int) bool { return layer >= n })
	if kept < 0 {
		return len(a.order), nil
	}
	if late := slices.IndexFunc(a.order[kept:], func(layer int) bool { return layer < n }); late >= 0 {
		return 0, fmt.Errorf("layer %d must come before layer %d", a.order[kept+late], a.order[kept])
	}
	return kept, nil
}

// trailing is the rule of a setting that counts the last layers.
func trailing(a arrangement, n int) (int, error) {
	before, err := leading(a, a.count-n)
	return len(a.order) - before, err
}

// inPlace is the rule of a setting that ties each of the first n layers to its place.
func inPlace(a arrangement, n int) (int, error) {
	for place := range n {
		if place >= len(a.order) || a.order[place] != place {
			return 0, fmt.Errorf("layers 0 to %d must stay in their places", n-1)
		}
	}
	return n, nil
}

// immovable is the rule of a setting with which every layer depends on its place and on their number.
func immovable(a arrangement, n int) (int, error) {
	if _, err := inPlace(a, a.count); err != nil || len(a.order) != a.count {
		return 0, errors.New("it is not known how the layers depend on their places")
	}
	return n, nil
}

// reordered returns the entries of a list that has one for each layer. Any further ones follow.
func reordered[T any](a arrangement, entries []T) []T {
	result := make([]T, len(a.order))
	for place, layer := range a.order {
		result[place] = entries[layer]
	}
	return append(result, entries[a.count:]...)
}
