package grouped

import (
	"cmp"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/vector"
	"modelfs/formats/tensor"
	"modelfs/internal/whole"
)

// A grid divides a stack of matrices into blocks that share a scale. Those at an edge may be partial.
type grid struct {
	matrices, rows, columns int64
	blockRows, blockColumns int64
}

// runsOf is the grid of so many values in which each run of length shares a scale.
func runsOf(values, length int64) grid { return grid{1, 1, values, 1, length} }

// blocksOf is the grid of a weight's last two dimensions.
func blocksOf(shape []int64, blockRows, blockColumns int64) grid {
	g := grid{matrices: 1, rows: shape[len(shape)-2], columns: last(shape)}
	for _, dim := range shape[:len(shape)-2] {
		g.matrices *= dim
	}
	g.blockRows, g.blockColumns = min(blockRows, g.rows), min(blockColumns, g.columns)
	return g
}

// down and across count the blocks of one matrix.
func (g grid) down() int64   { return whole.DivideUp(g.rows, g.blockRows) }
func (g grid) across() int64 { return whole.DivideUp(g.columns, g.blockColumns) }

// scaleShape returns the shape of the scales of a weight whose grid is [blocksOf] it.
func (g grid) scaleShape(shape []int64) []int64 {
	return append(slices.Clone(shape[:len(shape)-2]), g.down(), g.across())
}

// leadingGrid is the grid of a scale that goes by a weight's first dimensions: one for the whole
// tensor, for each expert or for each row.
func leadingGrid(shape []int64, scale *tensor.Tensor, dtypes []string) grid {
	values, err := tensor.CheckShape(shape)
	if err != nil || !leads(scale, shape) {
		refuse("%q has shape %v, which is not a scale for the tensor, each expert or each row", scale.Name, scale.Shape)
	}
	expectType(scale, dtypes)
	return runsOf(values, values/scale.Elements())
}

// leads reports whether a scale's shape, but for the ones at its end, is how a weight's starts.
func leads(scale *tensor.Tensor, shape []int64) bool {
	leading := scale.Shape
	for len(leading) > 0 && last(leading) == 1 {
		leading = leading[:len(leading)-1]
	}
	return len(leading) <= len(shape) && slices.Equal(leading, shape[:len(leading)])
}

// scaling holds an f32 for each block of a grid: a value is (level - zero) * scale + bias.
// Zeros and biases may be nil.
type scaling struct{ scales, zeros, biases blob.Blob }

func (s scaling) between(in *blob.Loans, first, last int64) (vector.Groups, error) {
	scales, scalesErr := floatsAt(in, s.scales, first, last)
	zeros, zerosErr := floatsAt(in, s.zeros, first, last)
	biases, biasesErr := floatsAt(in, s.biases, first, last)
	return vector.Groups{Scales: scales, Zeros: zeros, Biases: biases}, cmp.Or(scalesErr, zerosErr, biasesErr)
}

// scaled applies a scaling to levels.
func scaled(levels blob.Blob, g grid, s scaling) blob.Blob {
	down, across := g.down(), g.across()
	blockOf := func(row, column int64) int64 {
		return (row/g.rows*down+row%g.rows/g.blockRows)*across + column/g.blockColumns
	}
	return matrix(g.matrices*g.rows, g.columns, func(w window, in *blob.Loans) error {
		first := blockOf(w.top, w.left)
		groups, err := s.between(in, first, blockOf(w.bottom, w.right))
		err = cmp.Or(err, w.read(levels))
		if err == nil {
			w.eachRow(func(run []float32, row, column int64) {
				groups.From(int(blockOf(row, column)-first)).Apply(run, g.blockColumns, column%g.blockColumns)
			})
		}
		return err
	})
}

// constant is a blob of f32 values.
func constant(values ...float32) blob.Blob { return blob.Bytes(codec.Bytes(values)) }
