package vector

import "modelfs/internal/cpulevel"

func init() {
	productKernelsAt = cpulevel.Table[*productKernels]{
		cpulevel.AVX2:   {addProduct4AVX2, addProduct1AVX2, addTimesAVX2, sumSquaresAVX2},
		cpulevel.AVX512: {addProduct4AVX512, addProduct1AVX512, addTimesAVX512, sumSquaresAVX2},
	}
}
