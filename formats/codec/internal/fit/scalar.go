package fit

import "math"

// This file has the operations of the generator's language that Go lacks, or defines otherwise for NaN.

var minusZero = math.Float32frombits(1 << 31)

// Nearest is ggml's nearest_int. It rounds to even within 2^22; NaN gives 0, and either Inf -2^22.
func Nearest(v float32) int32 { return int32(math.Float32bits(v+12582912)&(1<<23-1)) - 1<<22 }

func sqrt(v float32) float32 { return float32(math.Sqrt(float64(v))) }

func abs(v float32) float32 { return math.Float32frombits(math.Float32bits(v) &^ (1 << 31)) }

func lesser(a, b float32) float32 {
	if a < b {
		return a
	}
	return b
}

func greater(a, b float32) float32 {
	if a > b {
		return a
	}
	return b
}

func lowByte(v float32) float32 {
	if abs(v) < 1<<31 {
		return float32(int32(v) & 0xFF)
	}
	return 0
}

func roundAway(v float32) float32 {
	const almostHalf = 0x3EFF_FFFF
	return lowByte(v + math.Float32frombits(almostHalf|math.Float32bits(v)&(1<<31)))
}

// search counts the thresholds that v is not below, without a branch that could be mispredicted.
func search(v float32, thresholds *[15]float32) int {
	count := 8 - 8*oneIf(v < thresholds[7])
	count += 4 - 4*oneIf(v < thresholds[count+3])
	count += 2 - 2*oneIf(v < thresholds[count+1])
	return count + 1 - oneIf(v < thresholds[count])
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
