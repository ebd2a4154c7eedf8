package numpy

import (
	"bytes"
	"encoding/binary"
	"math"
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
		return cells(float64Cell, func(text []byte, x float64) []byte { return appendFloat(text, x, 64) })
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
	var room [24]byte
	width := len(room) - putInteger(room[:], longest) + 1
	return width, func(dst, src []byte) {
		blank(dst)
		for i, x := range recast.Slice[T](src) {
			putInteger(dst[i*width:][:width-1], x)
		}
	}
}

// putInteger writes x at the end of field, and returns where it starts.
func putInteger[T integer](field []byte, x T) (start int) {
	magnitude := uint64(x)
	if x < 0 {
		magnitude = -magnitude
	}
	start = len(field) - 1
	for ; magnitude >= 10; start, magnitude = start-1, magnitude/10 {
		field[start] = '0' + byte(magnitude%10)
	}
	field[start] = '0' + byte(magnitude)
	if x < 0 {
		start--
		field[start] = '-'
	}
	return start
}

// appendFloat is Python's %.8e for a float32, and %.16e for a float64.
func appendFloat(text []byte, x float64, bits int) []byte {
	switch {
	case math.IsNaN(x):
		return append(text, "nan"...)
	case math.IsInf(x, 1):
		return append(text, "inf"...)
	case math.IsInf(x, -1):
		return append(text, "-inf"...)
	}
	return strconv.AppendFloat(text, x, 'e', bits/4, bits)
}

// appendComplex writes one word, as in 1.0e+00-2.0e+00j, which Python's complex() reads.
func appendComplex[T float32 | float64](bits int) func([]byte, [2]T) []byte {
	return func(text []byte, x [2]T) []byte {
		text = appendFloat(text, float64(x[0]), bits)
		if imaginary := float64(x[1]); !math.Signbit(imaginary) || math.IsNaN(imaginary) {
			text = append(text, '+')
		}
		return append(appendFloat(text, float64(x[1]), bits), 'j')
	}
}

// A decade is the numbers from one power of ten to the next.
type decade struct {
	// start is that power, and scale brings the decade to nine digits before the point.
	start, scale float64
	// suffix is the end of a cell, such as "e-05 ", in the last five of eight bytes.
	suffix uint64
	// isExact says that a float32 times scale needs no rounding: 5^12 has 28 bits.
	isExact bool
}

// lowestDecade is the exponent of the least normal float32.
const lowestDecade = -38

var decades = func() (table [2*-lowestDecade + 2]decade) {
	for i := range table {
		exponent := i + lowestDecade
		suffix := strconv.AppendFloat(nil, 5*math.Pow10(exponent), 'e', 0, 64)[1:]
		table[i] = decade{
			start:   math.Pow10(exponent),
			scale:   math.Pow10(8 - exponent),
			suffix:  binary.LittleEndian.Uint64(bytes.Join([][]byte{{0, 0, 0}, suffix, {' '}}, nil)),
			isExact: 0 <= 8-exponent && 8-exponent <= 12,
		}
	}
	return table
}()

// writeFloat32s is several times as fast as strconv, which it leaves the rare values to. It scales a
// value to nine digits in float64, whose error matters only for a product that is nearly halfway.
func writeFloat32s(dst, src []byte) {
	const (
		signBit, leastNormal, infinity = 1 << 31, 1 << 23, 0xff << 23
		// Adding this rounds to the nearest even integer, and leaves that in the low bits.
		rounder       = 1 << 52
		nearlyHalfway = 0.5 - 1e-5
		ascii         = 0x3030303030303030
	)
	for i, bits := range recast.Slice[uint32](src) {
		cell := (*[float32Cell]byte)(dst[i*float32Cell:])
		magnitude := bits &^ signBit
		x := float64(math.Float32frombits(magnitude))
		index := -lowestDecade
		if magnitude != 0 {
			index += (int(magnitude>>23) - 127) * 1233 >> 12 // times log10(2): x's decade or the one below
		}
		if magnitude-1 < leastNormal-1 || magnitude >= infinity {
			putRareFloat32(cell, bits)
			continue
		}
		// Without a branch, which no processor could predict.
		index += 1 - int(math.Float64bits(x-decades[index+1].start)>>63)
		d := &decades[index]
		scaled := float64(x * d.scale)
		rounded := scaled + rounder
		digits := uint32(math.Float64bits(rounded))
		if digits >= 1e9 || !d.isExact && math.Abs(rounded-rounder-scaled) > nearlyHalfway {
			putRareFloat32(cell, bits)
			continue
		}
		sign := ' ' + uint64(bits>>31)*('-'-' ')
		fraction := spreadDigits(digits%1e8) | ascii
		binary.LittleEndian.PutUint64(cell[:], sign|uint64('0'+digits/1e8)<<8|'.'<<16|fraction<<24)
		binary.LittleEndian.PutUint64(cell[8:], fraction>>40|d.suffix)
	}
}

func putRareFloat32(cell *[float32Cell]byte, bits uint32) {
	var room [float32Cell]byte
	text := appendFloat(room[:0], float64(math.Float32frombits(bits)), 32)
	blank(cell[:])
	copy(cell[float32Cell-1-len(text):], text)
}

// spreadDigits returns the eight decimal digits of n, the first in the lowest byte. It divides all
// the halves at once, and then all the quarters.
func spreadDigits(n uint32) uint64 {
	halves := uint64(n/1e4) | uint64(n%1e4)<<32
	hundreds := halves * 10486 >> 20 & 0x0000007f_0000007f
	quarters := hundreds | (halves-100*hundreds)<<16
	tens := quarters * 103 >> 10 & 0x000f_000f_000f_000f
	return tens | (quarters-10*tens)<<8
}
