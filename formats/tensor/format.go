package tensor

import (
	"errors"

	"modelfs/formats/blob"
)

// ErrNotModel tells a file that is no model from a damaged one. Folders leave such files out.
var ErrNotModel = errors.New("not a model")

// HeadBytes is how much of a file's start a format is shown in order to recognise it.
const HeadBytes = 4096

// A Writer presents a container as one file, without reading its tensors: it returns a header
// joined to the tensors' own blobs. It fails, saying why, rather than drop or alter a tensor.
type Writer func(c *Container) (blob.Blob, error)
