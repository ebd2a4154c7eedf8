package fermion

func init() {
	avx2 = vectorKernels{countZerosAVX2, expandTritsAVX2, markHiAVX2, lookUpAVX2, translateAVX2, unpackInt6AVX2}
}
