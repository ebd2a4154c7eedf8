package codec

import "modelfs/internal/x86float"

// Every quantized type comes down to groups of small codes that share a scale.
// A decoder unpacks the codes to one byte each, then hands each group to a
// method of levels.

// levels holds the unscaled value of each code. All are finite.
type levels [256]float32

const maxBias = 32

var integers, signedBytes = func() (ramp [maxBias + 256]float32, signed levels) {
	for i := range ramp {
		ramp[i] = float32(i - maxBias)
	}
	for i := range signed {
		signed[i] = float32(int8(i))
	}
	return ramp, signed
}()

// biased returns the levels in which a code stands for itself less bias.
func biased(bias int) *levels { return (*levels)(integers[maxBias-bias:]) }

// scale sets dst to s * level, for a multiple of 8 codes.
func (l *levels) scale(dst []float32, codes []byte, s float32) {
	if !x86float.IsFinite(s) {
		for i, c := range codes {
			dst[i] = x86float.Product(s, l[c])
		}
		return
	}
	for i := 0; i+8 <= len(codes); i += 8 {
		d, c := (*[8]float32)(dst[i:]), (*[8]byte)(codes[i:])
		d[0], d[1], d[2], d[3] = s*l[c[0]], s*l[c[1]], s*l[c[2]], s*l[c[3]]
		d[4], d[5], d[6], d[7] = s*l[c[4]], s*l[c[5]], s*l[c[6]], s*l[c[7]]
	}
}

// scaleLess sets dst to s * level - m, for a multiple of 8 codes. The product
// must be exact, so that it does not matter whether the compiler fuses the two.
func (l *levels) scaleLess(dst []float32, codes []byte, s, m float32) {
	if !x86float.IsFinite(s) || !x86float.IsFinite(m) {
		for i, c := range codes {
			dst[i] = x86float.Difference(x86float.Product(s, l[c]), m)
		}
		return
	}
	for i := 0; i+8 <= len(codes); i += 8 {
		d, c := (*[8]float32)(dst[i:]), (*[8]byte)(codes[i:])
		d[0], d[1], d[2], d[3] = s*l[c[0]]-m, s*l[c[1]]-m, s*l[c[2]]-m, s*l[c[3]]-m
		d[4], d[5], d[6], d[7] = s*l[c[4]]-m, s*l[c[5]]-m, s*l[c[6]]-m, s*l[c[7]]-m
	}
}
