package reduce

import (
	"unsafe"

	"modelfs/internal/cpulevel"
)

func init() {
	kernelsByLevel[cpulevel.AVX2] = assembled(differenceAVX2, weightedAVX2, momentsAVX2, binsAVX2)
	kernelsByLevel[cpulevel.AVX512] = assembled(differenceAVX512, weightedAVX512, momentsAVX512, binsAVX512)
}

// assembled adapts kernels that know their results only as rows of lanes.
func assembled(
	difference func(*[7][lanes]uint64, []float32, []float32),
	weighted func(*[2][lanes]uint64, []float32, []float32, []float32),
	moments func(*[6][lanes]uint64, []float32, float64),
	bins func([]byte, []float32, float64),
) kernelSet {
	return kernelSet{
		func(out *differenceLanes, a, b []float32) {
			difference((*[7][lanes]uint64)(unsafe.Pointer(out)), a, b[:len(a)])
		},
		func(out *weightedLanes, a, b, weights []float32) {
			weighted((*[2][lanes]uint64)(unsafe.Pointer(out)), a, b[:len(a)], weights[:len(a)])
		},
		func(out *momentLanes, values []float32, origin float64) {
			moments((*[6][lanes]uint64)(unsafe.Pointer(out)), values, origin)
		},
		func(out []byte, values []float32, factor float64) { bins(out[:len(values)], values, factor) },
	}
}
