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

// RunEach runs the job that start makes of each tensor, and returns the results that the jobs fill in.
func RunEach[R, P any](progress Progress, tensors []*tensor.Tensor, start func(*tensor.Tensor) (R, Job[P])) []R {
	results := make([]R, 0, len(tensors))
	Run(progress, func(yield func(Job[P]) bool) {
		for _, t := range tensors {
			result, job := start(t)
			results = append(results, result)
			if !yield(job) {
				return
			}
		}
	})
	return results
}
