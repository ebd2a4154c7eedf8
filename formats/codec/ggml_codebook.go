package codec

import "math/bits"

// ggml's types in which an index picks four or eight codes from a codebook.
// The tables are in ggml_grids.go.

func decodeIQ2XXS(dst []float32, b []byte) {
	d := half(b)
	for g := range 8 {
		var codes [32]byte
		indices, extra := b[2+8*g:][:4], le.Uint32(b[6+8*g:])
		for i, index := range indices {
			le.PutUint64(codes[8*i:], withSigns(gridIQ2XXS[index], evenSigns[extra>>(7*i)&127]))
		}
		signedBytes.scale(dst[32*g:], codes[:], oddMultiple(d/8, int(extra>>28)))
	}
}

func decodeIQ2XS(dst []float32, b []byte) {
	var codes [256]byte
	for i := range 32 {
		x := le.Uint16(b[2+2*i:])
		le.PutUint64(codes[8*i:], withSigns(gridIQ2XS[x&511], evenSigns[x>>9]))
	}
	scaleOddGroups(dst, &codes, half(b)/8, b[66:])
}

func decodeIQ2S(dst []float32, b []byte) {
	var codes [256]byte
	for i, low := range b[2:34] {
		index := int(low) + 256*field(b[66:], 2, i)
		le.PutUint64(codes[8*i:], withSigns(gridIQ2S[index], signMask(b[34+i])))
	}
	scaleOddGroups(dst, &codes, half(b)/8, b[74:])
}

func decodeIQ3XXS(dst []float32, b []byte) {
	d := half(b)
	for g := range 8 {
		var codes [32]byte
		indices, extra := b[2+8*g:][:8], le.Uint32(b[66+4*g:])
		for i := range 4 {
			eight := uint64(gridIQ3XXS[indices[2*i]]) | uint64(gridIQ3XXS[indices[2*i+1]])<<32
			le.PutUint64(codes[8*i:], withSigns(eight, evenSigns[extra>>(7*i)&127]))
		}
		signedBytes.scale(dst[32*g:], codes[:], oddMultiple(d/4, int(extra>>28)))
	}
}

func decodeIQ3S(dst []float32, b []byte) {
	var codes [256]byte
	for i, signs := range b[74:106] {
		high := field(b[66:], 2, i)
		first, second := int(b[2+2*i])+256*(high&1), int(b[3+2*i])+256*(high>>1)
		eight := uint64(gridIQ3S[first]) | uint64(gridIQ3S[second])<<32
		le.PutUint64(codes[8*i:], withSigns(eight, signMask(signs)))
	}
	scaleOddGroups(dst, &codes, half(b), b[106:])
}

// iq1Levels are -1, 0 and 1 moved up by an eighth and, from code 4, down.
var iq1Levels = levels{-0.875, 0.125, 1.125, 4: -1.125, -0.125, 0.875}

func decodeIQ1S(dst []float32, b []byte) {
	d := half(b)
	for g := range 8 {
		var codes [32]byte
		extra := int(le.Uint16(b[34+2*g:]))
		down := uint64(extra>>15) * 4 * eachByte
		for i, low := range b[2+4*g:][:4] {
			le.PutUint64(codes[8*i:], gridIQ1[int(low)+256*(extra>>(3*i)&7)]|down)
		}
		iq1Levels.scale(dst[32*g:], codes[:], oddMultiple(d, extra>>12&7))
	}
}

func decodeIQ1M(dst []float32, b []byte) {
	var codes [256]byte
	for i, low := range b[:32] {
		extra := field(b[32:], 4, i)
		down := uint64(extra>>3) * 4 * eachByte
		le.PutUint64(codes[8*i:], gridIQ1[int(low)+256*(extra&7)]|down)
	}
	// Four words each hold four group scales and, on top, a nibble of the block's.
	d := half([]byte{b[49]>>4 | b[51]&0xF0, b[53]>>4 | b[55]&0xF0})
	for g := range 16 {
		s := le.Uint16(b[48+g/4*2:]) >> (g % 4 * 3) & 7
		iq1Levels.scale(dst[16*g:], codes[16*g:][:16], oddMultiple(d, int(s)))
	}
}

// oddMultiple needs no help with NaNs, since its factor is never zero.
func oddMultiple(d float32, s int) float32 { return d * float32(2*s+1) }

// scaleOddGroups splits signed codes into one group for each nibble of scales.
func scaleOddGroups(dst []float32, codes *[256]byte, d float32, scales []byte) {
	n := len(codes) / (2 * len(scales))
	for g := range 2 * len(scales) {
		signedBytes.scale(dst[n*g:], codes[n*g:][:n], oddMultiple(d, field(scales, 4, g)))
	}
}

// signMask has 0xFF in byte k if bit k of signs is set.
func signMask(signs byte) uint64 { return spreadBits(signs) * 0xFF }

// withSigns negates the bytes that mask covers. None may be zero, or it would carry.
func withSigns(magnitudes, mask uint64) uint64 { return magnitudes ^ mask + mask&eachByte }

// evenSigns holds the masks for seven stored signs, and an eighth that makes
// the count of negatives even.
var evenSigns = func() (masks [128]uint64) {
	for seven := range byte(128) {
		masks[seven] = signMask(seven | byte(bits.OnesCount8(seven))<<7)
	}
	return masks
}()
