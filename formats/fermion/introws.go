package fermion

import (
	"fmt"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/vector"
	"modelfs/formats/tensor"
	"modelfs/internal/whole"
)

// A group of int6 packs four values into three bytes. Groups run on across rows.
const (
	groupLen   = 4
	groupBytes = 3
)

// intRows decodes an int6 or int8 record: small integers, then one F16 scale for each row.
type intRows struct {
	body, scales blob.Blob
	columns      int64
	packed       bool
}

func newIntRows(t *tensor.Tensor) (blob.FillFunc, []*tensor.Tensor, error) {
	if len(t.Shape) == 0 || t.Shape[0] == 0 {
		return nil, nil, fmt.Errorf("%s needs at least one row, but the shape is %v", t.DType, t.Shape)
	}
	rows, elements := t.Shape[0], t.Elements()
	r := &intRows{columns: elements / rows, packed: t.DType == Int6Row}
	bodyBytes := elements
	if r.packed {
		bodyBytes = whole.DivideUp(elements, groupLen) * groupBytes
	}
	if t.Raw.Size() < bodyBytes+2*rows {
		return nil, nil, fmt.Errorf("it has %d bytes, but shape %v in %s takes %d",
			t.Raw.Size(), t.Shape, t.DType, bodyBytes+2*rows)
	}
	// The publisher's reader allows slack after the body, and finds the scales from the end.
	r.body, r.scales = blob.Slice(t.Raw, 0, bodyBytes), blob.Slice(t.Raw, t.Raw.Size()-2*rows, 2*rows)
	q := r.body
	if r.packed {
		q = blob.Computed(elements, groupLen, r.fillUnpacked)
	}
	return r.fillValues, []*tensor.Tensor{
		tensor.New("q", codec.I8, []int64{rows, r.columns}, q),
		tensor.New("scale", codec.F16, []int64{rows}, r.scales),
	}, nil
}

func (r *intRows) fillUnpacked(dst []byte, firstGroup int64, in *blob.Loans) error {
	src, err := in.Get(r.body, firstGroup*groupBytes, len(dst)/groupLen*groupBytes)
	if err == nil {
		unpackInt6(dst, src)
	}
	return err
}

func (r *intRows) fillValues(dst []byte, first int64, in *blob.Loans) error {
	values := codec.Floats(dst)
	scales, err := widenRows(in, r.scales, r.columns, first, len(values))
	if err != nil {
		return err
	}
	start, size, skip := first, int64(len(values)), 0
	var unpacked []byte
	if r.packed {
		skip = int(first % groupLen)
		unpacked = in.Scratch(tileLen)
		start = first / groupLen * groupBytes
		size = whole.DivideUp(int64(skip)+size, groupLen) * groupBytes
	}
	src, err := in.Get(r.body, start, int(size))
	if err != nil {
		return err
	}
	leftInRow := r.columns - first%r.columns
	for ; len(values) > 0; skip = 0 {
		tile, q := values[:min(len(values), tileLen-skip)], src
		taken := len(tile)
		if r.packed {
			groups := whole.DivideUp(skip+len(tile), groupLen)
			q, taken = unpacked[skip:], groups*groupBytes
			unpackInt6(unpacked[:groups*groupLen], src[:taken])
		}
		codec.I8.Decode(tile, q[:len(tile)])
		values, src = values[len(tile):], src[taken:]
		for len(tile) > 0 {
			n := min(int64(len(tile)), leftInRow)
			vector.Scale(tile[:n], scales[0])
			tile = tile[n:]
			leftInRow -= n
			if leftInRow == 0 {
				scales, leftInRow = scales[1:], r.columns
			}
		}
	}
	return nil
}
