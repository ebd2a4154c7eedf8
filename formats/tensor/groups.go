package tensor

import (
	"cmp"
	"slices"
)

// IsGrouped reports whether t is a weight that stands for several stored tensors, its Members.
func (t *Tensor) IsGrouped() bool { return len(t.Members) > 0 }

// Stored returns the tensors that a file holds for t: the members of a grouped weight, else t itself.
func (t *Tensor) Stored() []*Tensor {
	if !t.IsGrouped() {
		return []*Tensor{t}
	}
	members := make([]*Tensor, len(t.Members))
	for i, member := range t.Members {
		members[i] = member.AsMemberOf(t)
	}
	return members
}

// AsMemberOf returns a copy of t that is known to be a part of that weight.
func (t *Tensor) AsMemberOf(weight *Tensor) *Tensor {
	member := *t
	member.MemberOf = weight
	return &member
}

// Grouped returns c with each weight in place of its [Tensor.Members], where the first of them was.
func (c *Container) Grouped(weights []*Tensor) (*Container, error) {
	if len(weights) == 0 {
		return c, nil
	}
	weightOf := make(map[*Tensor]*Tensor, 2*len(weights))
	for _, weight := range weights {
		for _, member := range weight.Members {
			weightOf[member] = weight
		}
	}
	grouped := *c
	grouped.fileOrder = c.Tensors
	grouped.Tensors = nil
	placed := make(map[*Tensor]bool, len(weights))
	for _, t := range c.Tensors {
		t = cmp.Or(weightOf[t], t)
		if !placed[t] {
			placed[t] = true
			grouped.Tensors = append(grouped.Tensors, t)
		}
	}
	return NewContainer(grouped)
}

// Stored returns c with each grouped weight replaced by its members, in the order of the file.
func (c *Container) Stored() (*Container, error) { return c.Ungroup((*Tensor).IsGrouped) }

// Ungroup is [Container.Stored] for the chosen weights alone.
func (c *Container) Ungroup(chosen func(*Tensor) bool) (*Container, error) {
	if !slices.ContainsFunc(c.Tensors, func(t *Tensor) bool { return chosen(t) || t.MemberOf != nil }) {
		return c, nil
	}
	position := make(map[string]int, len(c.fileOrder))
	for i, t := range c.fileOrder {
		position[t.Name] = i
	}
	var stored []*Tensor
	for _, t := range c.Tensors {
		if chosen(t) {
			stored = append(stored, t.Stored()...)
		} else {
			stored = append(stored, t)
		}
	}
	previous := 0
	for _, t := range stored {
		if _, known := position[t.Name]; !known { // an edit brought it in, so it stays behind its neighbour
			position[t.Name] = previous
		}
		previous = position[t.Name]
	}
	slices.SortStableFunc(stored, func(a, b *Tensor) int { return position[a.Name] - position[b.Name] })
	return c.With(c.Metadata, stored)
}
