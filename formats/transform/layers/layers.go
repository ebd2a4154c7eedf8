// Package layers drops, repeats and reorders the layers of a model, whose tensors keep their bytes.
// [modelfs/formats/edit.Edits] is the way in.
//
// A layer is more than its tensors: settings say which layers have a sliding window or experts, some
// by a list and some by a rule about the layer's number. A list is reordered. A rule cannot be, so an
// order is refused that would have a layer run as another kind than it was trained as.
package layers

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"modelfs/formats"
	"modelfs/formats/internal/llamacpp"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
)

// maxLayers bounds an order. The deepest models have under 200 layers.
const maxLayers = 1 << 12

// ParseOrder returns the layers of a list such as "0-19,15-29", in which a range includes its end.
func ParseOrder(list string) (order []int, _ error) {
	for item := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(strings.TrimSpace(from), 10, 30)
		last, errLast := strconv.ParseUint(strings.TrimSpace(to), 10, 30)
		switch {
		case errFirst != nil || errLast != nil || first > last:
			return nil, fmt.Errorf("%.40q is no layer or rising range; write a list such as 0-19,15-29", item)
		case len(order)+int(last-first) >= maxLayers:
			return nil, fmt.Errorf("these are more layers than the limit of %d", maxLayers)
		}
		for layer := first; layer <= last; layer++ {
			order = append(order, int(layer))
		}
	}
	return order, nil
}

// A Result is a model with other layers.
type Result struct {
	*tensor.Container
	// Before is the number of layers that it had. The last Drafting of them only drafted further tokens.
	Before, Drafting int
	// Settings names the keys that were changed, of the metadata or of config.json.
	Settings []string
}

// Arrange returns the model whose layer i is layer order[i] of c.
func Arrange(c *tensor.Container, order []int) (Result, error) {
	if c.Partial {
		return Result{}, errors.New("layers are those of a whole model; leave out --one-shard")
	}
	read := readConfig
	if formats.Of(c).Runtime == formats.LlamaCpp && llamacpp.IsModel(c.Metadata) {
		read = readMetadata
	}
	s, err := read(c)
	if err != nil {
		return Result{}, err
	}
	layers := s.stack()
	if err := layers.check(order); err != nil {
		return Result{}, err
	}
	result := Result{Container: new(*c), Before: layers.count, Drafting: layers.drafting}
	result.Settings, err = s.arrange(result.Container, arrangement{order: order, count: layers.count})
	if err != nil {
		return Result{}, err
	}
	tensors, err := layers.arrange(c.Tensors, order)
	if err != nil {
		return Result{}, err
	}
	result.Container, err = result.With(result.Metadata, tensors)
	return result, err
}

// settings are what a model says of its layers.
type settings interface {
	stack() stack
	// arrange changes the settings of c, which is a copy, and returns their keys.
	arrange(c *tensor.Container, a arrangement) ([]string, error)
}

// arrange puts the layers where the first of their tensors was. Layers past the count, such as
// those that predict further tokens, follow the others.
func (s stack) arrange(tensors []*tensor.Tensor, order []int) (arranged []*tensor.Tensor, _ error) {
	var after []*tensor.Tensor
	byLayer := map[int][]*tensor.Tensor{}
	for _, t := range tensors {
		layer, _, inStack := s.cut(t.Name)
		switch {
		case inStack:
			byLayer[layer] = append(byLayer[layer], t)
		case len(byLayer) == 0:
			arranged = append(arranged, t)
		default:
			after = append(after, t)
		}
	}
	for place := range len(order) + s.length - s.count {
		layer := place - len(order) + s.count
		if place < len(order) {
			layer = order[place]
		}
		if len(arranged)+len(byLayer[layer]) > tensor.MaxTensors {
			return nil, fmt.Errorf("these layers have more tensors than the limit of %d", tensor.MaxTensors)
		}
		for _, t := range byLayer[layer] {
			moved, err := ops.Rename(t, func(name string) string { return s.nameAt(place, name) })
			if err != nil {
				return nil, err
			}
			arranged = append(arranged, moved)
		}
	}
	return append(arranged, after...), nil
}
