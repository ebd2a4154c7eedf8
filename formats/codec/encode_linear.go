package codec

import (
	"math"

	"modelfs/formats/codec/internal/fit"
)

// The encoders of the types in which a block has one scale.

// A linear type has codes below 2*half. Its trials are for use with an imatrix.
type linear struct {
	half                    float32
	peakTrials, rangeTrials []float32
}

func newLinear(half float32) linear {
	return linear{half, trialsAround(half, 9, -1), weightedTrials(2*half - 1)}
}

// weightedTrials are those of every search for a scale and a low that has an imatrix.
func weightedTrials(top float32) []float32 { return trials(-0.9, 0.05, 36, top) }

var fourBits, fiveBits = newLinear(8), newLinear(16)

// eachWeighted visits the blocks with their weights, which depend on the whole row.
func (t *tile) eachWeighted(visit func(group)) {
	t.setRowVariances()
	t.eachGroup(32, func(g group) {
		t.variance = t.rowVariances[g.number]
		t.weigh(g)
		visit(g)
	})
}

func (l linear) fitScale(t *tile) {
	if t.isWeighted() {
		t.eachWeighted(func(g group) { fit.Scale(g.codes, g.x, g.weights, g.scale, l.half, l.peakTrials) })
		return
	}
	t.eachGroup(32, func(g group) { fit.AroundPeak(g.codes, g.x, g.scale, l.half) })
}

func (l linear) fitScaleAndLow(t *tile) {
	top := 2*l.half - 1
	if t.isWeighted() {
		t.eachWeighted(func(g group) { fit.ScaleAndLow(g.codes, g.x, g.weights, g.scale, g.low, top, l.rangeTrials) })
		return
	}
	t.eachGroup(32, func(g group) { fit.AcrossRange(g.codes, g.x, g.scale, g.low, top) })
}

func encodeQ4_0(dst []byte, t *tile) {
	fourBits.fitScale(t)
	t.eachBlock(dst, 32, func(b, codes []byte, lane, g int) {
		t.putHalf(b, t.scales[g][lane])
		packNibbles(b[2:], codes)
	})
}

func encodeQ4_1(dst []byte, t *tile) {
	fourBits.fitScaleAndLow(t)
	t.eachBlock(dst, 32, func(b, codes []byte, lane, g int) {
		t.putHalf(b, t.scales[g][lane])
		t.putHalf(b[2:], t.lows[g][lane])
		packNibbles(b[4:], codes)
	})
}

func encodeQ5_0(dst []byte, t *tile) {
	fiveBits.fitScale(t)
	t.eachBlock(dst, 32, func(b, codes []byte, lane, g int) {
		t.putHalf(b, t.scales[g][lane])
		packBits(b[2:6], codes, 4)
		packNibbles(b[6:], codes)
	})
}

func encodeQ5_1(dst []byte, t *tile) {
	fiveBits.fitScaleAndLow(t)
	t.eachBlock(dst, 32, func(b, codes []byte, lane, g int) {
		t.putHalf(b, t.scales[g][lane])
		t.putHalf(b[2:], t.lows[g][lane])
		packBits(b[4:8], codes, 4)
		packNibbles(b[8:], codes)
	})
}

func encodeQ8_0(dst []byte, t *tile) {
	t.eachGroup(32, func(g group) { fit.Symmetric(g.codes, g.x, g.scale, math.MaxInt8, 0) })
	t.eachBlock(dst, 32, func(b, codes []byte, lane, g int) {
		t.putHalf(b, t.scales[g][lane])
		*(*[32]byte)(b[2:]) = [32]byte(codes)
	})
}

func encodeTQ2_0(dst []byte, t *tile) {
	fit.Symmetric(t.codes[:], t.x[:], &t.scale, 1, 1)
	t.eachBlock(dst, 256, func(b, codes []byte, lane, _ int) {
		pack(b[:64], codes, 32, 2, 0)
		t.putHalf(b[64:], t.scale[lane])
	})
}

func encodeTQ1_0(dst []byte, t *tile) {
	fit.Symmetric(t.codes[:], t.x[:], &t.scale, 1, 1)
	t.eachBlock(dst, 256, func(b, codes []byte, lane, _ int) {
		packTrits(b[:32], codes[:160])
		packTrits(b[32:48], codes[160:240])
		packTrits(b[48:52], codes[240:])
		t.putHalf(b[52:], t.scale[lane])
	})
}
