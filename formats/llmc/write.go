package llmc

import (
	"errors"

	"modelfs/formats/blob"
	"modelfs/formats/tensor"
)

func WriteTokens(*tensor.Container) (blob.Blob, error) { return nil, errors.ErrUnsupported }
