package vector

//go:generate go run -C ../../../internal/kernelgen ./groups -pkg vector -out ../../formats/internal/vector/groups_amd64.s -stubs ../../formats/internal/vector/groups_amd64.go

import (
	"encoding/binary"

	"modelfs/internal/cpulevel"
	"modelfs/internal/recast"
)

// groupKernels are those of one level for [Fields] and [Groups]. Each takes a
// positive multiple of groupStep values.
type groupKernels struct {
	unpackStream func(dst []float32, src []byte, bits, flip, offset uint32)
	lookUpStream func(dst []float32, src []byte, bits, flip uint32, levels []float32)
	unpackWords  func(dst []float32, low, high []byte, bits, shift, offset uint32)
	scaleRuns    func(values []float32, groupLen int, scales, zeros, biases []float32, zeroStride, biasStride int)
	scaleEach    func(values, scales, zeros []float32)

	scaleIndexed, scaleIndexedOneZero func(values []float32, index []byte, scales, zeros []float32)

	hadamardNear                 func(values []float32, norm float32)
	hadamardByFours, hadamardFar func(values []float32, step int)
}

const (
	groupStep = 16
	// streamLoad is how many bytes a kernel reads to get at the next eight or more fields.
	streamLoad = 16
)

var groupKernelsAt cpulevel.Table[*groupKernels]

// Fields describes codes that are packed without gaps, from the lowest bit of a byte up.
type Fields struct {
	// Bits is the width of a code, 1 to 8.
	Bits int
	// Swapped puts each even code after the odd one that follows it. With 4 bits,
	// that is the high nibble first.
	Swapped bool
	// A code's value is the code less Offset or, if there are Levels, its entry in those.
	Offset int
	Levels []float32
}

// Unpack writes the values of the codes in src to dst, starting with code number first.
func (f Fields) Unpack(dst []float32, src []byte, first int) {
	flip := 0
	if f.Swapped {
		flip = 1
	}
	kernels := groupKernelsAt[cpulevel.Current()]
	// A kernel starts on a whole byte, which every eighth code does.
	head := min(-first&7, len(dst))
	start := (first + head) / 8 * f.Bits
	n := min(len(dst)-head, (len(src)-start-streamLoad)/f.Bits*8) &^ (groupStep - 1)
	switch {
	case kernels == nil || n <= 0 || f.Levels != nil && f.Bits != 4:
		head, n = 0, 0
	case f.Levels == nil:
		kernels.unpackStream(recast.Unescaped(dst[head:][:n]), recast.Unescaped(src[start:]),
			uint32(f.Bits), uint32(flip), uint32(f.Offset))
	default:
		kernels.lookUpStream(recast.Unescaped(dst[head:][:n]), recast.Unescaped(src[start:]), 4, uint32(flip),
			recast.Unescaped(f.Levels[:16]))
	}
	f.unpackPortably(dst[:head], src, first, flip)
	f.unpackPortably(dst[head+n:], src, first+head+n, flip)
}

func (f Fields) unpackPortably(dst []float32, src []byte, first, flip int) {
	bits, mask := uint(f.Bits), uint64(1)<<f.Bits-1
	for len(dst) > 0 {
		// Eight codes are a whole number of bytes, and fit in a word.
		var eight uint64
		if rest := src[first/8*f.Bits:]; len(rest) >= 8 {
			eight = binary.LittleEndian.Uint64(rest)
		} else {
			var padded [8]byte
			copy(padded[:], rest)
			eight = binary.LittleEndian.Uint64(padded[:])
		}
		skip := first & 7
		run := dst[:min(8-skip, len(dst))]
		for i := range run {
			code := int(eight >> (uint((skip+i)^flip) * bits & 63) & mask)
			if f.Levels != nil {
				run[i] = f.Levels[code]
			} else {
				run[i] = float32(code - f.Offset)
			}
		}
		dst, first = dst[len(run):], first+len(run)
	}
}

// UnpackWords writes one value to dst for each 32-bit word of low: that of the code which starts
// at bit shift. A code that runs past the end of its word goes on in the matching word of high.
// Swapped and Levels do not apply.
func (f Fields) UnpackWords(dst []float32, low, high []byte, shift int) {
	low, high = low[:4*len(dst)], high[:4*len(dst)]
	done := 0
	if kernels := groupKernelsAt[cpulevel.Current()]; kernels != nil && len(dst) >= groupStep {
		done = len(dst) &^ (groupStep - 1)
		kernels.unpackWords(recast.Unescaped(dst[:done]), recast.Unescaped(low), recast.Unescaped(high),
			uint32(f.Bits), uint32(shift), uint32(f.Offset))
	}
	lows, highs, mask := recast.Slice[uint32](low), recast.Slice[uint32](high), 1<<f.Bits-1
	for i := done; i < len(dst); i++ {
		both := uint64(highs[i])<<32 | uint64(lows[i])
		dst[i] = float32(int(both>>(shift&31))&mask - f.Offset)
	}
}
