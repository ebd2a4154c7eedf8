package nct

import (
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

func (e *encoder) addCodebook(layer int, book *codebook) (err error) {
	known := e.books[layer]
	if known == nil {
		e.books[layer] = book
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

// addUnusedCodebook adds a layer type's codebook if no tensor used it, so that its values are in the metadata.
func (e *encoder) addUnusedCodebook(layer int, from fieldSource) {
	prefix := codebookPrefix(layer)
	array, ok := from.take(prefix + centroidsKey)
	if !ok {
		return
	}
	values, err := floatsOf(array)
	dim, _ := from.metadata.Get(prefix + dimField).Int()
	if err == nil && (dim <= 0 || values.Size()/4%dim != 0) {
		err = fmt.Errorf("its length is not a multiple of %s", prefix+dimField)
	}
	if err == nil {
		centroids := values.Size() / 4 / dim
		err = e.addCodebook(layer, &codebook{values: values, centroids: centroids, dim: dim, owner: "the metadata"})
	}
	if err != nil {
		e.failf("metadata key %q: %w", prefix+centroidsKey, err)
	}
}

// checkStated requires that a key, if it is there, agrees with a codebook's actual size.
func (e *encoder) checkStated(from fieldSource, key string, book *codebook, actual int64) {
	value, stated := from.metadata.Lookup(key)
	if n, _ := value.Int(); stated && n != actual {
		e.failf("metadata key %q disagrees with the codebook of %s, where it is %d; set or unset it",
			key, book.owner, actual)
	}
}
