package nct

import (
	"errors"

	"modelfs/formats/tensor"
)

// FromParts is not written yet.
func FromParts(name string, shape []int64, parts *tensor.Container) (*tensor.Tensor, error) {
	return nil, errors.ErrUnsupported
}
