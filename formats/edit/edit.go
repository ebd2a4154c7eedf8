// Package edit changes a container's metadata and tensors without copying or reading a tensor.
// The result shares its blobs with the containers it was made from, which must stay open.
package edit

import (
	"cmp"

	"modelfs/formats"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/family"
)

// Edits are the steps between a model as it is read and as a command or a view gets it. They apply
// in the order of the fields, and those of one kind in their own order.
type Edits struct {
	// Config is the path of a checkpoint's config.json, or of its folder, if that lies elsewhere. A catalog opens it.
	Config string
	// Rename changes the names of tensors. The later steps know them by the new ones.
	Rename []Rename
	// Adapters are merged into the weights.
	Adapters []Adapter
	// Layers, if not empty, makes a model whose layer i is layer Layers[i] of the source.
	Layers []int
	// Take replaces tensors by those of other models.
	Take []Take
	// Drop removes the tensors that match these shell-style patterns.
	Drop []string
	// Stored shows grouped weights as their members. A pattern may then also match a member alone.
	Stored bool
	// KeepNames skips the next step, in which a transformers checkpoint becomes a model for llama.cpp if For,
	// Mix or Overrides call for one. Keys of config.json are edited before that, and Overrides
	// may then have GGUF's names or the checkpoint's.
	KeepNames bool
	// Approximate lets that step pass a setting that llama.cpp will not follow.
	Approximate bool
	// Type, if not nil, converts float, quantized and grouped tensors to F32, F16 or BF16.
	// With Stored, the members of grouped weights keep their types.
	Type *codec.Type
	// Unset removes keys.
	Unset []string
	// Set changes keys in place, or adds them at the end.
	Set []Setting
	// Mix names one of llama-quantize's mixes, such as Q4_K_M, and takes the place of Type.
	// It sees the edited keys. Those that it writes itself, such as general.file_type, are edited after it.
	Mix string
	// Overrides give some tensors another type than Type or Mix would. The last that matches counts.
	Overrides []Override
	// Imatrix serves Mix and Overrides.
	Imatrix Imatrix
	// Requantize lets those two turn one block type into another.
	Requantize bool

	// For names the format of the one file that the result will be written to, if there is one.
	For string
	// Report, if set, is told in a line what each edit matched or changed.
	Report func(line string) `json:"-"`

	// asGGUF converts a checkpoint as For would, for a view.
	asGGUF bool
	// origins is set in the edits that are left after a checkpoint's conversion.
	origins family.Origins
}

// Apply returns the edited container. A key or pattern that matches nothing is an error.
func (e Edits) Apply(c *tensor.Container) (*tensor.Container, error) {
	edited, err := e.editModel(c)
	if err != nil {
		return nil, e.explainEarlyNames(err, c)
	}
	c = edited
	if e.Stored {
		c, err = c.Stored()
	}
	if err == nil {
		e, c, err = e.convert(c)
	}
	if err != nil {
		return nil, err
	}
	output := formats.Named(cmp.Or(e.For, c.Format))
	plan, err := e.plan(c)
	if err == nil {
		c, err = e.cast(c, output, plan)
	}
	before, after := e.splitKeys()
	if err == nil {
		c, err = before.editKeys(c, output)
	}
	if err == nil && (e.Mix != "" || len(e.Overrides) > 0) {
		c, err = plan.Apply(c)
	}
	if err != nil {
		return nil, err
	}
	return after.editKeys(c, output)
}
