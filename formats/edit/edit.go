// Package edit changes a container's metadata and tensors without copying or reading a tensor.
// The result shares its blobs with the containers it was made from, which must stay open.
package edit

import (
	"cmp"
	"fmt"
	"slices"

	"modelfs/formats/codec"
	"modelfs/formats/gguf"
	"modelfs/formats/tensor"
)

// Edits are changes to a container. They apply in the order of the fields, and those of one kind
// in their own order.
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

// Apply returns the edited container. A key or pattern that matches nothing is an error.
func (e Edits) Apply(c *tensor.Container) (*tensor.Container, error) {
	format := cmp.Or(e.For, c.Format)
	c, err := e.editTensors(c)
	if err == nil && e.Type != nil {
		c, err = e.cast(c, format)
	}
	if err == nil && e.Stored {
		c, err = c.Stored()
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
		if err := setting.apply(&metadata, format); err != nil {
			return nil, fmt.Errorf("cannot set %.100q: %w", setting.Key, err)
		}
	}
	return c.With(metadata, c.Tensors)
}

// cast leaves alone the groups that are to be shown as stored: codes in a float type would pass
// for the weight, and scales in a narrower one would change it.
func (e Edits) cast(c *tensor.Container, format string) (*tensor.Container, error) {
	stays := func(t *tensor.Tensor) bool { return e.Stored && len(t.Members) > 0 }
	others, err := c.With(c.Metadata, slices.DeleteFunc(slices.Clone(c.Tensors), stays))
	if err != nil {
		return nil, err
	}
	if format == gguf.Name {
		others, err = gguf.Cast(others, e.Type)
	} else {
		others, err = others.Cast(e.Type)
	}
	if err != nil {
		return nil, err
	}
	tensors := slices.Clone(c.Tensors)
	for i, t := range tensors {
		if !stays(t) {
			tensors[i], _ = others.Tensor(t.Name)
		}
	}
	return c.With(gguf.WithFileType(c.Metadata, e.Type), tensors)
}
