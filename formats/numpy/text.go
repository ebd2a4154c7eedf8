package numpy

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"strconv"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/internal/recast"
)

// Text returns a tensor's values as np.savetxt writes them: a line for each row of the last axis,
// or for each value of a vector. All columns have one width, with enough digits to read the values
// of [tensor.Tensor.Values] back exactly.
func Text(t *tensor.Tensor) (blob.Blob, error) {
	values, err := t.Values()
	if err != nil {
		return nil, err
	}
	rowLen := int64(1)
	if len(t.Shape) > 1 {
		rowLen = t.Shape[len(t.Shape)-1]
	}
	width, write := cellsOf(values.Type)
	size := values.Type.BlockBytes
	return blob.Computed(t.Elements()*int64(width), width, func(dst []byte, first int64, in *blob.Loans) error {
		count := len(dst) / width
		src, err := in.Get(values.Blob, first*int64(size), count*size)
		if err != nil {
			return err
		}
		write(dst, src)
		for end := rowLen - first%rowLen; end <= int64(count); end += rowLen {
			dst[end*int64(width)-1] = '\n'
		}
		return nil
	}), nil
}

// A cellWriter writes each value of src as a cell: aligned to the right, and followed by a space.
type cellWriter func(dst, src []byte)

// The widths of cells, which are one more than those of %15.8e and %24.16e.
const (
	float32Cell = 16
	float64Cell = 25
)

// cellsOf returns the width of a plain type's cells, and what writes them.
func cellsOf(typ *codec.Type) (width int, _ cellWriter) {
	switch typ {
	case codec.F32:
		return float32Cell, writeFloat32s
	case codec.F64:
		return float64Cell, writeFloat64s
	case codec.C64:
		return cells(2*float32Cell, appendComplex[float32](32))
	case codec.C128:
		return cells(2*float64Cell, appendComplex[float64](64))
	case codec.Boolean:
		return cells(len("0 "), func(text []byte, x uint8) []byte { return append(text, '0'+min(x, 1)) })
	case codec.I8:
		return integerCells[int8](math.MinInt8)
	case codec.I16:
		return integerCells[int16](math.MinInt16)
	case codec.I32:
		return integerCells[int32](math.MinInt32)
	case codec.I64:
		return integerCells[int64](math.MinInt64)
	case codec.U8:
		return integerCells[uint8](math.MaxUint8)
	case codec.U16:
		return integerCells[uint16](math.MaxUint16)
	case codec.U32:
		return integerCells[uint32](math.MaxUint32)
	}
	return integerCells[uint64](math.MaxUint64)
}

func cells[T any](width int, appendValue func([]byte, T) []byte) (int, cellWriter) {
	return width, func(dst, src []byte) {
		blank(dst)
		text := make([]byte, 0, width)
		for i, x := range recast.Slice[T](src) {
			text = appendValue(text[:0], x)
			copy(dst[(i+1)*width-1-len(text):], text)
		}
	}
}

func blank(dst []byte) {
	for n := copy(dst, " "); n < len(dst); {
		n += copy(dst[n:], dst[:n])
	}
}

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

func integerCells[T integer](longest T) (int, cellWriter) {
	width := len(fmt.Sprint(longest)) + 1
	return width, func(dst, src []byte) {
		blank(dst)
		for i, x := range recast.Slice[T](src) {
			putInteger(dst[i*width:][:width-1], x)
		}
	}
}

// putInteger writes x at the end of a blank field.
func putInteger[T integer](field []byte, x T) {
	var negative uint64
	if x < 0 { // in this form it becomes no branch
		negative = 1
	}
	magnitude, start := (uint64(x)^-negative)+negative, 0
	for ; magnitude >= 1e8; magnitude, field = magnitude/1e8, field[:len(field)-8] {
		binary.LittleEndian.PutUint64(field[len(field)-8:], spreadDigits(uint32(magnitude%1e8))|asciiZeros)
	}
	if len(field) > 8 { // all at once, since no processor could predict their number
		digits := spreadDigits(uint32(magnitude))
		blanks := bits.TrailingZeros64(digits|1<<56) / 8
		binary.LittleEndian.PutUint64(field[len(field)-8:], digits|spaces|asciiZeros<<(8*blanks))
		start = len(field) - 8 + blanks
	} else {
		for start = len(field) - 1; magnitude >= 10; start, magnitude = start-1, magnitude/10 {
			field[start] = '0' + byte(magnitude%10)
		}
		field[start] = '0' + byte(magnitude)
	}
	if start > 0 {
		field[start-1] = ' ' + byte(negative)*('-'-' ')
	}
}

// appendFloat is Python's %.8e for a size of 32 bits, and %.16e for 64.
func appendFloat(text []byte, x float64, size int) []byte {
	switch {
	case math.IsNaN(x):
		return append(text, "nan"...)
	case math.IsInf(x, 1):
		return append(text, "inf"...)
	case math.IsInf(x, -1):
		return append(text, "-inf"...)
	}
	return strconv.AppendFloat(text, x, 'e', size/4, size)
}

// appendComplex writes one word, as in 1.0e+00-2.0e+00j, which Python's complex() reads.
func appendComplex[T float32 | float64](size int) func([]byte, [2]T) []byte {
	return func(text []byte, x [2]T) []byte {
		text = appendFloat(text, float64(x[0]), size)
		if imaginary := float64(x[1]); !math.Signbit(imaginary) || math.IsNaN(imaginary) {
			text = append(text, '+')
		}
		return append(appendFloat(text, float64(x[1]), size), 'j')
	}
}
