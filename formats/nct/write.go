package nct

import (
	"errors"

	"modelfs/formats/blob"
	"modelfs/formats/tensor"
)

func Write(*tensor.Container) (blob.Blob, error) { return nil, errors.ErrUnsupported }
