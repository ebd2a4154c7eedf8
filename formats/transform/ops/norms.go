package ops

import (
	"fmt"
	"math"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/vector"
	"modelfs/formats/tensor"
	"modelfs/internal/once"
)

// WithRowNorms returns t in F32 with each row multiplied by its entry of norms, divided by the
// row's own Euclidean norm. That is summed as by [vector.SumOfSquares].
func WithRowNorms(t, norms *tensor.Tensor) (*tensor.Tensor, error) {
	rows, columns, err := asMatrix(t)
	if err != nil {
		return nil, err
	}
	wanted, err := normsOf(t, norms, rows)
	if err != nil {
		return nil, err
	}
	return changedFloats(t, columns, func(values []float32, first int64, in *blob.Loans) error {
		run, err := in.Get(wanted, codec.F32.Size(first), int(codec.F32.Size(int64(len(values))/columns)))
		if err != nil {
			return err
		}
		for i, norm := range codec.Floats(run) {
			row := values[i*int(columns):][:columns]
			vector.Scale(row, ratio(norm, vector.SumOfSquares(row)))
		}
		return nil
	})
}

// WithColumnNorms is [WithRowNorms] for columns, whose squares PyTorch adds in order.
// The first read of the result reads all of t.
func WithColumnNorms(t, norms *tensor.Tensor) (*tensor.Tensor, error) {
	_, columns, err := asMatrix(t)
	if err != nil {
		return nil, err
	}
	wanted, err := normsOf(t, norms, columns)
	if err != nil {
		return nil, err
	}
	var known once.Value[[]float32]
	return changedFloats(t, columns, func(values []float32, _ int64, _ *blob.Loans) error {
		factors, err := known.Get(func() ([]float32, error) { return columnFactors(t, wanted, columns) })
		if err != nil {
			return err
		}
		for row := range slices.Chunk(values, len(factors)) {
			for i, factor := range factors {
				row[i] = vector.OneNaN(row[i] * factor)
			}
		}
		return nil
	})
}

func normsOf(t, norms *tensor.Tensor, count int64) (blob.Blob, error) {
	if norms.Elements() != count {
		return nil, fmt.Errorf("tensor %q has %d values, but %q needs %d", norms.Name, norms.Elements(), t.Name, count)
	}
	return norms.As(codec.F32)
}

func columnFactors(t *tensor.Tensor, wanted blob.Blob, columns int64) ([]float32, error) {
	values, err := t.As(codec.F32)
	if err != nil {
		return nil, err
	}
	rowBytes := codec.F32.Size(columns)
	squares, run := make([]float32, columns), make([]byte, max(blob.MaxFill/rowBytes, 1)*rowBytes)
	for off := int64(0); off < values.Size(); off += int64(len(run)) {
		run = run[:min(int64(len(run)), values.Size()-off)]
		if err := blob.Fill(values, run, off); err != nil {
			return nil, err
		}
		for row := range slices.Chunk(codec.Floats(run), len(squares)) {
			vector.AddSquares(squares, row)
		}
	}
	factors := make([]float32, columns)
	err = blob.Fill(wanted, codec.Bytes(factors), 0)
	for i, norm := range factors {
		factors[i] = ratio(norm, squares[i])
	}
	return factors, err
}

func ratio(norm, sumOfSquares float32) float32 {
	return vector.OneNaN(norm / float32(math.Sqrt(float64(sumOfSquares))))
}
