// Package edit changes a container's metadata and tensors without copying or reading a tensor.
// The result shares its blobs with the containers it was made from, which must stay open.
package edit

import (
	"cmp"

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

	// For names the format of the one file that the result will be written to, if there is one.
	For string
	// Report, if set, is told in a line what each edit matched or changed.
	Report func(line string) `json:"-"`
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
	return e.editKeys(c, output)
}
