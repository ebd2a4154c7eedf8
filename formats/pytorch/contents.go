package pytorch

import (
	"fmt"

	"modelfs/formats/blob"
	"modelfs/formats/internal/naming"
	"modelfs/formats/internal/pickle"
	"modelfs/formats/meta"
	"modelfs/formats/numpy"
	"modelfs/formats/tensor"
)

// loneKey is the metadata key of a pickle that is nothing but one plain value.
const loneKey = "value"

// contents is a container under construction.
type contents struct {
	tensor.Container
	names, keys naming.Space
	fileBytes   int64
	// repeated counts the values that expanded tensors have beyond their storage.
	repeated int64
	// arrays holds the NumPy arrays that were met, since making one may take some decoding.
	arrays map[any]*tensor.Tensor
}

func newContents(file blob.Blob) *contents {
	return &contents{
		Container: tensor.Container{Format: Name}, fileBytes: file.Size(),
		names: naming.Space{}, keys: naming.Space{}, arrays: map[any]*tensor.Tensor{},
	}
}

// add turns a pickle into tensors and metadata. under is the path of its top, as in a [leaf].
func (c *contents) add(p *pickle.Pickle, under []byte, locate locator) error {
	leaves, err := listLeaves(p, under, c.fileBytes)
	if err != nil {
		return err
	}
	for _, l := range leaves {
		if isTensor(l.value) {
			name := c.names.Claim(l.name(numpy.LoneName))
			t, err := c.tensorOf(l.value, locate)
			if err != nil {
				return fmt.Errorf("tensor %.100q: %w", name, err)
			}
			t.Name = name
			c.Tensors = append(c.Tensors, t)
			continue
		}
		key := c.keys.Claim(l.name(loneKey))
		value, err := metadataOf(l.value)
		if err != nil {
			return fmt.Errorf("the value %.100q: %w", key, err)
		}
		c.Metadata.Set(key, value)
	}
	return nil
}

func (l leaf) name(atTop string) string {
	if l.path == "" {
		return atTop
	}
	return l.path[1:]
}

func metadataOf(value any) (meta.Value, error) {
	list, ok := value.(*pickle.List)
	if !ok {
		return scalarOf(value)
	}
	elements := make([]meta.Value, len(list.Items))
	for i, item := range list.Items {
		var err error
		if elements[i], err = scalarOf(item); err != nil {
			return meta.Value{}, err
		}
	}
	return meta.ArrayOf(elements), nil
}
