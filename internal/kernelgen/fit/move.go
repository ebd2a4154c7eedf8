package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/internal/kernelgen/simd"
)

// This file has the kernels that move values into lanes and codes out of them. Both go by squares
// of four lanes and four words, one in each 128 bits of a register.

// laneLen is the number of values in a lane.
const laneLen = 256

func (t *vector) transposeSquares(rows [4]Op) [4]Op {
	low01, high01 := t.binary(VUNPCKLPS, rows[0], rows[1]), t.binary(VUNPCKHPS, rows[0], rows[1])
	low23, high23 := t.binary(VUNPCKLPS, rows[2], rows[3]), t.binary(VUNPCKHPS, rows[2], rows[3])
	return [4]Op{
		t.binary(VUNPCKLPD, low01, low23), t.binary(VUNPCKHPD, low01, low23),
		t.binary(VUNPCKLPD, high01, high23), t.binary(VUNPCKHPD, high01, high23),
	}
}

func gather(level simd.Level) {
	level.Begin("gather", "func(tile *[256][16]float32, values *[4096]float32)")
	t := &vector{Level: level}
	tile, values := Mem{Base: Load(Param("tile"), GP64())}, Mem{Base: Load(Param("values"), GP64())}
	var insert any = VINSERTF128
	if level == simd.AVX512 {
		insert = VINSERTF32X4
	}
	t.countTo(U32(4*laneLen), 16, func(offset reg.Register) {
		for first := 0; first < 16; first += level.Lanes() {
			var rows [4]Op
			for row := range rows {
				rows[row] = t.inRegister(t.bits(0))
				for square := range level.Lanes() / 4 {
					from := values.Offset(4*laneLen*(first+4*square+row)).Idx(offset, 1)
					rows[row] = t.emit(insert, U8(square), from, rows[row])
				}
			}
			for i, column := range t.transposeSquares(rows) {
				VMOVUPS(column, tile.Offset(i*vectorBytes+4*first))
			}
		}
		ADDQ(U32(4*vectorBytes), tile.Base)
	})
	simd.Return()
}

func scatter(level simd.Level) {
	level.Begin("scatter", "func(codes *[4096]byte, tile *[256][16]float32)")
	t := &vector{Level: level}
	codes, tile := Mem{Base: Load(Param("codes"), GP64())}, Mem{Base: Load(Param("tile"), GP64())}
	t.countTo(U32(laneLen), 16, func(offset reg.Register) {
		for first := 0; first < 16; first += level.Lanes() {
			var words [4]Op
			for i := range words {
				words[i] = t.fourCodes(tile.Offset(4*i*vectorBytes + 4*first))
			}
			for row, sixteen := range t.transposeSquares(words) {
				for square := range level.Lanes() / 4 {
					to := codes.Offset(laneLen*(first+4*square+row)).Idx(offset, 1)
					if level == simd.AVX512 {
						VEXTRACTF32X4(U8(square), sixteen, to)
					} else {
						VEXTRACTF128(U8(square), sixteen, to)
					}
				}
			}
		}
		ADDQ(U32(16*vectorBytes), tile.Base)
	})
	simd.Return()
}

// fourCodes returns the low bytes of four vectors of whole numbers, as one word in each lane.
func (t *vector) fourCodes(first Mem) Op {
	word := t.binary(VANDPS, t.emit(VCVTTPS2DQ, first), t.bits(0xFF))
	for i := 1; i < 4; i++ {
		code := t.binary(VANDPS, t.emit(VCVTTPS2DQ, first.Offset(i*vectorBytes)), t.bits(0xFF))
		word = t.binary(VORPS, word, t.emit(VPSLLD, U8(8*i), code))
	}
	return word
}
