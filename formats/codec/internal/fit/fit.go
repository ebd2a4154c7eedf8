// Package fit holds the steps of ggml's encoders, each for sixteen independent lanes at once.
//
// Rounding makes the order of a sum matter, so one block cannot be spread over a vector. Sixteen
// blocks side by side can: each lane then does exactly what ggml does to its block. The steps are
// written in internal/kernelgen/fit, which generates both the assembly and the portable kernels.go.
package fit

import (
	"modelfs/internal/cpulevel"
)

//go:generate go run -C ../../../../internal/kernelgen ./fit -pkg fit -package ../../formats/codec/internal/fit -out ../../formats/codec/internal/fit/kernels_amd64.s -stubs ../../formats/codec/internal/fit/kernels_amd64.go

// The size of a [Tile].
const (
	Lanes   = 16
	LaneLen = 256
	TileLen = Lanes * LaneLen
)

// Negligible is the magnitude below which ggml takes a group for all zeros.
const Negligible = 1e-15

// A Vector is one number of each lane.
type Vector = [Lanes]float32

// A Tile is sixteen runs of values, one in each lane.
type Tile = [LaneLen]Vector

// Gather puts each run of [LaneLen] values in a lane.
func Gather(tile *Tile, values *[TileLen]float32) { gatherAt[cpulevel.Current()](tile, values) }

var gatherAt = [cpulevel.AVX512 + 1]func(*Tile, *[TileLen]float32){
	func(tile *Tile, values *[TileLen]float32) {
		for i, v := range values {
			tile[i%LaneLen][i/LaneLen] = v
		}
	},
}

// Scatter is the inverse of [Gather] for whole numbers, of which it keeps the low byte.
func Scatter(codes *[TileLen]byte, tile *Tile) { scatterAt[cpulevel.Current()](codes, tile) }

var scatterAt = [cpulevel.AVX512 + 1]func(*[TileLen]byte, *Tile){
	func(codes *[TileLen]byte, tile *Tile) {
		for i := range codes {
			codes[i] = byte(int32(tile[i%LaneLen][i/LaneLen]))
		}
	},
}
