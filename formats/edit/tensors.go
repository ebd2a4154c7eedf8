package edit

import (
	"fmt"
	"slices"

	"modelfs/formats/tensor"
	"modelfs/internal/glob"
)

// A Take puts the tensors of From that match a shell-style pattern in the places of their
// namesakes, whose shapes they must have. They keep their stored type and bytes.
type Take struct {
	Pattern string
	From    *tensor.Container
	// Name is what errors call From.
	Name string
}

// changes leads from a tensor, or a member of a grouped weight, to its replacement or to nil.
type changes map[*tensor.Tensor]*tensor.Tensor

func (e Edits) editTensors(c *tensor.Container) (*tensor.Container, error) {
	changed := changes{}
	for _, take := range e.Take {
		if err := e.take(changed, c, take); err != nil {
			return nil, fmt.Errorf("cannot take from %s: %w", take.Name, err)
		}
	}
	if len(e.Drop) > 0 {
		dropped, err := e.matching(c, e.Drop...)
		if err != nil {
			return nil, fmt.Errorf("cannot drop: %w", err)
		}
		for _, t := range dropped {
			changed[t] = nil
		}
	}
	if len(changed) == 0 {
		return c, nil
	}
	return c.With(c.Metadata, changed.apply(c.Tensors))
}

// matching returns the tensors that match and, of the grouped weights that do not, the members that do.
func (e Edits) matching(c *tensor.Container, patterns ...string) (found []*tensor.Tensor, _ error) {
	set, err := glob.Compile(patterns...)
	if err != nil {
		return nil, err
	}
	candidates := e.addressable(c)
	names := make([]string, len(candidates))
	for i, t := range candidates {
		names[i] = t.Name
	}
	matched, err := set.Select(names)
	if err != nil {
		return nil, err
	}
	covered := map[*tensor.Tensor]bool{}
	for i, t := range candidates {
		if matched[i] && !covered[t] {
			found = append(found, t)
			for _, member := range t.Members {
				covered[member] = true
			}
		}
	}
	return found, nil
}

// addressable returns what a pattern can match: the tensors, then with Stored the members.
func (e Edits) addressable(c *tensor.Container) []*tensor.Tensor {
	all := slices.Clone(c.Tensors)
	if e.Stored {
		for _, t := range c.Tensors {
			all = append(all, t.Members...)
		}
	}
	return all
}

func (e Edits) take(changed changes, c *tensor.Container, take Take) error {
	taken, err := e.matching(take.From, take.Pattern)
	if err != nil {
		return err
	}
	places := map[string]*tensor.Tensor{}
	for _, t := range slices.Backward(e.addressable(c)) { // a weight hides its member of the same name
		places[t.Name] = t
	}
	for _, t := range taken {
		place, ok := places[t.Name]
		if !ok {
			return fmt.Errorf("there is no tensor %q here for it to replace; narrow the pattern", t.Name)
		}
		if !slices.Equal(t.Shape, place.Shape) {
			return fmt.Errorf("tensor %q has shape %v there, but %v here", t.Name, t.Shape, place.Shape)
		}
		changed[place] = t
	}
	return nil
}

// apply makes the changes. A weight whose members change no longer has their values, so it is good
// only for [tensor.Container.Stored].
func (changed changes) apply(tensors []*tensor.Tensor) (result []*tensor.Tensor) {
	for _, t := range tensors {
		now, replaced := changed[t]
		if !replaced {
			now = t
		}
		for _, member := range t.Members {
			if replacement, ok := changed[member]; ok && now != nil {
				now = withMember(now, member.Name, replacement)
			}
		}
		if now != nil {
			result = append(result, now)
		}
	}
	return result
}

// withMember returns a weight with another member of that name, or none. It is nil if no member is left.
func withMember(weight *tensor.Tensor, name string, member *tensor.Tensor) *tensor.Tensor {
	changed := *weight
	if changed.Members = slices.Clone(weight.Members); len(changed.Members) == 0 {
		changed.Members = []*tensor.Tensor{weight}
	}
	changed.Members = slices.DeleteFunc(changed.Members, func(m *tensor.Tensor) bool { return m.Name == name })
	if member != nil {
		changed.Members = append(changed.Members, member)
	}
	if len(changed.Members) == 0 {
		return nil
	}
	return &changed
}
