package family

import (
	"fmt"

	"modelfs/formats/blob"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
)

// tiedTo returns the embeddings of a family that has no head in llama.cpp, for a checkpoint that stores one.
// transformers would use a head that was trained apart, although it is said to be tied. The first rows
// nearly always show that, and the others are compared as they are read.
func tiedTo(embeddings, head *tensor.Tensor) (*tensor.Tensor, error) {
	const firstBytes = 64 << 10
	both, err := ops.Common(embeddings, head, fmt.Errorf("%q differs from the embeddings, but llama.cpp has "+
		"no head of its own for this family; --drop it to use the embeddings", head.Name))
	if err != nil {
		return nil, err
	}
	data, _ := both.Data()
	_, err = blob.ReadUpTo(data.Blob, 0, firstBytes)
	return both, err
}
