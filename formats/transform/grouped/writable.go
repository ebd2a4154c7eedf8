package grouped

import (
	"fmt"
	"slices"

	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// A Grouper joins the stored tensors of one format, as [Group] does.
type Grouper func(*tensor.Container) (*tensor.Container, error)

// Writable returns what a writer of the named format must store for c, which is c [Unmarked]. It
// refuses a file in which a weight's codes would pass for the weight: they have its name, and a
// reader, which calls group, would not join them with their scales.
func Writable(c *tensor.Container, format string, group Grouper) (*tensor.Container, error) {
	if err := checkMembers(c, format, group); err != nil {
		return nil, err
	}
	if err := CheckDecodedCodes(c, c.Tensors); err != nil {
		return nil, err
	}
	return Unmarked(c)
}

// checkMembers looks at the weights that are shown as their members.
func checkMembers(c *tensor.Container, format string, group Grouper) error {
	var weights []*tensor.Tensor
	for _, t := range c.Tensors {
		if t.MemberOf != nil {
			weights = append(weights, t.MemberOf)
		}
	}
	if len(weights) == 0 {
		return nil
	}
	readBack, err := group(c)
	if err != nil {
		return err
	}
	for _, weight := range weights {
		_, isNamed := c.Tensor(weight.Name)
		origin := c
		if parts := weight.Components(); parts != nil {
			origin = parts
		}
		switch again, ok := readBack.Tensor(weight.Name); {
		case ok && isMisread(weight, again):
			return fmt.Errorf("tensor %.100q would be decoded to other values, since the model's settings are not "+
				"those that it was quantized with; leave out --stored", weight.Name)
		case !isNamed: // codes called qweight do not pass for the weight
		case origin.Format != format && (!ok || !again.IsGrouped() || !isAlike(weight, again)):
			return fmt.Errorf("tensor %.100q holds codes that would pass for the weight, since %s cannot join them "+
				"with their scales; leave out --stored, or write the format that they came from", weight.Name, format)
		case !ok:
		case isParted(weight, again):
			return fmt.Errorf("tensor %.100q would pass for the weight, but the edits have parted it from its scales; "+
				"take or drop the whole weight, by that name", weight.Name)
		default:
			if err := checkAdjusters(weight, again); err != nil {
				return err
			}
		}
	}
	return nil
}

// isParted reports whether again lacks a member of the weight, be it one that its scheme can do without.
func isParted(weight, again *tensor.Tensor) bool {
	return !again.IsGrouped() || len(again.Members) < len(weight.Members) || isDecodable(weight) && !isDecodable(again)
}

// isMisread reports whether again decodes the members of a weight by other rules. That comes of
// taking or renumbering a weight whose settings are not among its members.
func isMisread(weight, again *tensor.Tensor) bool {
	return isDecodable(weight) && isDecodable(again) && slices.EqualFunc(weight.Members, again.Members, isAlike) &&
		!isAlike(weight, again)
}

// isAlike reports whether two tensors read their bytes by the same rules.
func isAlike(a, b *tensor.Tensor) bool {
	return a.DType == b.DType && a.Layout == b.Layout && slices.Equal(a.Shape, b.Shape)
}

func isDecodable(t *tensor.Tensor) bool {
	_, err := t.Data()
	return err == nil
}

// CheckDecodedCodes looks among some tensors of c for FP8 codes that have come back as plain floats beside
// their scales, as they do in a copy of a --stored mount. The names decide, since such a copy has no settings.
func CheckDecodedCodes(c *tensor.Container, tensors []*tensor.Tensor) error {
	for _, t := range tensors {
		was, ok := codec.ByName(t.Replaces)
		if !ok || was.Class != codec.Float || was.BlockBytes != 1 || t.IsGrouped() {
			continue
		}
		if scale := (&model{Container: c}).layerOf(t).scale(); scale != nil {
			return fmt.Errorf("tensor %.100q stands for %s codes that %.100q scales, so as %s it would pass for "+
				"the weight; copy its .raw, or copy a mount without --stored", t.Name, t.Replaces, scale.Name, t.DType)
		}
	}
	return nil
}
