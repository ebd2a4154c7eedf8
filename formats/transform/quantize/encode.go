package quantize

import (
	"fmt"
	"math"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/imatrix"
	"modelfs/formats/internal/ahead"
	"modelfs/formats/tensor"
)

const (
	// batchValues are decoded and encoded at a time, so that they stay in a core's cache.
	batchValues = 16 * codec.EncodeTile
	// maxWeightedRow bounds a row that has an imatrix entry, since it is encoded whole.
	maxWeightedRow = 1 << 20
)

// An encoder computes a tensor's blocks, in units: a block, or with an imatrix a row.
type encoder struct {
	name   string
	values blob.Blob
	to     *codec.Type

	unitValues, unitBytes int
	// importance may be nil. If not, each expert has that many rows.
	importance *imatrix.Entry
	expertRows int64
}

// encoded returns t in a type that its rows fit. Reading it fails where a value cannot be encoded.
func encoded(t *tensor.Tensor, to *codec.Type, importance *imatrix.Entry) (*tensor.Tensor, error) {
	values, err := t.As(codec.F32)
	if err != nil {
		return nil, err
	}
	e := encoder{name: t.Name, values: values, to: to, unitValues: to.BlockLen, importance: importance}
	if importance != nil {
		columns := t.Shape[len(t.Shape)-1]
		if columns > maxWeightedRow {
			return nil, fmt.Errorf("tensor %.100q has rows of %d values; with an imatrix the limit is %d",
				t.Name, columns, maxWeightedRow)
		}
		e.unitValues, e.expertRows = int(columns), t.Shape[len(t.Shape)-2]
	}
	e.unitBytes = int(to.Size(int64(e.unitValues)))
	blocks := blob.Computed(to.Size(t.Elements()), e.unitBytes, e.fill)
	return tensor.New(t.Name, to, t.Shape, ahead.Costly{Blob: blocks, Granule: e.unitBytes}), nil
}

func (e *encoder) fill(dst []byte, unit int64, in *blob.Loans) error {
	if e.importance == nil {
		return e.encode(dst, unit, nil)
	}
	weights := codec.Floats(in.Scratch(4 * e.unitValues))
	for len(dst) > 0 {
		rows := min(int64(len(dst)/e.unitBytes), e.expertRows-unit%e.expertRows)
		size := int(rows) * e.unitBytes
		if err := e.importance.Read(weights, unit/e.expertRows); err != nil {
			return err
		}
		if err := e.encode(dst[:size], unit, weights); err != nil {
			return err
		}
		dst, unit = dst[size:], unit+rows
	}
	return nil
}

// encode computes units that share their weights.
func (e *encoder) encode(dst []byte, unit int64, weights []float32) error {
	first := unit * int64(e.unitValues)
	for batch := range slices.Chunk(dst, max(batchValues/e.unitValues, 1)*e.unitBytes) {
		count := len(batch) / e.unitBytes * e.unitValues
		err := withFinite(e.name, e.values, first, count, func(values []float32) error {
			if !e.to.Encode(batch, values, weights) {
				return fmt.Errorf("tensor %.100q has values, or imatrix weights, beyond the scales of %s; "+
					"give it a float type, as with --type 'GLOB=BF16'", e.name, e.to.Name)
			}
			return nil
		})
		if err != nil {
			return err
		}
		first += int64(count)
	}
	return nil
}

// withFinite lends use some F32 values of the named tensor, unless one is NaN or Inf.
func withFinite(name string, values blob.Blob, first int64, count int, use func([]float32) error) error {
	return blob.Borrow(func(in *blob.Loans) error {
		src, err := in.Get(values, 4*first, 4*count)
		if err != nil {
			return err
		}
		floats := codec.Floats(src)
		if codec.AllFinite(codec.F32, src) {
			return use(floats)
		}
		i := slices.IndexFunc(floats, func(x float32) bool { return !(math.Abs(float64(x)) <= math.MaxFloat32) })
		return fmt.Errorf("tensor %.100q has %g at index %d, so the model cannot be quantized; "+
			"modelfs verify lists all such tensors", name, floats[i], first+int64(i))
	})
}

// refusingNonFinite returns t with the same bytes, but reading them fails where they hold NaN or Inf.
func refusingNonFinite(t *tensor.Tensor) (*tensor.Tensor, error) {
	data, err := t.Data()
	if err != nil || !data.IsFloat() {
		return t, nil // copied as it is
	}
	values, err := t.As(codec.F32)
	if err != nil {
		return nil, err
	}
	blockLen, blockBytes := int64(data.Type.BlockLen), data.Type.BlockBytes
	fill := func(dst []byte, first int64, _ *blob.Loans) error {
		end := min((first+int64(len(dst)/blockBytes))*blockLen, t.Elements())
		for at := first * blockLen; at < end; at += batchValues {
			err := withFinite(t.Name, values, at, int(min(batchValues, end-at)), func([]float32) error { return nil })
			if err != nil {
				return err
			}
		}
		return blob.Fill(data, dst, first*int64(blockBytes))
	}
	checked := *t
	return checked.DecodeFrom(data.Type, blob.Computed(data.Size(), blockBytes, fill)), nil
}
