package codec

import "modelfs/internal/x86float"

// ggml's types in which a block has one scale, and a code stands for an integer.

func decodeQ4_0(dst []float32, b []byte) {
	var codes [32]byte
	unpack(codes[:], b[2:], 16, 4, 0)
	biased(8).scale(dst, codes[:], half(b))
}

func decodeQ4_1(dst []float32, b []byte) {
	var codes [32]byte
	unpack(codes[:], b[4:], 16, 4, 0)
	biased(0).scaleLess(dst, codes[:], half(b), x86float.Negated(half(b[2:])))
}

func decodeQ5_0(dst []float32, b []byte) {
	var codes [32]byte
	unpack(codes[:], b[6:], 16, 4, 0)
	unpackBits(codes[:], b[2:6], 4)
	biased(16).scale(dst, codes[:], half(b))
}

func decodeQ5_1(dst []float32, b []byte) {
	var codes [32]byte
	unpack(codes[:], b[8:], 16, 4, 0)
	unpackBits(codes[:], b[4:8], 4)
	biased(0).scaleLess(dst, codes[:], half(b), x86float.Negated(half(b[2:])))
}

func decodeQ8_0(dst []float32, b []byte) { signedBytes.scale(dst, b[2:], half(b)) }

// Q8_1 and Q8_K also store sums of their codes, which only dot products need.

func decodeQ8_1(dst []float32, b []byte) { signedBytes.scale(dst, b[4:], half(b)) }

func decodeQ8K(dst []float32, b []byte) { signedBytes.scale(dst, b[4:260], Floats(b)[0]) }

var signLevels = levels{-1, 1}

func decodeQ1_0(dst []float32, b []byte) {
	var codes [128]byte
	unpackBits(codes[:], b[2:], 0)
	signLevels.scale(dst, codes[:], half(b))
}

func decodeQ2_0(dst []float32, b []byte) {
	var codes [64]byte
	for i, four := range b[2:] {
		pairs := uint32(four) | uint32(four)<<12
		le.PutUint32(codes[4*i:], (pairs|pairs<<6)&0x03_03_03_03)
	}
	biased(1).scale(dst, codes[:], half(b))
}

func decodeTQ2_0(dst []float32, b []byte) {
	var codes [256]byte
	unpack(codes[:], b[:64], 32, 2, 0)
	biased(1).scale(dst, codes[:], half(b[64:]))
}

func decodeTQ1_0(dst []float32, b []byte) {
	var codes [256]byte
	unpackTrits(codes[:160], b[:32])
	unpackTrits(codes[160:240], b[32:48])
	unpackTrits(codes[240:], b[48:52])
	biased(1).scale(dst, codes[:], half(b[52:]))
}

// unpackTrits fills codes with the first base-3 digit of every byte in run, then
// the second, and so on. A byte is a fraction of 256: tripling it carries out a digit.
func unpackTrits(codes, run []byte) {
	const lowBytes = 0x00FF_00FF_00FF_00FF
	for i := 0; i < len(run); i += 4 {
		four := uint64(le.Uint32(run[i:]))
		fractions := (four | four<<24) & lowBytes // bytes 0, 2, 1 and 3, with room to carry
		for e := i; e < len(codes); e += len(run) {
			fractions *= 3
			digits := fractions >> 8 & lowBytes
			le.PutUint32(codes[e:], uint32(digits|digits>>24))
			fractions &= lowBytes
		}
	}
}
