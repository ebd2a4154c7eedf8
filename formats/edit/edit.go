// Package edit changes a container's metadata and tensors without copying or reading a tensor.
// The result shares its blobs with the containers it was made from, which must stay open.
package edit

import (
	"cmp"
	"fmt"
	"slices"

	"modelfs/formats"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// Edits are the steps between a model as it is read and as a command or a view gets it. They apply
// in the order of the fields, and those of one kind in their own order.
type Edits struct {
	// Take replaces tensors by those of other models.
	Take []Take
	// Drop removes the tensors that match these shell-style patterns.
	Drop []string
	// Stored shows grouped weights as their members. A pattern may then also match a member alone.
	Stored bool
	// Type, if not nil, converts float, quantized and grouped tensors to F32, F16 or BF16.
	// With Stored, the members of grouped weights keep their types.
	Type *codec.Type
	// Unset removes keys.
	Unset []string
	// Set changes keys in place, or adds them at the end.
	Set []Setting

	// For names the format that the result will be written in, if that is not the container's own.
	For string
}

// Run is [Edits.Apply] for takes that only name their model: open is asked once for each.
func (e Edits) Run(c *tensor.Container, open func(name string) (*tensor.Container, error)) (*tensor.Container, error) {
	e.Take = slices.Clone(e.Take)
	opened := map[string]*tensor.Container{}
	for i, take := range e.Take {
		if opened[take.Name] == nil {
			from, err := open(take.Name)
			if err != nil {
				return nil, fmt.Errorf("cannot take from %w", err)
			}
			opened[take.Name] = from
		}
		e.Take[i].From = opened[take.Name]
	}
	return e.Apply(c)
}

// Apply returns the edited container. A key or pattern that matches nothing is an error.
func (e Edits) Apply(c *tensor.Container) (*tensor.Container, error) {
	output := formats.Named(cmp.Or(e.For, c.Format))
	c, err := e.editTensors(c)
	if err == nil && e.Stored {
		c, err = c.Stored()
	}
	if err == nil && e.Type != nil {
		c, err = output.Cast(c, e.Type)
	}
	if err != nil || len(e.Unset)+len(e.Set) == 0 {
		return c, err
	}
	metadata := c.Metadata.Clone()
	for _, key := range e.Unset {
		if _, ok := c.Metadata.Lookup(key); !ok {
			return nil, fmt.Errorf("there is no key %q to unset; modelfs info lists the keys", key)
		}
		metadata.Delete(key)
	}
	for _, setting := range e.Set {
		if err := setting.apply(&metadata, output); err != nil {
			return nil, fmt.Errorf("cannot set %.100q: %w", setting.Key, err)
		}
	}
	return c.With(metadata, c.Tensors)
}
