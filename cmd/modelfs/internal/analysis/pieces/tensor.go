package pieces

import (
	"modelfs/cmd/modelfs/internal/analysis/reduce"
	"modelfs/formats/blob"
	"modelfs/formats/tensor"
)

// Values borrows one piece of a tensor's values. first is a multiple of the block length.
func Values(in *blob.Loans, data tensor.Data, first int64, n int) (reduce.Values, error) {
	stored, err := in.Get(data.Blob, data.Type.Size(first), int(data.Type.Size(int64(n))))
	return reduce.Values{Type: data.Type, Stored: stored, Len: n}, err
}

// Stored returns all the stored bytes that a tensor's values depend on: Raw, then each Extra.
func Stored(t *tensor.Tensor) blob.Blob {
	if len(t.Extra) == 0 {
		return t.Raw
	}
	return blob.Concat(append([]blob.Blob{t.Raw}, t.Extra...)...)
}

// TotalBytes returns the progress that jobs over these tensors add up to.
func TotalBytes(tensors []*tensor.Tensor) (total int64) {
	for _, t := range tensors {
		total += t.Raw.Size()
	}
	return total
}
