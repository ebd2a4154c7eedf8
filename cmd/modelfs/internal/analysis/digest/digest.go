// Package digest hashes tensors and models by their contents.
//
// A tensor's digest is the SHA-256 of a header and of the SHA-256 of each leaf of its data, so one
// tensor keeps every core busy. docs/reference/commands.md defines it to the byte, and users keep digests:
// nothing that goes into one may change, a tensor's DType and Layout strings included.
package digest

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"modelfs/cmd/modelfs/internal/analysis/pieces"
	"modelfs/formats/blob"
	"modelfs/formats/tensor"
)

// A Sum is a SHA-256 digest.
type Sum [sha256.Size]byte

func (s Sum) String() string { return hex.EncodeToString(s[:]) }

// A Result is one tensor's digest.
type Result struct {
	*tensor.Tensor
	Sum Sum
	// Undecodable says why a tensor was hashed as stored although its values were asked for.
	Undecodable error
	// Err says why there is no digest.
	Err error
}

// Tensors returns the digests of the tensors as they are stored or, with byValue, of their shapes
// and values. They are sorted by name.
func Tensors(progress pieces.Progress, tensors []*tensor.Tensor, byValue bool) []*Result {
	// They are read in the order of the file, which is best for the disk.
	results := pieces.RunEach(progress, tensors, func(t *tensor.Tensor) (*Result, pieces.Job[Sum]) {
		return newJob(t, byValue)
	})
	slices.SortFunc(results, func(a, b *Result) int { return strings.Compare(a.Name, b.Name) })
	return results
}

func newJob(t *tensor.Tensor, byValue bool) (*Result, pieces.Job[Sum]) {
	r := &Result{Tensor: t}
	header, job := ofStored(t)
	if byValue {
		data, err := r.Data()
		r.Undecodable = err
		if err == nil {
			header, job = ofValues(t, data)
		}
	}
	whole := sha256.New()
	whole.Write(header)
	job.Bytes = r.Raw.Size()
	job.Merge = func(leaf Sum) { whole.Write(leaf[:]) }
	job.Finish = func(err error) {
		r.Err = err
		if err == nil {
			whole.Sum(r.Sum[:0])
		}
	}
	return r, job
}

func ofStored(t *tensor.Tensor) (header []byte, job pieces.Job[Sum]) {
	stored := pieces.Stored(t)
	header = appendText(appendText(nil, storedTag), string(AppendDescription(nil, t)))
	return header, pieces.Job[Sum]{
		Length: stored.Size(), Step: leafBytes,
		Measure: func(in *blob.Loans, first int64, n int) (Sum, error) {
			leaf, err := in.Get(stored, first, n)
			return sha256.Sum256(leaf), err
		},
	}
}

func ofValues(t *tensor.Tensor, data tensor.Data) (header []byte, job pieces.Job[Sum]) {
	return appendNumbers(appendText(nil, valuesTag), t.Shape), pieces.Job[Sum]{
		Length: t.Elements(), Step: leafValues,
		Measure: func(in *blob.Loans, first int64, n int) (sum Sum, err error) {
			values, err := pieces.Values(in, data, first, n)
			if err == nil {
				leaf := sha256.New()
				writeCanonical(leaf, values)
				leaf.Sum(sum[:0])
			}
			return sum, err
		},
	}
}

// Model returns the digest of the names and digests that [Tensors] gave, unless one is missing.
func Model(results []*Result) (sum Sum, ok bool) {
	whole := sha256.New()
	entry := appendText(nil, modelTag)
	whole.Write(entry)
	for _, r := range results {
		if r.Err != nil {
			return Sum{}, false
		}
		entry = append(appendText(entry[:0], r.Name), r.Sum[:]...)
		whole.Write(entry)
	}
	return Sum(whole.Sum(nil)), true
}
