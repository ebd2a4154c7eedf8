package codec

import "modelfs/internal/cpulevel"

func init() {
	for _, t := range table {
		t.kernels[cpulevel.AVX2], t.kernels[cpulevel.AVX512] = vectorDecoders(t.Name)
	}
	toF16.kernels = byLevel[narrowFunc]{cpulevel.AVX2: narrowF16AVX2, cpulevel.AVX512: narrowF16AVX512}
	toBF16.kernels = byLevel[narrowFunc]{cpulevel.AVX2: narrowBF16AVX2, cpulevel.AVX512: narrowBF16AVX512}
	scaleKernels = byLevel[scaleFunc]{cpulevel.AVX2: scaleAVX2, cpulevel.AVX512: scaleAVX512}
}
