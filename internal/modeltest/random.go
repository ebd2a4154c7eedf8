package modeltest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
)

// RandomGGUF returns a valid file with values of every type, awkward names, and plain, quantized
// and unknown tensor types. Its floats are never NaN, whose payload JSON does not keep.
func RandomGGUF(r *rand.Rand) GGUF {
	var file GGUF
	if r.IntN(2) == 0 {
		file.Alignment = 8 << r.IntN(8)
		file.Keys = []Key{{"general.alignment", uint32(file.Alignment)}}
	}
	for i := range r.IntN(12) {
		file.Keys = append(file.Keys, Key{randomText(r) + fmt.Sprint("k", i), randomValue(r, r.IntN(2) == 0, 3)})
	}
	// The ids of F32, F16, Q4_0, Q4_K, I8, I64, F64, BF16 and a fork's type, with block length and bytes.
	types := [][3]int{
		{0, 1, 4}, {1, 1, 2}, {2, 32, 18}, {12, 256, 144}, {24, 1, 1}, {27, 1, 8}, {28, 1, 8}, {30, 1, 2}, {150, 16, 7},
	}
	for i := range r.IntN(8) {
		typ := types[r.IntN(len(types))]
		t, blocks := GGUFTensor{Name: randomText(r) + fmt.Sprint("t", i), TypeID: uint32(typ[0])}, 1
		for range r.IntN(5) + min(typ[1]-1, 1) {
			dim := (r.IntN(16) + 4) / 5 // seldom 0
			t.Shape, blocks = append(t.Shape, uint64(dim)), blocks*dim
		}
		if len(t.Shape) > 0 {
			t.Shape[len(t.Shape)-1] *= uint64(typ[1])
		}
		t.Data = randomSlice(blocks*typ[2], func() byte { return byte(r.Uint32()) })
		file.Tensors = append(file.Tensors, t)
	}
	return file
}

func randomText(r *rand.Rand) string {
	pieces := []string{
		"a", ".", "/", "%", "%2F", "-", " ", `"`, `\`, "\n", "\x00", "\xff", "é", "\u202e", "NaN", ",", "]",
	}
	text := strings.Join(randomSlice(r.IntN(4), func() string { return pieces[r.IntN(len(pieces))] }), "")
	if r.IntN(100) == 0 {
		return strings.Repeat(text, 120)
	}
	return text
}

func randomSlice[T any](length int, next func() T) []T {
	slice := make([]T, length)
	for i := range slice {
		slice[i] = next()
	}
	return slice
}

func randomValue(r *rand.Rand, array bool, depth int) any {
	if array && depth > 0 && r.IntN(5) == 0 {
		return randomSlice(r.IntN(3), func() any { return randomValue(r, true, depth-1) })
	}
	length := -1
	if array {
		length = []int{0, 1, 3, 3, 1024, 1025, 2048}[r.IntN(7)]
	}
	bits := func() uint64 { return []uint64{0, math.MaxUint64, 1 << 63, r.Uint64(), r.Uint64()}[r.IntN(5)] }
	float := func(limit int) float64 {
		ordinary := math.Ldexp(r.NormFloat64(), r.IntN(2*limit)-limit)
		return []float64{math.Inf(-1), math.Copysign(0, -1), ordinary}[min(r.IntN(9), 2)]
	}
	return []func(int) any{
		maker(func() uint8 { return uint8(bits() >> 56) }), maker(func() int8 { return int8(bits() >> 56) }),
		maker(func() uint16 { return uint16(bits() >> 48) }), maker(func() int16 { return int16(bits() >> 48) }),
		maker(func() uint32 { return uint32(bits() >> 32) }), maker(func() int32 { return int32(bits() >> 32) }),
		maker(bits), maker(func() int64 { return int64(bits()) }),
		maker(func() float32 { return float32(float(150)) }), maker(func() float64 { return float(1075) }),
		maker(func() bool { return r.IntN(2) == 0 }), maker(func() string { return randomText(r) }),
	}[r.IntN(12)](length)
}

// maker returns what makes a slice of some length, or one value if that is negative.
func maker[T any](next func() T) func(length int) any {
	return func(length int) any {
		if length < 0 {
			return next()
		}
		return randomSlice(length, next)
	}
}
