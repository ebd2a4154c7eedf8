package grouped

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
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
func leadingGrid(shape []int64, scale *tensor.Tensor) (g grid, ok bool) {
	leading := scale.Shape
	for len(leading) > 0 && last(leading) == 1 {
		leading = leading[:len(leading)-1]
	}
	values, err := tensor.CheckShape(shape)
	if err != nil || len(leading) > len(shape) || !slices.Equal(leading, shape[:len(leading)]) {
		return grid{}, false
	}
	return runsOf(values, values/scale.Elements()), true
}

// scaling holds an f32 for each block of a grid: a value is (level - zero) * scale + bias.
// Zeros and biases may be nil.
type scaling struct{ scales, zeros, biases blob.Blob }

func (s scaling) between(in *blob.Loans, first, last int64) (codec.Groups, error) {
	scales, scalesErr := floatsAt(in, s.scales, first, last)
	zeros, zerosErr := floatsAt(in, s.zeros, first, last)
	biases, biasesErr := floatsAt(in, s.biases, first, last)
	return codec.Groups{Scales: scales, Zeros: zeros, Biases: biases}, cmp.Or(scalesErr, zerosErr, biasesErr)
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
		if err = cmp.Or(err, w.read(levels)); err == nil {
			w.eachRow(func(run []float32, row, column int64) {
				groups.From(int(blockOf(row, column)-first)).Apply(run, g.blockColumns, column%g.blockColumns)
			})
		}
		return err
	})
}

// maxIndexedColumns bounds the rows of a weight that has a g_idx, as any value may need any scale of its row.
const maxIndexedColumns = 1 << 20

// expectIndex checks the header of a g_idx.
func expectIndex(index *tensor.Tensor, columns int64) error {
	if columns > maxIndexedColumns {
		return fmt.Errorf("%q is for %d inputs, above the limit of %d", index.Name, columns, maxIndexedColumns)
	}
	return expect(index, words, columns)
}

// scaledByIndex is [scaled] for groups along rows, where index names the group of each column.
// The first read checks the index, and notices if it only spells out the grid, as most do.
func scaledByIndex(levels blob.Blob, g grid, s scaling, index *tensor.Tensor) blob.Blob {
	return blob.Deferred(levels.Size(), func() (blob.Blob, error) {
		inOrder, err := checkIndex(index, g)
		if err != nil {
			return nil, err
		}
		if inOrder {
			return scaled(levels, g, s), nil
		}
		return scaledOutOfOrder(levels, g, s, stored(index)), nil
	})
}

// checkIndex requires that an index only reorders the grid's columns, as quantizers' do. Any other,
// such as one left at zero, is ignored by some kernels and obeyed by others.
func checkIndex(index *tensor.Tensor, g grid) (inOrder bool, err error) {
	entries, err := blob.ReadAll(stored(index))
	if err != nil {
		return false, err
	}
	sizes := make([]int64, g.across())
	inOrder = true
	for column := range g.columns {
		group := int64(int32(binary.LittleEndian.Uint32(entries[wordBytes*column:])))
		if group < 0 || group >= int64(len(sizes)) {
			return false, fmt.Errorf("%q puts input %d in group %d, but there are %d groups",
				index.Name, column, group, len(sizes))
		}
		sizes[group]++
		inOrder = inOrder && uint64(column-group*g.blockColumns) < uint64(g.blockColumns)
	}
	for group, size := range sizes {
		if want := min(g.blockColumns, g.columns-int64(group)*g.blockColumns); size != want {
			return false, fmt.Errorf("%q puts %d inputs in group %d, but group_size gives it %d; "+
				"--stored shows the members", index.Name, size, group, want)
		}
	}
	return inOrder, nil
}

func scaledOutOfOrder(levels blob.Blob, g grid, s scaling, index blob.Blob) blob.Blob {
	rows, across := g.matrices*g.rows, g.across()
	if s.zeros == nil {
		s.zeros = blob.Zeros(s.scales.Size())
	}
	return matrix(rows, g.columns, func(w window, in *blob.Loans) error {
		groups, err := s.between(in, w.top*across, (w.bottom+1)*across-1)
		entries, indexErr := in.Get(index, wordBytes*w.left, wordBytes*int(w.right-w.left+1))
		if err = cmp.Or(err, indexErr, w.read(levels)); err == nil {
			w.eachRow(func(run []float32, row, column int64) {
				ofRow := groups.From(int((row - w.top) * across))
				ofRow.Scales = ofRow.Scales[:across]
				ofRow.ApplyIndexed(run, entries[wordBytes*(column-w.left):])
			})
		}
		return err
	})
}

// constant is a blob of f32 values.
func constant(values ...float32) blob.Blob { return blob.Bytes(codec.Bytes(values)) }
