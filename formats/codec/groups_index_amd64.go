package codec

import "modelfs/internal/cpulevel"

func init() {
	groupKernelsAt = byLevel[*groupKernels]{
		cpulevel.AVX2: {
			unpackStreamAVX2, lookUpStreamAVX2, unpackWordsAVX2,
			scaleRunsAVX2, scaleIndexedAVX2, scaleIndexedOneZeroAVX2,
		},
		cpulevel.AVX512: {
			unpackStreamAVX512, lookUpStreamAVX512, unpackWordsAVX512,
			scaleRunsAVX512, scaleIndexedAVX512, scaleIndexedOneZeroAVX512,
		},
	}
}
