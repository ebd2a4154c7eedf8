package grouped

import (
	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/strided"
	"modelfs/formats/internal/vector"
	"modelfs/formats/tensor"
	"modelfs/internal/whole"
)

// The blobs here are the steps from members to values. Each is a row-major matrix of f32, unless it
// says otherwise, and a read of one asks each of its inputs for one range.

const (
	wordBits  = 32
	wordBytes = 4
	f32Bytes  = 4
)

func wordsFor(bits int64) int64 { return whole.DivideUp(bits, wordBits) }

// A window is a run of a matrix's values, and the smallest rectangle that holds it.
type window struct {
	values []float32
	// start is the column of the first value, and width that of the matrix.
	start, width             int64
	top, bottom, left, right int64 // inclusive
}

// read fills the window from a matrix of the same shape.
func (w window) read(b blob.Blob) error {
	return blob.Fill(b, codec.Bytes(w.values), f32Bytes*(w.top*w.width+w.start))
}

// eachRow calls fill with the window's part of each row.
func (w window) eachRow(fill func(run []float32, row, column int64)) {
	for rest, row, column := w.values, w.top, w.start; len(rest) > 0; row, column = row+1, 0 {
		n := min(int64(len(rest)), w.width-column)
		fill(rest[:n], row, column)
		rest = rest[n:]
	}
}

// matrix returns a blob that fill computes, a window at a time.
func matrix(rows, columns int64, fill func(w window, in *blob.Loans) error) blob.Blob {
	return blob.Computed(f32Bytes*rows*columns, f32Bytes, func(dst []byte, first int64, in *blob.Loans) error {
		for rest := codec.Floats(dst); len(rest) > 0; {
			w := window{start: first % columns, width: columns, top: first / columns, right: columns - 1}
			n := int64(len(rest))
			if columns > blob.MaxFill/f32Bytes { // or the rectangle would grow with the rows
				n = min(n, columns-w.start)
			}
			w.values, w.bottom = rest[:n], (first+n-1)/columns
			if w.bottom == w.top {
				w.left, w.right = w.start, w.start+n-1
			}
			if err := fill(w, in); err != nil {
				return err
			}
			rest, first = rest[n:], first+n
		}
		return nil
	})
}

// floatsAt returns the values of b from first to last, or nil if there is no b.
func floatsAt(in *blob.Loans, b blob.Blob, first, last int64) ([]float32, error) {
	if b == nil {
		return nil, nil
	}
	data, err := in.Get(b, f32Bytes*first, f32Bytes*int(last-first+1))
	return codec.Floats(data), err
}

// widened decodes bytes of a plain type.
func widened(typ *codec.Type, data blob.Blob) blob.Blob {
	return numbers(tensor.New("", typ, []int64{data.Size() / int64(typ.BlockBytes) * int64(typ.BlockLen)}, data))
}

// transposed turns the columns of a member into rows. The type stays the same.
func transposed(t *tensor.Tensor) blob.Blob {
	data, _ := t.Data()
	return transposedMatrix(data.Blob, data.Type.BlockBytes, t.Shape[0], t.Shape[1])
}

func transposedMatrix(b blob.Blob, elemBytes int, rows, columns int64) blob.Blob {
	shape := []int64{columns, rows}
	return strided.Gather(b, elemBytes, shape, strided.ColumnMajor(shape))
}

// alongRows unpacks codes of which each row is a stream of bits, perhaps with padding at its end.
// If there are levels, they hold each code's value.
func alongRows(packed blob.Blob, rows, columns int64, fields vector.Fields, levels blob.Blob) blob.Blob {
	rowBytes, bits := packed.Size()/rows, int64(fields.Bits)
	return matrix(rows, columns, func(w window, in *blob.Loans) (err error) {
		fields := fields
		if levels != nil {
			fields.Levels, err = floatsAt(in, levels, 0, 1<<bits-1)
			if err != nil {
				return err
			}
		}
		// Eight codes are a whole number of bytes.
		byteOf := func(row, column int64) int64 { return row*rowBytes + min(column/8*bits, rowBytes) }
		from := byteOf(w.top, w.left)
		src, err := in.Get(packed, from, int(byteOf(w.bottom, w.right+8)-from))
		if err == nil {
			w.eachRow(func(run []float32, row, column int64) {
				fields.Unpack(run, src[byteOf(row, column)-from:], int(column%8))
			})
		}
		return err
	})
}

// downColumns unpacks codes of which each column is a stream of bits in 32-bit words. If there is
// an order, it gives the place of each row among the codes of a word.
func downColumns(packed blob.Blob, rows, columns int64, fields vector.Fields, order []int64) blob.Blob {
	bits := int64(fields.Bits)
	return matrix(rows, columns, func(w window, in *blob.Loans) error {
		byteOf := func(bit, column int64) int64 { return wordBytes * (bit/wordBits*columns + column) }
		from := byteOf(w.top*bits, w.left)
		src, err := in.Get(packed, from, int(byteOf(w.bottom*bits+bits-1, w.right+1)-from))
		if err == nil {
			w.eachRow(func(run []float32, row, column int64) {
				if perWord := int64(len(order)); perWord > 0 {
					row += order[row%perWord] - row%perWord
				}
				bit := row * bits
				low, high := src[byteOf(bit, column)-from:], src[byteOf(bit+bits-1, column)-from:]
				fields.UnpackWords(run, low, high, int(bit%wordBits))
			})
		}
		return err
	})
}

// nibblesDownColumns unpacks 4-bit codes of which a byte holds two rows', the first in its low half.
func nibblesDownColumns(packed blob.Blob, rows, columns int64, levels *[16]float32) blob.Blob {
	return matrix(rows, columns, func(w window, in *blob.Loans) error {
		byteOf := func(row, column int64) int64 { return row/2*columns + column }
		from := byteOf(w.top, w.left)
		src, err := in.Get(packed, from, int(byteOf(w.bottom, w.right+1)-from))
		if err == nil {
			w.eachRow(func(run []float32, row, column int64) {
				shift := row & 1 * 4
				for i, pair := range src[byteOf(row, column)-from:][:len(run)] {
					run[i] = levels[pair>>shift&15]
				}
			})
		}
		return err
	})
}

// cropped returns the top left corner of a matrix that has so many columns.
func cropped(b blob.Blob, elemBytes int, columns int64, corner ...int64) blob.Blob {
	return strided.Gather(b, elemBytes, corner, []int64{columns, 1})
}
