package formats

import (
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/grouped"
)

// guardingCodes returns the writer of the named format, made to refuse a file in which a grouped
// weight's codes would pass for the weight: they have its name, and a reader of the file would not
// join them with their scales. It also takes ComfyUI's marks off the layers that are written as floats.
func guardingCodes(name string, write tensor.Writer) tensor.Writer {
	return func(c *tensor.Container) (blob.Blob, error) {
		if err := checkMembers(c, Named(name)); err != nil {
			return nil, err
		}
		if err := checkDecodedCodes(c); err != nil {
			return nil, err
		}
		c, err := grouped.Unmarked(c)
		if err != nil {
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
		switch again, ok := readBack.Tensor(weight.Name); {
		case !ok:
		case !again.IsGrouped():
			return fmt.Errorf("tensor %.100q would pass for the weight, but the edits have parted it from its scales; "+
				"take or drop the whole weight, by that name", weight.Name)
		case isMisread(weight, again):
			return fmt.Errorf("tensor %.100q would be decoded to other values, since the model's settings are not "+
				"those that it was quantized with; leave out --stored", weight.Name)
		}
	}
	return nil
}

// isMisread reports whether again decodes the members of a weight by other rules. That comes of
// taking or renumbering a weight whose settings are not among its members.
func isMisread(weight, again *tensor.Tensor) bool {
	alike := func(a, b *tensor.Tensor) bool {
		return a.DType == b.DType && a.Layout == b.Layout && slices.Equal(a.Shape, b.Shape)
	}
	return isDecodable(weight) && isDecodable(again) && slices.EqualFunc(weight.Members, again.Members, alike) &&
		!alike(weight, again)
}

func isDecodable(t *tensor.Tensor) bool {
	_, err := t.Data()
	return err == nil
}

// checkDecodedCodes looks for FP8 codes that have come back as plain floats beside their scales, as
// they do in a copy of a --stored mount. The names decide, since such a copy has no settings.
func checkDecodedCodes(c *tensor.Container) error {
	for _, t := range c.Tensors {
		was, ok := codec.ByName(t.Replaces)
		if !ok || was.Class != codec.Float || was.BlockBytes != 1 || t.IsGrouped() {
			continue
		}
		if scale := grouped.ScaleOf(c, t); scale != nil {
			return fmt.Errorf("tensor %.100q stands for %s codes that %.100q scales, so as %s it would pass for "+
				"the weight; copy its .raw, or copy a mount without --stored", t.Name, t.Replaces, scale.Name, t.DType)
		}
	}
	return nil
}
