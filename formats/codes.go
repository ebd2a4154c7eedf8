package formats

import (
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// guardingCodes returns the writer of the named format, made to refuse a file in which a grouped
// weight's codes would pass for the weight: they have its name, and a reader of the file would not
// join them with their scales.
func guardingCodes(name string, write tensor.Writer) tensor.Writer {
	return func(c *tensor.Container) (blob.Blob, error) {
		if err := checkMembers(c, Named(name)); err != nil {
			return nil, err
		}
		if err := checkDecodedCodes(c); err != nil {
			return nil, err
		}
		return write(c)
	}
}

// checkMembers looks at the weights that are shown as their members.
func checkMembers(c *tensor.Container, output Format) error {
	var weights []*tensor.Tensor
	for _, t := range c.Tensors {
		if t.MemberOf != nil {
			weights = append(weights, t.MemberOf)
		}
	}
	if len(weights) == 0 {
		return nil
	}
	readBack, err := output.Group(c)
	if err != nil {
		return err
	}
	for _, weight := range weights {
		if _, named := c.Tensor(weight.Name); !named { // codes called qweight deceive nobody
			continue
		}
		origin := Of(c)
		if parts := weight.Components(); parts != nil {
			origin = Of(parts)
		}
		if origin.Runtime != output.Runtime {
			return fmt.Errorf("tensor %.100q holds codes that would pass for the weight, since %s cannot join them "+
				"with their scales; leave out --stored, or write the format that they came from",
				weight.Name, output.Name)
		}
		if again, ok := readBack.Tensor(weight.Name); ok && !again.IsGrouped() {
			return fmt.Errorf("tensor %.100q would pass for the weight, but the edits have parted it from its scales; "+
				"take or drop the whole weight, by that name", weight.Name)
		}
	}
	return nil
}

// checkDecodedCodes looks for FP8 codes that have come back as plain floats beside their scales, as
// they do in a copy of a --stored mount.
func checkDecodedCodes(c *tensor.Container) error {
	var asStored []*tensor.Tensor
	for i, t := range c.Tensors {
		was, ok := codec.ByName(t.Replaces)
		if !ok || was.Class != codec.Float || was.BlockBytes != 1 {
			continue
		}
		if asStored == nil {
			asStored = slices.Clone(c.Tensors)
		}
		asStored[i] = tensor.New(t.Name, was, t.Shape, blob.Zeros(was.Size(t.Elements())))
	}
	if asStored == nil {
		return nil
	}
	original, err := c.With(c.Metadata, asStored)
	if err == nil {
		original, err = Group(original)
	}
	if err != nil {
		return err
	}
	for _, t := range c.Tensors {
		if t.Replaces == "" || t.IsGrouped() {
			continue
		}
		if was, ok := original.Tensor(t.Name); ok && len(was.Members) > 1 {
			return fmt.Errorf("tensor %.100q stands for %s codes that %.100q scales, so as %s it would pass for "+
				"the weight; copy its .raw, or copy a mount without --stored",
				t.Name, t.Replaces, was.Members[1].Name, t.DType)
		}
	}
	return nil
}
