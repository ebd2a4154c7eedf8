package codec

import "modelfs/internal/x86float"

// ggml's K types: 256 codes in groups of 16 or 32, each group with a small
// integer that multiplies the block's scale.

func decodeQ2K(dst []float32, b []byte) {
	var codes [256]byte
	unpack(codes[:], b[16:80], 32, 2, 0)
	d, dmin := half(b[80:]), half(b[82:])
	for g, s := range b[:16] {
		scale, minimum := x86float.Product(d, float32(s&15)), x86float.Product(dmin, float32(s>>4))
		biased(0).scaleLess(dst[16*g:], codes[16*g:][:16], scale, minimum)
	}
}

func decodeQ3K(dst []float32, b []byte) {
	var codes [256]byte
	unpack(codes[:], b[32:96], 32, 2, 0)
	unpack(codes[:], b[:32], 32, 1, 2)
	d := half(b[108:])
	for g := range 16 {
		low, high := field(b[96+g%8:], 4, g/8), field(b[104+g%4:], 2, g/4)
		biased(4).scale(dst[16*g:], codes[16*g:][:16], x86float.Product(d, float32(low+16*high-32)))
	}
}

func decodeQ4K(dst []float32, b []byte) {
	var codes [256]byte
	unpack(codes[:], b[16:], 32, 4, 0)
	scaleSixBitGroups(dst, &codes, b)
}

func decodeQ5K(dst []float32, b []byte) {
	var codes [256]byte
	unpack(codes[:], b[48:], 32, 4, 0)
	unpack(codes[:], b[16:48], 32, 1, 4)
	scaleSixBitGroups(dst, &codes, b)
}

// scaleSixBitGroups applies the header of Q4_K and Q5_K: two halves, then twelve
// bytes that hold a six-bit scale and minimum for each of eight groups.
func scaleSixBitGroups(dst []float32, codes *[256]byte, header []byte) {
	d, dmin := half(header), half(header[2:])
	for g := range 8 {
		s, m := sixBitPair(header, g)
		scale, minimum := x86float.Product(d, float32(s)), x86float.Product(dmin, float32(m))
		biased(0).scaleLess(dst[32*g:], codes[32*g:][:32], scale, minimum)
	}
}

func sixBitPair(header []byte, g int) (scale, minimum byte) {
	if g < 4 {
		return header[4+g] & 63, header[8+g] & 63
	}
	return header[8+g]&15 | header[g]>>6<<4, header[8+g]>>4 | header[4+g]>>6<<4
}

func decodeQ6K(dst []float32, b []byte) {
	var codes [256]byte
	unpack(codes[:], b[:128], 64, 4, 0)
	unpack(codes[:], b[128:192], 32, 2, 4)
	d := half(b[208:])
	for g, s := range b[192:208] {
		biased(32).scale(dst[16*g:], codes[16*g:][:16], x86float.Product(d, signedBytes[s]))
	}
}
