package codec

import (
	"math"

	"modelfs/formats/codec/internal/fit"
	"modelfs/internal/x86float"
)

// The encoders of the types in which a four-bit code picks one of sixteen uneven levels.

var iq4Trials = trials(-7, 1, 14, iq4Levels[0])

// fitIQ4 finds the scale of each group of 32. With an imatrix, the weights depend on the whole block.
func (t *tile) fitIQ4(blockLen int) {
	t.eachGroup(32, func(g group) {
		start := 32 * g.number
		if !t.isWeighted() {
			fit.WeighBySquare(g.weights, g.x)
		} else {
			if start%blockLen == 0 {
				fit.SumSquares(&t.variance, t.x[start:][:blockLen])
				for lane := range t.variance {
					t.variance[lane] *= 2 / float32(blockLen)
				}
			}
			t.weigh(g)
		}
		fit.ScaleIQ4(g.x, g.weights, g.scale, iq4Trials)
	})
}

func (t *tile) roundToIQ4() {
	t.eachGroup(32, func(g group) { fit.NearestIQ4(g.codes, g.x, g.scale) })
}

func encodeIQ4NL(dst []byte, t *tile) {
	t.fitIQ4(32)
	t.roundToIQ4()
	t.eachBlock(dst, 32, func(b, codes []byte, lane, g int) {
		t.putHalf(b, t.scales[g][lane])
		packNibbles(b[2:], codes)
	})
}

func encodeIQ4XS(dst []byte, t *tile) {
	t.fitIQ4(256)
	fit.Peak(&t.scale, t.scales[:8])
	eachRun(dst, func(b []byte, lane int) {
		d := -t.scale[lane] / 32
		t.putHalf(b, d)
		var inverse float32
		if d != 0 {
			inverse = 1 / d
		}
		for g := range 8 {
			level := min(max(fit.Nearest(float32(inverse*t.scales[g][lane])), -32), 31)
			t.scales[g][lane] = d * float32(level)
			putField(b[4:], 4, g, byte(level+32))
			putField(b[2:], 2, g, byte(level+32)>>4)
		}
	})
	t.roundToIQ4()
	t.eachBlock(dst, 256, func(b, codes []byte, _, _ int) { pack(b[8:], codes, 16, 4, 0) })
}

func encodeMXFP4(dst []byte, t *tile) {
	t.eachGroup(32, func(g group) {
		fit.Peak(g.scale, g.x)
		for lane, peak := range g.scale {
			t.scale[lane] = mxfp4Scales[mxfp4Exponent(peak)]
		}
		fit.NearestFP4(g.codes, g.x, &t.scale)
	})
	t.eachBlock(dst, 32, func(b, codes []byte, lane, g int) {
		b[0] = mxfp4Exponent(t.scales[g][lane])
		t.overflowed = t.overflowed || b[0] == math.MaxUint8
		packNibbles(b[1:], codes)
	})
}

// mxfp4Exponent returns floor(log2 |peak|) + 125 as a byte. ggml takes the logarithm in float32,
// where that of a number just below a power of two rounds up to a whole number.
func mxfp4Exponent(peak float32) byte {
	const mantissa, nearlyTwo = 1<<23 - 1, 1<<23 - 256
	bits := math.Float32bits(peak) &^ x86float.SignBit
	switch {
	case bits == 0:
		return 0
	case bits > mantissa && bits&mantissa < nearlyTwo:
		return byte(bits>>23) - 2
	}
	logarithm := float32(math.Log2(float64(math.Float32frombits(bits))))
	return byte(int(math.Floor(float64(logarithm))) + 125)
}
