package numpy

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"strconv"
	"sync"

	"modelfs/internal/recast"
)

// This file writes the digits of floats several times as fast as strconv, which it leaves the rare values to.

// Eight characters, as [spreadDigits] orders them.
const (
	asciiZeros = 0x3030303030303030
	spaces     = 0x2020202020202020
)

// A decade is the numbers from one power of ten to the next.
type decade struct {
	// start is that power, and scale brings the decade to nine digits before the point.
	start, scale float64
	// wideScale is the power of ten that gives 17 digits, and wideRest what float64 cannot hold of it.
	wideScale, wideRest float64
	// suffix is the end of a cell, such as "e-05 ", in the last five of eight bytes.
	suffix uint64
	// isExact says that a float32 times scale needs no rounding: 5^12 has 28 bits.
	isExact bool
}

// lowestDecade is the exponent of the least normal float32.
const lowestDecade = -38

var allDecades = sync.OnceValue(func() *[2*-lowestDecade + 2]decade {
	table := new([2*-lowestDecade + 2]decade)
	for i := range table {
		exponent := i + lowestDecade
		suffix := strconv.AppendFloat(nil, 5*math.Pow10(exponent), 'e', 0, 64)[1:]
		exact, _ := new(big.Rat).SetString("1e" + strconv.Itoa(16-exponent))
		wideScale, _ := exact.Float64()
		wideRest, _ := exact.Sub(exact, new(big.Rat).SetFloat64(wideScale)).Float64()
		table[i] = decade{
			wideScale: wideScale, wideRest: wideRest,
			start:   math.Pow10(exponent),
			scale:   math.Pow10(8 - exponent),
			suffix:  binary.LittleEndian.Uint64(bytes.Join([][]byte{{0, 0, 0}, suffix, {' '}}, nil)),
			isExact: 0 <= 8-exponent && 8-exponent <= 12,
		}
	}
	return table
})

// nearlyHalfway is far beyond the error of a scaled value, which therefore rounds rightly below it.
const nearlyHalfway = 0.5 - 1e-5

// writeFloat32s scales each value to nine digits in float64.
func writeFloat32s(dst, src []byte) {
	const (
		signBit, leastNormal, infinity = 1 << 31, 1 << 23, 0xff << 23
		// Adding this rounds to the nearest even integer, and leaves that in the low bits.
		rounder = 1 << 52
	)
	decades := allDecades()
	for i, bits := range recast.Slice[uint32](src) {
		cell := (*[float32Cell]byte)(dst[i*float32Cell:])
		magnitude := bits &^ signBit
		x := float64(math.Float32frombits(magnitude))
		index := -lowestDecade
		if magnitude != 0 {
			index += (int(magnitude>>23) - 127) * 1233 >> 12 // times log10(2): x's decade or the one below
		}
		if magnitude-1 < leastNormal-1 || magnitude >= infinity {
			putRare(cell[:], float64(math.Float32frombits(bits)), 32)
			continue
		}
		// Without a branch, which no processor could predict.
		index += 1 - int(math.Float64bits(x-decades[index+1].start)>>63)
		d := &decades[index]
		scaled := float64(x * d.scale)
		rounded := scaled + rounder
		digits := uint32(math.Float64bits(rounded))
		if digits >= 1e9 || !d.isExact && math.Abs(rounded-rounder-scaled) > nearlyHalfway {
			putRare(cell[:], float64(math.Float32frombits(bits)), 32)
			continue
		}
		sign := ' ' + uint64(bits>>31)*('-'-' ')
		fraction := spreadDigits(digits%1e8) | asciiZeros
		binary.LittleEndian.PutUint64(cell[:], sign|uint64('0'+digits/1e8)<<8|'.'<<16|fraction<<24)
		binary.LittleEndian.PutUint64(cell[8:], fraction>>40|d.suffix)
	}
}

// writeFloat64s scales each value to 17 digits as a sum of two float64, the first of which is whole.
func writeFloat64s(dst, src []byte) {
	const exponentBias, mostExponent = 1023, 126
	decades := allDecades()
	for i, value := range recast.Slice[float64](src) {
		cell, x := dst[i*float64Cell:][:float64Cell], math.Abs(value)
		exponent := int(math.Float64bits(x)>>52) - exponentBias
		if exponent < -mostExponent || exponent > mostExponent {
			putRare(cell, value, 64)
			continue
		}
		index := -lowestDecade + exponent*1233>>12
		index += 1 - int(math.Float64bits(x-decades[index+1].start)>>63)
		d := &decades[index]
		whole := float64(x * d.wideScale)
		rest := math.FMA(x, d.wideRest, math.FMA(x, d.wideScale, -whole))
		rounded := math.RoundToEven(rest)
		digits := uint64(int64(whole) + int64(rounded))
		if digits <= 1e16 || digits >= 1e17 || math.Abs(rounded-rest) > nearlyHalfway {
			putRare(cell, value, 64)
			continue
		}
		binary.LittleEndian.PutUint64(cell[17:], d.suffix)
		cell[0], cell[1] = ' ', ' '+byte(math.Float64bits(value)>>63)*('-'-' ')
		cell[2], cell[3] = '0'+byte(digits/1e16), '.'
		binary.LittleEndian.PutUint64(cell[4:], spreadDigits(uint32(digits/1e8%1e8))|asciiZeros)
		binary.LittleEndian.PutUint64(cell[12:], spreadDigits(uint32(digits%1e8))|asciiZeros)
	}
}

func putRare(cell []byte, x float64, size int) {
	var room [float64Cell]byte
	text := appendFloat(room[:0], x, size)
	blank(cell)
	copy(cell[len(cell)-1-len(text):], text)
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
