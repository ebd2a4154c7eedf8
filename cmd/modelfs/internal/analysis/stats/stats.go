// Package stats reads whole tensors and sums up their values, for the stats and verify commands.
package stats

import (
	"modelfs/cmd/modelfs/internal/analysis/pieces"
	"modelfs/cmd/modelfs/internal/analysis/reduce"
	"modelfs/formats/blob"
	"modelfs/formats/tensor"
)

// A Result is what reading one tensor showed.
type Result struct {
	*tensor.Tensor
	// Summary is empty if either error is set.
	reduce.Summary
	// Undecodable says why the values are unknown, and Err why the tensor could not be read.
	Undecodable, Err error
}

// Describe returns the summary of each tensor that can be decoded, with its histogram.
func Describe(progress pieces.Progress, tensors []*tensor.Tensor) []*Result {
	return scan(progress, tensors, false)
}

// Verify leaves out the histograms, but also tests checksums and reads the bytes of what cannot be decoded.
func Verify(progress pieces.Progress, tensors []*tensor.Tensor) []*Result {
	return scan(progress, tensors, true)
}

type job = pieces.Job[reduce.Summary]

func scan(progress pieces.Progress, tensors []*tensor.Tensor, verifying bool) []*Result {
	results := make([]*Result, len(tensors))
	pieces.Run(progress, func(yield func(job) bool) {
		for i, t := range tensors {
			r := &Result{Tensor: t}
			results[i] = r
			var j job
			data, err := t.Data()
			r.Undecodable = err
			if err == nil {
				j = summarising(data, t.Elements(), !verifying)
			} else if verifying {
				j = reading(pieces.Stored(t))
			}
			if verifying {
				j = checking(t, j)
			}
			j.Bytes, j.Merge, j.Finish = t.Raw.Size(), r.Append, r.finish
			if !yield(j) {
				return
			}
		}
	})
	return results
}

func (r *Result) finish(err error) {
	r.Err = err
	if err != nil {
		r.Summary = reduce.Summary{}
	}
}

func summarising(data tensor.Data, elements int64, binned bool) job {
	return job{
		Length: elements, Step: pieces.ValueStep,
		Measure: func(in *blob.Loans, first int64, n int) (reduce.Summary, error) {
			values, err := pieces.Values(in, data, first, n)
			if err != nil {
				return reduce.Summary{}, err
			}
			return reduce.Summarise(values, binned), nil
		},
	}
}

// checking makes a job's first piece test the checksums of the tensor's stored bytes.
func checking(t *tensor.Tensor, j job) job {
	measure := j.Measure
	j.Measure = func(in *blob.Loans, first int64, n int) (reduce.Summary, error) {
		if first == 0 {
			for _, stored := range append([]blob.Blob{t.Raw}, t.Extra...) {
				if err := blob.Check(stored); err != nil {
					return reduce.Summary{}, err
				}
			}
		}
		return measure(in, first, n)
	}
	return j
}

// reading copies the bytes: borrowing those of a mapped file would not touch the disk.
func reading(stored blob.Blob) job {
	return job{
		Length: stored.Size(), Step: pieces.ByteStep,
		Measure: func(in *blob.Loans, first int64, n int) (reduce.Summary, error) {
			return reduce.Summary{}, blob.Fill(stored, in.Scratch(n), first)
		},
	}
}

// Damaged reports whether the tensor is unreadable, or holds a NaN or an infinity.
func (r *Result) Damaged() bool { return r.Err != nil || r.NaN.Count > 0 || r.Inf.Count > 0 }
