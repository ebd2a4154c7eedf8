package codec

import "modelfs/internal/cpulevel"

//go:generate go run -C ../../internal/kernelgen ./blocks -pkg codec -out ../../formats/codec/blocks_amd64.s -stubs ../../formats/codec/blocks_amd64.go -index ../../formats/codec/blocks_index_amd64.go

// A kernel converts all of src, a whole number of steps, and trusts dst to have room.
type kernel func(dst, src []byte)

// kernelStep is how many elements a kernel takes at a time, unless a block has more.
const kernelStep = 32

// A target is a type that kernels write.
type target int

const (
	toF32 target = iota
	toF16
	toBF16
)

var targetBytes = [...]int{toF32: 4, toF16: 2, toBF16: 2}

// byLevel holds a function's kernels. It is nil where there is none, as at the portable level.
type byLevel[F any] [cpulevel.AVX512 + 1]F

// accelerate converts as much as a kernel can, which may be nothing, and returns
// what is left for portable code.
func (t *Type) accelerate(to target, dst, src []byte) (dstLeft, srcLeft []byte) {
	run := t.kernels[to][cpulevel.Current()]
	if run == nil {
		return dst, src
	}
	left := len(dst) / targetBytes[to] % kernelStep
	written, read := len(dst)-left*targetBytes[to], len(src)
	if left > 0 {
		read -= int(t.Size(int64(left)))
	}
	run(unescaped(dst[:written]), unescaped(src[:read]))
	return dst[written:], src[read:]
}

// Kernels names the code that this process decodes with: "avx512", "avx2" or "portable".
func Kernels() string { return cpulevel.Current().String() }
