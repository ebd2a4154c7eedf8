package codec

import "modelfs/internal/cpulevel"

// A conversion is a row of the generated list of kernels.
type conversion struct {
	from         string
	to           target
	avx2, avx512 kernel
}

func init() {
	for _, c := range generated {
		from, _ := ByName(c.from)
		from.kernels[c.to] = cpulevel.Table[kernel]{cpulevel.AVX2: c.avx2, cpulevel.AVX512: c.avx512}
	}
}
