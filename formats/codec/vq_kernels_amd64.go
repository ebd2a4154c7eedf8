package codec

import "modelfs/internal/cpulevel"

func init() {
	gatherKernels[cpulevel.AVX2], gatherKernels[cpulevel.AVX512] = gatherAVX2, gatherAVX512
	addScaledKernels[cpulevel.AVX2], addScaledKernels[cpulevel.AVX512] = addScaledAVX2, addScaledAVX512
}
