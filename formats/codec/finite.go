package codec

import (
	"encoding/binary"

	"modelfs/internal/cpulevel"
	"modelfs/internal/recast"
)

//go:generate go run -C ../../internal/kernelgen ./finite -pkg codec -out ../../formats/codec/finite_amd64.s -stubs ../../formats/codec/finite_amd64.go

// finiteStep is how many bytes a kernel of [AllFinite] takes at a time.
const finiteStep = 256

var finiteKernels cpulevel.Table[func(values []byte, exponents, ones uint64) bool]

// AllFinite reports whether there is no infinity and no NaN among values of type F32, F16 or BF16.
func AllFinite(typ *Type, values []byte) bool {
	// In those all bits of the exponent are set, so adding one to it carries into the place of the sign.
	var exponents, ones uint64
	switch typ {
	case F16:
		exponents, ones = 0x7c007c007c007c00, 0x0400040004000400
	case BF16:
		exponents, ones = 0x7f807f807f807f80, 0x0080008000800080
	default:
		exponents, ones = 0x7f8000007f800000, 0x0080000000800000
	}
	if run := finiteKernels[cpulevel.Current()]; run != nil {
		done := len(values) &^ (finiteStep - 1)
		if !run(recast.Unescaped(values[:done]), exponents, ones) {
			return false
		}
		values = values[done:]
	}
	sum := func(p []byte) uint64 { return binary.LittleEndian.Uint64(p)&exponents + ones }
	sums := func(p *[32]byte) uint64 { return sum(p[:]) | sum(p[8:]) | sum(p[16:]) | sum(p[24:]) }
	var carries uint64
	for ; len(values) >= 32; values = values[32:] {
		carries |= sums((*[32]byte)(values))
	}
	var tail [32]byte
	copy(tail[:], values)
	return (carries|sums(&tail))&(exponents+ones) == 0
}
