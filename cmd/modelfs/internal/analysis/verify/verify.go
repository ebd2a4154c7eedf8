// Package verify reads whole tensors and finds their damage: bytes that cannot be read or fail a
// CRC, NaN and Inf, and zeros that stand where data was never written.
package verify

import (
	"slices"

	"modelfs/cmd/modelfs/internal/analysis/pieces"
	"modelfs/cmd/modelfs/internal/analysis/reduce"
	"modelfs/cmd/modelfs/internal/analysis/stats"
	"modelfs/formats/blob"
	"modelfs/formats/tensor"
)

// A Result is what checking one tensor showed. Its summary has only what [reduce.Screen] finds.
type Result struct {
	stats.Result
	// Unwritten, unless empty, describes the zeros that show that the file is unfinished.
	Unwritten string

	// data is what was read: the values, else the codes, else bytes without a type.
	data     tensor.Data
	zeroRuns []span
}

// Damaged reports whether anything is wrong with the tensor.
func (r *Result) Damaged() bool { return r.Err != nil || r.Unwritten != "" || r.HasNonFinite() }

// A finding is what one piece of a tensor showed.
type finding struct {
	summary  reduce.Summary
	zeroRuns []span
}

// Tensors checks some tensors of a model, which are in the file's order.
func Tensors(progress pieces.Progress, model *tensor.Container, tensors []*tensor.Tensor) []*Result {
	results := pieces.RunEach(progress, tensors, newJob)
	markUnwritten(results, len(model.Tensors) == 1)
	return results
}

func newJob(t *tensor.Tensor) (*Result, pieces.Job[finding]) {
	r := &Result{Result: stats.Result{Tensor: t}}
	job := pieces.Job[finding]{Length: r.Elements(), Step: pieces.ValueStep, Bytes: r.Raw.Size()}
	measure := r.measureValues
	r.data, r.Undecodable = r.Data()
	if stored := r.Stored(); r.Undecodable != nil && len(stored) == 1 && slices.Equal(stored[0].Shape, r.Shape) {
		r.data, _ = stored[0].Data() // a code that is NaN stays so under any scale
	}
	if r.data.Type == nil {
		r.data.Blob = pieces.Stored(r.Tensor)
		job.Length, job.Step, measure = r.data.Size(), pieces.ByteStep, r.measureBytes
	}
	job.Measure = func(in *blob.Loans, first int64, n int) (finding, error) {
		piece, err := measure(in, first, n)
		if err == nil && first+int64(n) == job.Length {
			err = r.checkCRCs()
		}
		return piece, err
	}
	job.Merge = func(piece finding) {
		r.Append(piece.summary)
		r.zeroRuns = joinRuns(r.zeroRuns, piece.zeroRuns)
	}
	job.Finish = r.Finish
	return r, job
}

// checkCRCs finishes the checks that reading began, so that every tensor in a damaged zip member is
// reported, and not only the one that was read last.
func (r *Result) checkCRCs() error {
	for _, stored := range append([]blob.Blob{r.Raw}, r.Extra...) {
		if err := blob.Check(stored); err != nil {
			return err
		}
	}
	return nil
}

func (r *Result) measureValues(in *blob.Loans, first int64, n int) (finding, error) {
	values, err := pieces.Values(in, r.data, first, n)
	if err != nil {
		return finding{}, err
	}
	return finding{reduce.Screen(values), findZeroRuns(values.Stored, r.data.Type.Size(first))}, nil
}

// measureBytes copies the bytes: borrowing those of a mapped file would not read all from the disk.
func (r *Result) measureBytes(in *blob.Loans, first int64, n int) (finding, error) {
	stored := in.Scratch(n)
	if err := blob.Fill(r.data.Blob, stored, first); err != nil {
		return finding{}, err
	}
	return finding{zeroRuns: findZeroRuns(stored, first)}, nil
}
