package codec

import (
	"modelfs/internal/cpulevel"
	"modelfs/internal/recast"
)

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
	run(recast.Unescaped(dst[:written]), recast.Unescaped(src[:read]))
	return dst[written:], src[read:]
}
