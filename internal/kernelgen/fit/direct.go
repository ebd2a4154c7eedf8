package main

// directKernels choose codes without a search.
var directKernels = []kernel{
	{"Peak", "peak *Vector, x []Vector", "finds the first value of the largest magnitude.", func(k lane) {
		k.first().set("peak", peakOf(k))
	}},
	{
		"AroundPeak", "codes, x []Vector, scale *Vector, half float32",
		"gives codes below 2*half, of which half stands for zero and 0 for the peak.",
		aroundPeak,
	},
	{
		"AcrossRange", "codes, x []Vector, scale, low *Vector, top float32",
		"gives codes up to top, of which 0 stands for the lowest value and top for the highest.",
		acrossRange,
	},
	{
		"Symmetric", "codes, x []Vector, scale *Vector, top, bias float32",
		"gives codes from bias-top to bias+top, modulo 256, for the largest magnitude either way.",
		symmetric,
	},
	{
		"UpToLargest", "codes, x []Vector, scale *Vector, top float32",
		"gives codes in proportion to x, of which the largest gets top. Negative ones wrap around in a byte.",
		upToLargest,
	},
	{
		"SixBitsAroundPeak", "codes, x []Vector, scale *Vector",
		"gives codes below 64, of which 32 stands for zero and 0 for the peak, or all 0 if there is no peak.",
		sixBitsAroundPeak,
	},
	{
		"Recode", "codes, x []Vector, step, offset *Vector, lowest, highest float32",
		"rounds (x + offset) / step into a range, whose lowest number gets code 0.\n" +
			"Where step is 0 the codes stay.",
		recode,
	},
	{
		"NearestIQ4", "codes, x []Vector, scale *Vector",
		"gives the code of the IQ4 level that is nearest to x / scale.",
		nearestIQ4,
	},
	{
		"NearestFP4", "codes, x []Vector, scale *Vector",
		"gives the first code of MXFP4 whose level, times scale, is nearest to x.",
		nearestFP4,
	},
}

func peakOf(k lane) number { return peakAmong(k, 0, 0) }

// peakAmong looks at n values from start, or at all of x if n is 0.
func peakAmong(k lane, start, n int) number {
	largest, peak := k.register(k.number(0)), k.register(k.number(0))
	k.repeat(n, func(at place) {
		x := at.further(start).of("x")
		size := x.abs()
		k.when(largest.get().below(size), func() { peak.set(x) })
		largest.set(size.atLeast(largest.get()))
	})
	return peak.get()
}

func extremesOf(k lane) (lowest, highest number) {
	first := k.first().of("x")
	low, high := k.register(first), k.register(first)
	k.each(func(at place) {
		x := at.of("x")
		low.set(x.atMost(low.get()))
		high.set(x.atLeast(high.get()))
	})
	return low.get(), high.get()
}

func inverseOrZero(k lane, v number) number { return k.orZero(v.nonZero(), v.inverse()) }

func aroundPeak(k lane) {
	half := k.argument("half")
	scale := peakOf(k).over(half.op(negate))
	k.first().set("scale", scale)
	inverse := inverseOrZero(k, scale)
	shift := half.plus(k.number(0.5))
	top := half.plus(half).minus(k.number(1))
	k.each(func(at place) {
		at.set("codes", at.of("x").times(inverse).plus(shift).op(lowByte).atMost(top))
	})
}

func acrossRange(k lane) {
	top := k.argument("top")
	low, high := extremesOf(k)
	scale := high.minus(low).over(top)
	k.first().set("scale", scale)
	k.first().set("low", low)
	inverse := inverseOrZero(k, scale)
	k.each(func(at place) {
		at.set("codes", at.of("x").minus(low).times(inverse).plus(k.number(0.5)).op(lowByte).atMost(top))
	})
}

func symmetric(k lane) {
	scale := peakOf(k).abs().over(k.argument("top"))
	k.first().set("scale", scale)
	inverse := inverseOrZero(k, scale)
	bias := k.argument("bias")
	k.each(func(at place) { at.set("codes", at.of("x").times(inverse).op(roundAway).plus(bias)) })
}

// largestOf is 0 if no value is positive.
func largestOf(k lane) number {
	largest := k.register(k.number(0))
	k.each(func(at place) { largest.set(at.of("x").atLeast(largest.get())) })
	return largest.get()
}

func upToLargest(k lane) {
	top := k.argument("top")
	largest := largestOf(k)
	k.first().set("scale", largest.over(top))
	inverse := k.orZero(largest.positive(), top.over(largest))
	codes := k.unbounded()
	k.each(func(at place) { at.set("codes", codes.nearest(at.of("x").times(inverse)).op(lowByte)) })
}

// sixBitsAroundPeak passes each level through a signed byte before it limits it, as ggml does.
func sixBitsAroundPeak(k lane) {
	const half, signedByte = 32, 128
	peak := peakOf(k)
	inverse := k.number(-half).over(peak)
	k.first().set("scale", k.orZero(peak.nonZero(), inverse.inverse()))
	levels := k.unbounded()
	k.each(func(at place) {
		shifted := levels.nearest(at.of("x").times(inverse)).plus(k.number(signedByte)).op(lowByte)
		code := shifted.minus(k.number(signedByte - half)).atLeast(k.number(0)).atMost(k.number(2*half - 1))
		at.set("codes", k.orZero(peak.nonZero(), code))
	})
}

func recode(k lane) {
	lowest := k.argument("lowest")
	codes := between(lowest, k.argument("highest"))
	step, offset := k.first().of("step"), k.first().of("offset")
	k.when(step.nonZero(), func() {
		k.each(func(at place) { at.set("codes", codes.nearest(at.of("x").plus(offset).over(step)).minus(lowest)) })
	})
}

var iq4Levels = [16]float32{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}

// byNearestIQ4 returns the entry of a table for the level that is nearest to v. A tie goes upwards.
func byNearestIQ4(k lane, v number, table [16]float32) number {
	var midpoints [15]float32
	for i := range midpoints {
		midpoints[i] = (iq4Levels[i] + iq4Levels[i+1]) / 2
	}
	return number{k, k.pick(table, k.search(v.v, midpoints))}
}

func nearestIQ4(k lane) {
	codes := [16]float32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
	inverse := inverseOrZero(k, k.first().of("scale"))
	k.each(func(at place) { at.set("codes", byNearestIQ4(k, inverse.times(at.of("x")), codes)) })
}

// nearestFP4 compares magnitudes, since a level of the other sign is never nearer than zero.
func nearestFP4(k lane) {
	const signCode = 8
	scale := k.first().of("scale")
	k.each(func(at place) {
		x := at.of("x")
		size := x.abs()
		code, least := k.register(k.number(0)), k.register(size)
		for i, level := range []float32{1, 2, 3, 4, 6, 8, 12} {
			miss := scale.times(k.number(level)).minus(size).abs()
			k.when(miss.below(least.get()), func() { code.set(k.number(float32(i + 1))) })
			least.set(miss.atMost(least.get()))
		}
		k.when(x.below(k.number(0)).and(code.get().positive()), func() { code.add(k.number(signCode)) })
		at.set("codes", code.get())
	})
}
