package nct

import (
	"cmp"
	"fmt"

	"modelfs/formats/blob"
	"modelfs/formats/tensor"
)

// A codebook is one that is to be written.
type codebook struct {
	values         blob.Blob
	centroids, dim int64
	// part is the same for all tensors of one file and layer type, which spares the comparison.
	part *tensor.Tensor
	// owner says where the codebook comes from.
	owner string
}

// A codebookSet holds the one codebook of each layer type.
type codebookSet [len(layerNames)]*codebook

func (s *codebookSet) add(layer int, book *codebook) (err error) {
	known := s[layer]
	if known == nil {
		s[layer] = book
		return nil
	}
	same := known.part == book.part
	if !same && known.centroids == book.centroids && known.dim == book.dim {
		same, err = blob.Equal(known.values, book.values)
		if err != nil {
			return err
		}
	}
	if !same {
		return fmt.Errorf("its codebook differs from that of %s, and an NCT file has only one for %s",
			known.owner, layerNames[layer])
	}
	return nil
}

// describe checks the metadata of a layer type's codebook against its values. A codebook that no
// tensor uses has its values in the metadata too.
func (s *codebookSet) describe(layer int, from fieldSource) error {
	prefix := codebookPrefix(layer)
	if array, ok := from.take(prefix + centroidsKey); ok {
		values, err := floatsOf(array)
		dim, _ := from.metadata.Get(prefix + dimField).Int()
		if err == nil && (dim <= 0 || values.Size()/4%dim != 0) {
			err = fmt.Errorf("its length is not a multiple of %s", prefix+dimField)
		}
		if err == nil {
			centroids := values.Size() / 4 / dim
			err = s.add(layer, &codebook{values: values, centroids: centroids, dim: dim, owner: "the metadata"})
		}
		if err != nil {
			return fmt.Errorf("metadata key %q: %w", prefix+centroidsKey, err)
		}
	}
	book := s[layer]
	if book == nil {
		return nil
	}
	check := func(field string, actual int64) error {
		value, stated := from.metadata.Lookup(prefix + field)
		if n, _ := value.Int(); stated && n != actual {
			return fmt.Errorf("metadata key %q disagrees with the codebook of %s, where it is %d; set or unset it",
				prefix+field, book.owner, actual)
		}
		return nil
	}
	return cmp.Or(check(countField, book.centroids), check(dimField, book.dim))
}
