package vector

import "modelfs/internal/cpulevel"

func init() {
	gatherKernels[cpulevel.AVX2], gatherKernels[cpulevel.AVX512] = gatherAVX2, gatherAVX512
	scaleKernels[cpulevel.AVX2], scaleKernels[cpulevel.AVX512] = scaleAVX2, scaleAVX512
	addScaledKernels[cpulevel.AVX2], addScaledKernels[cpulevel.AVX512] = addScaledAVX2, addScaledAVX512
	groupKernelsAt = cpulevel.Table[*groupKernels]{
		cpulevel.AVX2: {
			unpackStreamAVX2, lookUpStreamAVX2, unpackWordsAVX2,
			scaleRunsAVX2, scaleEachAVX2, scaleIndexedAVX2, scaleIndexedOneZeroAVX2,
			hadamardNearAVX2, hadamardByFoursAVX2, hadamardFarAVX2,
		},
		cpulevel.AVX512: {
			unpackStreamAVX512, lookUpStreamAVX512, unpackWordsAVX512,
			scaleRunsAVX512, scaleEachAVX512, scaleIndexedAVX512, scaleIndexedOneZeroAVX512,
			hadamardNearAVX512, hadamardByFoursAVX512, hadamardFarAVX512,
		},
	}
}
