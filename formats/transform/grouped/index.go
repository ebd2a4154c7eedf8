package grouped

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"modelfs/formats/blob"
	"modelfs/formats/tensor"
)

// A g_idx names the group of each input, for a quantizer that did not take the inputs in order.

// maxIndexedColumns bounds the rows of a weight that has a g_idx, as any value may need any scale of its row.
const maxIndexedColumns = 1 << 20

// scaledByIndex gives w its values, as [scaled] would for groups along rows, but by a g_idx.
// The first read checks the index, and notices if it only spells out the grid, as most do.
func (w *weight) scaledByIndex(index *tensor.Tensor, levels blob.Blob, g grid, s scaling) *weight {
	if g.columns > maxIndexedColumns {
		refuse("%q is for %d inputs, above the limit of %d", index.Name, g.columns, maxIndexedColumns)
	}
	expect(index, words, g.columns)
	w.others = append(w.others, index)
	w.values = blob.Deferred(levels.Size(), func() (blob.Blob, error) {
		inOrder, err := checkIndex(index, g)
		if err != nil {
			return nil, err
		}
		if inOrder {
			return scaled(levels, g, s), nil
		}
		return scaledOutOfOrder(levels, g, s, stored(index)), nil
	})
	return w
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
	across := g.across()
	if s.zeros == nil {
		s.zeros = blob.Zeros(s.scales.Size())
	}
	return matrix(g.matrices*g.rows, g.columns, func(w window, in *blob.Loans) error {
		groups, err := s.between(in, w.top*across, (w.bottom+1)*across-1)
		entries, indexErr := in.Get(index, wordBytes*w.left, wordBytes*int(w.right-w.left+1))
		err = cmp.Or(err, indexErr, w.read(levels))
		if err == nil {
			w.eachRow(func(run []float32, row, column int64) {
				ofRow := groups.From(int((row - w.top) * across))
				ofRow.Scales = ofRow.Scales[:across]
				ofRow.ApplyIndexed(run, entries[wordBytes*(column-w.left):])
			})
		}
		return err
	})
}
