package ops

import (
	"fmt"
	"math"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/vector"
	"modelfs/formats/tensor"
	"modelfs/internal/whole"
)

// The operations in this file work in float32, with the same bits on every processor. Their results
// are plain F32 tensors, whose stored bytes are the values themselves.

const (
	// maxRank and maxRowLen bound the memory of one read.
	maxRank   = 1 << 14
	maxRowLen = 1 << 20
	// panelBytes is how much of a right factor is unpacked at a time, to stay in the processor's cache.
	panelBytes = 32 << 10
	// maxLeftBytes is how much of a left factor is read at a time.
	maxLeftBytes = 1 << 20
)

// asMatrix takes all axes but the first for one.
func asMatrix(t *tensor.Tensor) (rows, columns int64, err error) {
	if len(t.Shape) < 2 || t.Elements() == 0 {
		return 0, 0, fmt.Errorf("tensor %q of shape %v is no matrix", t.Name, t.Shape)
	}
	rows, columns = t.Shape[0], t.Elements()/t.Shape[0]
	if columns > maxRowLen {
		return 0, 0, fmt.Errorf("tensor %q has rows of more than the limit of %d values", t.Name, maxRowLen)
	}
	return rows, columns, nil
}

// changedFloats returns t in F32 with change applied to each run that is read: whole granules of so
// many values, of which the first has the number first.
func changedFloats(
	t *tensor.Tensor, granule int64, change func(values []float32, first int64, in *blob.Loans) error,
) (*tensor.Tensor, error) {
	values, err := t.As(codec.F32)
	if err != nil {
		return nil, err
	}
	granuleBytes := codec.F32.Size(granule)
	changed := blob.Computed(values.Size(), int(granuleBytes), func(dst []byte, first int64, in *blob.Loans) error {
		if err := blob.Fill(values, dst, first*granuleBytes); err != nil {
			return err
		}
		return change(codec.Floats(dst), first, in)
	})
	return tensor.New(t.Name, codec.F32, t.Shape, changed), nil
}

// Zeros returns an F32 tensor like t to which adding a value gives that value, its sign included.
func Zeros(t *tensor.Tensor) *tensor.Tensor {
	fill := func(dst []byte, _ int64, _ *blob.Loans) error {
		codec.Floats(dst)[0] = float32(math.Copysign(0, -1))
		for done := codec.F32.BlockBytes; done < len(dst); done *= 2 {
			copy(dst[done:], dst[:done])
		}
		return nil
	}
	zeros := blob.Computed(codec.F32.Size(t.Elements()), codec.F32.BlockBytes, fill)
	return tensor.New(t.Name, codec.F32, t.Shape, zeros)
}

// AddTimes returns t + factor × terms. The product is rounded before the sum is.
func AddTimes(t, terms *tensor.Tensor, factor float32) (*tensor.Tensor, error) {
	if !slices.Equal(t.Shape, terms.Shape) {
		return nil, fmt.Errorf("tensor %q has shape %v, but %q has %v", terms.Name, terms.Shape, t.Name, t.Shape)
	}
	floats, err := terms.As(codec.F32)
	if err != nil {
		return nil, err
	}
	return changedFloats(t, 1, func(values []float32, first int64, in *blob.Loans) error {
		run, err := in.Get(floats, codec.F32.Size(first), len(codec.Bytes(values)))
		if err == nil {
			vector.AddTimes(values, codec.Floats(run), factor)
		}
		return err
	})
}

// AddProduct returns t + factor × left × right, taking all axes but the first of each for one. The
// order of operations is that of [vector.Product.AddTo]. A row needs one row of left, and all of right.
func AddProduct(t, left, right *tensor.Tensor, factor float32) (*tensor.Tensor, error) {
	var sizes [3][2]int64
	for i, matrix := range []*tensor.Tensor{t, left, right} {
		var err error
		sizes[i][0], sizes[i][1], err = asMatrix(matrix)
		if err != nil {
			return nil, err
		}
	}
	rows, columns, rank := sizes[0][0], sizes[0][1], sizes[2][0]
	if sizes[1] != [2]int64{rows, rank} || sizes[2][1] != columns {
		return nil, fmt.Errorf("tensor %q has shape %v, which is not the product of %v and %v",
			t.Name, t.Shape, left.Shape, right.Shape)
	}
	if rank > maxRank {
		return nil, fmt.Errorf("the rank of tensor %q is more than the limit of %d", right.Name, maxRank)
	}
	p := &product{rank: int(rank), columns: int(columns), factor: factor}
	var err error
	p.left, err = left.As(codec.F32)
	if err != nil {
		return nil, err
	}
	p.right, err = right.Data()
	if err != nil {
		return nil, err
	}
	if p.right.Type.Class != codec.Float {
		p.right.Type = codec.F32
		p.right.Blob, err = right.As(codec.F32)
		if err != nil {
			return nil, err
		}
	}
	return changedFloats(t, columns, p.addTo)
}

type product struct {
	left blob.Blob
	// right is in a plain type, so that it is widened only as it is cut into strips.
	right         tensor.Data
	rank, columns int
	factor        float32
}

func (p *product) addTo(values []float32, firstRow int64, in *blob.Loans) error {
	right, err := in.Get(p.right.Blob, 0, int(p.right.Size()))
	if err != nil {
		return err
	}
	leftRowBytes := int(codec.F32.Size(int64(p.rank)))
	panelLen := max(panelBytes/(leftRowBytes*vector.StripLen), 1) * vector.StripLen
	strips := codec.Floats(in.Scratch(leftRowBytes * panelLen))
	mostRows := min(maxLeftBytes/leftRowBytes, len(values)/p.columns)
	space := in.Scratch(mostRows * leftRowBytes)
	for rows := range slices.Chunk(values, mostRows*p.columns) {
		left := space[:len(rows)/p.columns*leftRowBytes]
		if err := blob.Fill(p.left, left, firstRow*int64(leftRowBytes)); err != nil {
			return err
		}
		for column := 0; column < p.columns; column += panelLen {
			panel := vector.Product{
				Left: codec.Floats(left), Rank: p.rank, Strips: strips,
				Columns: min(panelLen, p.columns-column), Factor: p.factor,
			}
			p.cutStrips(panel, right, column)
			panel.AddTo(rows[column:], p.columns)
		}
		firstRow += int64(mostRows)
	}
	return nil
}

// cutStrips fills the strips of a panel that starts at a column of the right factor.
func (p *product) cutStrips(panel vector.Product, right []byte, column int) {
	width := p.right.Type.BlockBytes
	for strip := range whole.DivideUp(panel.Columns, vector.StripLen) {
		first := strip * vector.StripLen
		count := min(vector.StripLen, panel.Columns-first)
		for k := range p.rank {
			to := panel.Strips[first*p.rank+k*vector.StripLen:][:vector.StripLen]
			p.right.Type.Decode(to[:count], right[(k*p.columns+column+first)*width:][:count*width])
			clear(to[count:]) // leftovers could be subnormal, which is slow
		}
	}
}
