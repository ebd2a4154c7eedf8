package fermion

import (
	"fmt"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/scan"
	"modelfs/formats/internal/vector"
	"modelfs/formats/tensor"
	"modelfs/internal/whole"
)

// fiveValue decodes a five_value record, whose rows take the values 0, ±lo and ±hi. It holds the
// signs, one bit for each non-zero weight that picks hi over lo, and lo and hi for each row.
type fiveValue struct {
	name         string
	trits        tritPlane
	bits, lo, hi blob.Blob
}

func newFiveValue(t *tensor.Tensor) (blob.FillFunc, []*tensor.Tensor, error) {
	if len(t.Shape) != 2 {
		return nil, nil, fmt.Errorf("%s needs a matrix, but the shape is %v", t.DType, t.Shape)
	}
	rows, columns, elements := t.Shape[0], t.Shape[1], t.Elements()
	rowBytes := whole.DivideUp(columns, tritsPerByte)
	least := rows*rowBytes + 4*rows
	bitBytes := t.Raw.Size() - least
	if most := whole.DivideUp(elements, 8); bitBytes < 0 || bitBytes > most {
		return nil, nil, fmt.Errorf("it has %d bytes, but shape %v in %s takes %d to %d",
			t.Raw.Size(), t.Shape, t.DType, least, least+most)
	}
	record := scan.NewCursor(t.Raw, 0)
	f := &fiveValue{
		name:  t.Name,
		trits: tritPlane{Blob: record.Slice(rows * rowBytes), columns: columns, rowBytes: rowBytes, bitBytes: bitBytes},
		bits:  record.Slice(bitBytes),
		lo:    record.Slice(2 * rows),
		hi:    record.Slice(2 * rows),
	}
	return f.fillValues, []*tensor.Tensor{
		tensor.New("sign", codec.I8, t.Shape, f.translated(elements, signOfCode)),
		tensor.New("is_hi", codec.Boolean, t.Shape, f.translated(elements, isHiOfCode)),
		tensor.New("lo", codec.F16, t.Shape[:1], f.lo),
		tensor.New("hi", codec.F16, t.Shape[:1], f.hi),
	}, nil
}

func (f *fiveValue) fillValues(dst []byte, first int64, in *blob.Loans) error {
	values := codec.Floats(dst)
	lo, err := widenRows(in, f.lo, f.trits.columns, first, len(values))
	if err != nil {
		return err
	}
	hi, err := widenRows(in, f.hi, f.trits.columns, first, len(values))
	if err != nil {
		return err
	}
	levels := (*levels)(codec.Floats(in.Scratch(4 * len(levels{}))))
	return f.eachRun(in, first, len(values), func(at, row int, codes []byte) {
		setLevels(levels[:isHi], lo[row])
		setLevels(levels[isHi:], hi[row])
		lookUp(values[at:], codes, levels)
	})
}

// setLevels multiplies each sign by a magnitude, so that even a zero takes the magnitude's sign.
func setLevels(byDigit []float32, magnitude float32) {
	if finite := magnitude-magnitude == 0; finite {
		byDigit[0], byDigit[1], byDigit[2] = -magnitude, 0*magnitude, magnitude
		return
	}
	byDigit[0], byDigit[1], byDigit[2] = -1, 0, 1
	vector.Scale(byDigit[:3], magnitude) // gives the same NaN on every processor
}

// These hold a byte for each code, the lowest first.
const (
	signOfCode = 0x01_00_FF_00_01_00_FF
	isHiOfCode = 0x01_00_01_00_00_00_00
)

// translated returns, for each weight, its code's byte of table.
func (f *fiveValue) translated(weights int64, table uint64) blob.Blob {
	return blob.Computed(weights, 1, func(dst []byte, first int64, in *blob.Loans) error {
		return f.eachRun(in, first, len(dst), func(at, _ int, codes []byte) { translate(dst[at:], codes, table) })
	})
}

// eachRun passes the codes of so many weights from first to use, a piece of one row at a time.
// at and row count from the first weight and from its row.
func (f *fiveValue) eachRun(in *blob.Loans, first int64, weights int, use func(at, row int, codes []byte)) error {
	trits, before, err := f.trits.get(in, first, weights)
	if err != nil {
		return fmt.Errorf("tensor %q: %w", f.name, err)
	}
	// The copy has room for a bit for every weight, so markHi need not look for the plane's end.
	bit := int(before % 8)
	bits := in.Scratch(bitRoom(bit + weights))
	if err := blob.Fill(f.bits, bits[:min(int64(len(bits)), f.bits.Size()-before/8)], before/8); err != nil {
		return err
	}
	tile := in.Scratch(tileLen + tileSlack)
	column := first % f.trits.columns
	for at, row := 0, 0; at < weights; {
		skip := int(column % tritsPerByte)
		n := int(min(int64(weights-at), f.trits.columns-column, int64(tileLen/runUnit*runUnit-skip)))
		taken := whole.DivideUp(skip+n, tritsPerByte)
		expandTrits(tile, trits[:taken])
		codes := tile[skip:][:n]
		bit = markHi(codes, bits, bit)
		use(at, row, codes)
		trits = trits[taken:]
		at += n
		column += int64(n)
		if column == f.trits.columns {
			row, column = row+1, 0
		}
	}
	return nil
}
