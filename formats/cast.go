package formats

import (
	"slices"

	"modelfs/formats/codec"
	"modelfs/formats/internal/llamacpp"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/grouped"
)

// Cast returns c with its float, quantized and grouped tensors plainly in F32, F16 or BF16, for a
// file of this format. The members of a weight that is shown as stored keep their types: codes in a
// float type would pass for the weight, and scales in a narrower one would change it.
func (f Format) Cast(c *tensor.Container, to *codec.Type) (*tensor.Container, error) {
	if err := grouped.CheckDecodedCodes(c, c.Tensors); err != nil { // a writer could not tell them afterwards
		return nil, err
	}
	tensors := slices.Clone(c.Tensors)
	for i, t := range tensors {
		if t.MemberOf != nil {
			continue
		}
		data, err := t.Data()
		if err != nil {
			return nil, err
		}
		if !data.IsFloat() {
			continue
		}
		typ := to
		if f.CastType != nil {
			typ = f.CastType(c.Metadata, t, to)
		}
		tensors[i], err = t.Cast(typ)
		if err != nil {
			return nil, err
		}
	}
	return c.With(llamacpp.WithFileType(c.Metadata, to), tensors)
}
