package codec

import "modelfs/internal/cpulevel"

func init() {
	finiteKernels[cpulevel.AVX2], finiteKernels[cpulevel.AVX512] = allFiniteAVX2, allFiniteAVX512
}
