package tensor

import (
	"errors"

	"modelfs/formats/blob"
)

// ErrNotModel tells a file that is no model from a damaged one. Folders leave such files out.
var ErrNotModel = errors.New("not a model")

// HeadBytes is how much of a file's start a format is shown in order to recognise it.
const HeadBytes = 4096

// A Writer presents a container as one file: a header joined to the tensors' own blobs. It fails,
// saying why, rather than drop a tensor or change its meaning. It reads no tensor, except that the
// writer of token shards checks that each token fits.
type Writer func(c *Container) (blob.Blob, error)
