// Package stats reads whole tensors and sums up their values.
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
	return pieces.RunEach(progress, tensors, newJob)
}

func newJob(t *tensor.Tensor) (*Result, pieces.Job[reduce.Summary]) {
	r := &Result{Tensor: t}
	job := pieces.Job[reduce.Summary]{Step: pieces.ValueStep, Bytes: r.Raw.Size(), Merge: r.Append, Finish: r.Finish}
	data, err := r.Data()
	if err != nil {
		r.Undecodable = err
		return r, job
	}
	job.Length = r.Elements()
	job.Measure = func(in *blob.Loans, first int64, n int) (reduce.Summary, error) {
		values, err := pieces.Values(in, data, first, n)
		if err != nil {
			return reduce.Summary{}, err
		}
		return reduce.Summarise(values, true), nil
	}
	return r, job
}

// Finish ends the reading of the tensor. A failure voids what was summed up before it.
func (r *Result) Finish(err error) {
	if err != nil {
		r.Summary, r.Err = reduce.Summary{}, err
	}
}

// HasNonFinite reports whether the tensor holds a NaN or an infinity.
func (r *Result) HasNonFinite() bool { return r.NaN.Count > 0 || r.Inf.Count > 0 }
