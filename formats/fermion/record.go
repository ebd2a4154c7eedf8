package fermion

import (
	"modelfs/formats/blob"
	"modelfs/formats/tensor"
)

// FromRaw is not written yet.
func FromRaw(name, dtype string, shape []int64, raw blob.Blob) (t *tensor.Tensor, ok bool, err error) {
	return nil, false, nil
}
