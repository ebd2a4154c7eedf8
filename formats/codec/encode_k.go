package codec

import "modelfs/formats/codec/internal/fit"

// The encoders of the K types. Each fits a scale to every group, quantizes those scales in turn,
// and then rounds the values again by the scales as they will be read.

// A kWithLows is a K type whose groups have a scale and a low, which it stores negated.
type kWithLows struct {
	groupLen      int
	top, scaleTop float32
	// variances is how many times the block's mean square goes into the weights of an imatrix.
	variances float32
	// fitUnweighted fits a group without an imatrix.
	fitUnweighted               func(*tile, group)
	weightedTrials, scaleTrials []float32
}

func newKWithLows(groupLen int, top, scaleTop, variances float32, fitUnweighted func(*tile, group)) kWithLows {
	return kWithLows{
		groupLen, top, scaleTop, variances, fitUnweighted, weightedTrials(top), trialsAround(scaleTop, 4, 1),
	}
}

var (
	q2K = newKWithLows(16, 3, 15, 1, byDistance(3, trials(-0.5, 0.1, 15, 3)))
	q4K = newKWithLows(32, 15, 63, 2, bySquares(15, trials(-1, 0.1, 20, 15)))
	q5K = newKWithLows(32, 31, 63, 2, bySquares(31, trials(-0.5, 0.1, 15, 31)))
)

func byDistance(top float32, trials []float32) func(*tile, group) {
	return func(t *tile, g group) {
		t.variance = fit.Vector{}
		fit.WeighByMagnitude(g.weights, g.x, &t.variance)
		fit.ScaleAndLowByDistance(g.codes, g.x, g.weights, g.scale, g.low, top, trials)
	}
}

func bySquares(top float32, trials []float32) func(*tile, group) {
	return func(t *tile, g group) {
		t.setVariance(g.x, 1)
		fit.WeighByMagnitude(g.weights, g.x, &t.variance)
		fit.ScaleAndLow(g.codes, g.x, g.weights, g.scale, g.low, top, trials)
	}
}

// fit leaves the codes of the groups' scales and lows in the tile, with the two scales of those.
func (k kWithLows) fit(t *tile) {
	if t.isWeighted() {
		t.setVariance(t.x[:], k.variances)
	}
	t.eachGroup(k.groupLen, func(g group) {
		if t.isWeighted() {
			t.weigh(g)
			fit.Sum(&t.totalWeights[g.number], g.weights)
			fit.ScaleAndLow(g.codes, g.x, g.weights, g.scale, g.low, k.top, k.weightedTrials)
		} else {
			k.fitUnweighted(t, g)
		}
		for lane, low := range g.low {
			g.low[lane] = -low
		}
	})
	groups := fit.LaneLen / k.groupLen
	k.quantizeScales(t, t.scaleCodes[:], t.scales[:groups], &t.scale)
	k.quantizeScales(t, t.lowCodes[:], t.lows[:groups], &t.lowScale)
}

func (k kWithLows) quantizeScales(t *tile, codes, scales []fit.Vector, scale *fit.Vector) {
	if t.isWeighted() {
		fit.ScaleOfScales(codes, scales, t.totalWeights[:], scale, k.scaleTop, k.scaleTrials)
	} else {
		fit.UpToLargest(codes, scales, scale, k.scaleTop)
	}
}

// recode rounds the values by t.scales and the negated lows in t.lows.
func (t *tile) recode(groupLen int, lowest, highest float32) {
	t.eachGroup(groupLen, func(g group) { fit.Recode(g.codes, g.x, g.scale, g.low, lowest, highest) })
}

func encodeQ2K(dst []byte, t *tile) {
	q2K.fit(t)
	eachRun(dst, func(b []byte, lane int) {
		t.putHalf(b[80:], t.scale[lane])
		t.putHalf(b[82:], t.lowScale[lane])
		d, dmin := half(b[80:]), half(b[82:])
		for g := range 16 {
			b[g] = byte(t.scaleCodes[g][lane]) | byte(t.lowCodes[g][lane])<<4
			t.scales[g][lane] = d * float32(b[g]&15)
			t.lows[g][lane] = dmin * float32(b[g]>>4)
		}
	})
	t.recode(16, 0, 3)
	t.eachBlock(dst, 256, func(b, codes []byte, _, _ int) { pack(b[16:80], codes, 32, 2, 0) })
}

// putSixBitHeaders writes what [scaleSixBitGroups] reads. A code above the limit is cut to it.
func (t *tile) putSixBitHeaders(dst []byte, limit byte) {
	eachRun(dst, func(b []byte, lane int) {
		t.putHalf(b, t.scale[lane])
		t.putHalf(b[2:], t.lowScale[lane])
		for g := range 8 {
			s, m := min(byte(t.scaleCodes[g][lane]), limit), min(byte(t.lowCodes[g][lane]), limit)
			if g < 4 {
				b[4+g], b[8+g] = s, m
				continue
			}
			b[8+g] = s&15 | m<<4
			b[g] |= s >> 4 << 6
			b[4+g] |= m >> 4 << 6
		}
		d, dmin := half(b), half(b[2:])
		for g := range 8 {
			s, m := sixBitPair(b, g)
			t.scales[g][lane] = d * float32(s)
			t.lows[g][lane] = dmin * float32(m)
		}
	})
}

func encodeQ4K(dst []byte, t *tile) {
	q4K.fit(t)
	limit := byte(63)
	if t.isWeighted() {
		limit = 255 // here alone, ggml lets the code of a negative scale spill into its neighbours' bits
	}
	t.putSixBitHeaders(dst, limit)
	t.recode(32, 0, 15)
	t.eachBlock(dst, 256, func(b, codes []byte, _, _ int) { pack(b[16:], codes, 32, 4, 0) })
}

func encodeQ5K(dst []byte, t *tile) {
	q5K.fit(t)
	t.putSixBitHeaders(dst, 63)
	t.recode(32, 0, 31)
	t.eachBlock(dst, 256, func(b, codes []byte, _, _ int) {
		pack(b[16:48], codes, 32, 1, 4)
		pack(b[48:], codes, 32, 4, 0)
	})
}

var threeBitTrials, sixBitTrials = trialsAround(4, 9, -1), trialsAround(32, 9, -1)

func (t *tile) fitQ3K() {
	if !t.isWeighted() {
		for first := 0; first < fit.LaneLen; first += 128 {
			fit.ScalesByDescent((*[128]fit.Vector)(t.codes[first:]), (*[128]fit.Vector)(t.x[first:]),
				(*[8]fit.Vector)(t.scales[first/16:]))
		}
		fit.SixBitsAroundPeak(t.scaleCodes[:], t.scales[:], &t.scale)
		return
	}
	t.setVariance(t.x[:], 2)
	t.eachGroup(16, func(g group) {
		t.weigh(g)
		fit.Sum(&t.totalWeights[g.number], g.weights)
		fit.Scale(g.codes, g.x, g.weights, g.scale, 4, threeBitTrials)
	})
	fit.Scale(t.scaleCodes[:], t.scales[:], t.totalWeights[:], &t.scale, 32, sixBitTrials)
}

func encodeQ3K(dst []byte, t *tile) {
	t.fitQ3K()
	eachRun(dst, func(b []byte, lane int) {
		t.putHalf(b[108:], t.scale[lane])
		d := half(b[108:])
		var codes [16]byte
		for g := range codes {
			code := t.scaleCodes[g][lane]
			codes[g] = byte(code)
			t.scales[g][lane] = d * (code - 32)
		}
		pack(b[96:104], codes[:], 8, 4, 0)
		for quarter := range 4 {
			highBits := le.Uint32(codes[4*quarter:]) >> 4 & 0x03_03_03_03
			le.PutUint32(b[104:], le.Uint32(b[104:])|highBits<<(2*quarter))
		}
	})
	clear(t.lows[:])
	t.recode(16, -4, 3)
	t.eachBlock(dst, 256, func(b, codes []byte, _, _ int) {
		pack(b[:32], codes, 32, 1, 2)
		pack(b[32:96], codes, 32, 2, 0)
	})
}

func encodeQ6K(dst []byte, t *tile) {
	t.eachGroup(16, func(g group) {
		if t.isWeighted() {
			g.weights = g.importance
		} else {
			fit.WeighBySquare(g.weights, g.x)
		}
		fit.Scale(g.codes, g.x, g.weights, g.scale, 32, sixBitTrials)
	})
	fit.Peak(&t.scale, t.scales[:])
	isZero := func(lane int) bool { return -fit.Negligible < t.scale[lane] && t.scale[lane] < fit.Negligible }
	eachRun(dst, func(b []byte, lane int) {
		if isZero(lane) {
			return
		}
		inverse := -128 / t.scale[lane]
		t.putHalf(b[208:], 1/inverse)
		d := half(b[208:])
		for g := range 16 {
			level := int8(min(fit.Nearest(float32(inverse*t.scales[g][lane])), 127))
			b[192+g] = byte(level)
			t.scales[g][lane] = d * float32(level)
		}
	})
	clear(t.lows[:])
	t.recode(16, -32, 31)
	t.eachBlock(dst, 256, func(b, codes []byte, lane, _ int) {
		if !isZero(lane) {
			pack(b[:128], codes, 64, 4, 0)
			pack(b[128:192], codes, 32, 2, 4)
		}
	})
}
