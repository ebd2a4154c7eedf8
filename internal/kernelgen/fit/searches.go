package main

import "math"

const scaleAndLowParameters = "codes, x, w []Vector, scale, low *Vector, top float32, trials []float32"

// searchKernels try several roundings of x, and keep the one with the least error under the weights w.
var searchKernels = []kernel{
	{
		"ScaleAndLow", scaleAndLowParameters,
		"fits scale*code + low to x, with codes up to top, by squared errors. Each trial\n" +
			"is a number of steps to cut the range into. It is ggml's make_qkx2_quants and make_qkx3_quants.",
		func(k lane) { scaleAndLow(k, number.squared) },
	},
	{
		"ScaleAndLowByDistance", scaleAndLowParameters,
		"is [ScaleAndLow] by absolute errors.",
		func(k lane) { scaleAndLow(k, number.abs) },
	},
	{
		"Scale", "codes, x, w []Vector, scale *Vector, half float32, trials []float32",
		"fits scale*(code-half) to x, with codes below 2*half. Each trial is a level for the\n" +
			"peak. It is ggml's make_qx_quants.",
		scaleAlone,
	},
	{
		"ScaleIQ4", "x, w []Vector, scale *Vector, trials []float32",
		"fits scale times a level of IQ4 to x. Each trial is a level for the peak.",
		scaleIQ4,
	},
	{
		"ScalesByDescent", "codes, x *[128]Vector, scales *[8]Vector",
		"fits scale*(code-4) to each of eight groups of 16, with codes below 8, by changing one\n" +
			"code at a time. It is ggml's make_q3_quants.",
		scalesByDescent,
	},
	{
		"ScaleOfScales", "codes, x, w []Vector, scale *Vector, top float32, trials []float32",
		"fits scale*code to x, which should not be negative, with codes up to top. Each trial\n" +
			"is a level for the largest value. It is ggml's make_qp_quants.",
		scaleOfScales,
	},
}

// negligible is the magnitude below which a group counts as all zeros.
const negligible = 1e-15

// descentPasses is how often each code may change. ggml stops after a pass that changes none; going
// on is harmless, since no later pass would change one either.
const descentPasses = 5

func scaleAndLow(k lane, loss func(number) number) {
	top := k.argument("top")
	codes := between(k.number(0), top)
	lowest, highest := extremesOf(k)
	high := highest.kept()
	low := k.variable(lowest)
	k.when(lowest.positive(), func() { low.set(k.number(0)) })
	firstLow := low.get().kept()

	minusZero := k.number(float32(math.Copysign(0, -1))) // adding to it changes nothing, not even a sign
	weight, moment := k.register(minusZero), k.register(minusZero)
	k.each(func(at place) {
		w := at.of("w")
		weight.add(w)
		moment.add(w.times(at.of("x")))
	})
	sumW, sumX := weight.get().kept(), moment.get().kept()

	round := func(at place, inverse, origin number) number {
		code := codes.nearest(at.of("x").minus(origin).times(inverse))
		at.set("codes", code)
		return code
	}
	errorOf := func(scale, low number, code func(place) number) number {
		return k.sum(func(at place) number {
			return loss(code(at).times(scale).plus(low).minus(at.of("x"))).times(at.of("w"))
		})
	}

	// The best rounding is kept as what makes it again: a factor and an origin.
	bestInverse := k.variable(top.over(high.minus(firstLow)))
	bestOrigin := k.variable(firstLow)
	scale := k.variable(bestInverse.get().inverse())
	leastError := k.variable(errorOf(scale.get(), firstLow, func(at place) number {
		return round(at, bestInverse.get(), firstLow)
	}))
	k.eachTrial(func(steps number) {
		origin := k.register(low.get()).get() // the low of the best trial so far
		inverse := steps.over(high.minus(origin))
		l, ll, xl := k.register(k.number(0)), k.register(k.number(0)), k.register(k.number(0))
		k.each(func(at place) {
			code := round(at, inverse, origin)
			weighted := code.times(at.of("w"))
			l.add(weighted)
			ll.add(weighted.times(code))
			xl.add(weighted.times(at.of("x")))
		})
		sumL, sumLL, sumXL := l.get(), ll.get(), xl.get()
		determinant := sumLL.times(sumW).minus(sumL.squared())
		k.when(determinant.positive(), func() {
			fitScale := k.register(sumXL.times(sumW).minus(sumL.times(sumX)).over(determinant))
			fitLow := k.register(sumLL.times(sumX).minus(sumL.times(sumXL)).over(determinant))
			k.when(fitLow.get().positive(), func() {
				fitLow.set(k.number(0))
				fitScale.set(sumXL.over(sumLL))
			})
			fitError := errorOf(fitScale.get(), fitLow.get(), func(at place) number { return at.of("codes") })
			k.when(fitError.below(leastError.get()), func() {
				leastError.set(fitError)
				bestInverse.set(inverse)
				bestOrigin.set(origin)
				scale.set(fitScale.get())
				low.set(fitLow.get())
			})
		})
	})
	k.when(high.equals(firstLow), func() {
		bestInverse.set(k.number(0))
		scale.set(k.number(0))
		low.set(firstLow)
	})
	k.each(func(at place) { round(at, bestInverse.get(), bestOrigin.get()) })
	k.first().set("scale", scale.get())
	k.first().set("low", low.get())
}

// A projection is the two sums whose quotient is the best scale for some levels: of w*x*level and
// of w*level*level.
type projection struct{ along, norm number }

func (p projection) scale() number { return p.along.over(p.norm) }

// project sums the terms for the first n places, or all of x if n is 0.
func project(k lane, n int, terms func(at place) projection) projection {
	along, norm := k.register(k.number(0)), k.register(k.number(0))
	k.repeat(n, func(at place) {
		term := terms(at)
		along.add(term.along)
		norm.add(term.norm)
	})
	return projection{along.get(), norm.get()}
}

func termsOf(x, w, level number) projection {
	return projection{w.times(x).times(level), w.times(level).times(level)}
}

// improve tries each trial as the level of the peak. It starts from a first scale, and tells
// better of each factor whose rounding explains more of x.
func improve(k lane, scale variable, first projection, peak number, by func(number) projection, better func(number)) {
	explained := k.variable(scale.get().times(first.along))
	k.eachTrial(func(trial number) {
		inverse := trial.over(peak)
		p := by(inverse)
		k.when(p.norm.positive().and(p.norm.times(explained.get()).below(p.along.squared())), func() {
			fit := p.scale()
			scale.set(fit)
			explained.set(fit.times(p.along))
			better(inverse)
		})
	})
}

func scaleAlone(k lane) {
	half := k.variable(k.argument("half"))
	lowest := half.get().op(negate)
	levels := between(lowest, half.get().minus(k.number(1)))
	peak := peakOf(k).kept()
	bestInverse := k.variable(lowest.over(peak))
	projectBy := func(inverse number) projection {
		return project(k, 0, func(at place) projection {
			x := at.of("x")
			return termsOf(x, at.of("w"), levels.nearest(x.times(inverse)))
		})
	}
	first := projectBy(bestInverse.get())
	scale := k.variable(k.orZero(first.norm.nonZero(), first.scale()))
	improve(k, scale, first, peak, projectBy, bestInverse.set)
	k.when(peak.abs().below(k.number(negligible)), func() {
		for _, v := range []variable{scale, bestInverse, half} {
			v.set(k.number(0))
		}
	})
	k.each(func(at place) { at.set("codes", levels.nearest(at.of("x").times(bestInverse.get())).plus(half.get())) })
	k.first().set("scale", scale.get())
}

func scaleIQ4(k lane) {
	peak := peakOf(k).kept()
	projectBy := func(inverse number) projection {
		return project(k, 0, func(at place) projection {
			x := at.of("x")
			level := byNearestIQ4(k, x.times(inverse), iq4Levels)
			weighted := level.times(at.of("w"))
			return projection{weighted.times(x), weighted.times(level)}
		})
	}
	first := projectBy(peak.over(k.number(-iq4Levels[0])).inverse())
	scale := k.variable(k.orZero(first.norm.positive(), first.scale()))
	improve(k, scale, first, peak, projectBy, func(number) {})
	k.when(peak.abs().below(k.number(negligible)), func() { scale.set(k.number(0)) })
	k.first().set("scale", scale.get())
}

// A descent improves a projection by changing one code at a time.
type descent struct {
	along, norm variable
	levels      codeRange
	// mayMove and mayKeep are further conditions on the sums without the code, and with the new one.
	mayMove, mayKeep func(projection) condition
	// keep records a new level.
	keep func(at place, level number)
}

func (d descent) step(k lane, at place, x, w number) {
	level := at.of("codes")
	old := termsOf(x, w, level)
	rest := projection{d.along.get().minus(old.along), d.norm.get().minus(old.norm)}
	k.when(d.mayMove(rest), func() {
		moved := d.levels.nearest(x.times(rest.norm).over(rest.along))
		k.skipUnless(moved.differs(level).v, func() {
			term := termsOf(x, w, moved)
			p := projection{rest.along.plus(term.along), rest.norm.plus(term.norm)}
			better := d.along.get().squared().times(p.norm).below(p.along.squared().times(d.norm.get()))
			if d.mayKeep != nil {
				better = better.and(d.mayKeep(p))
			}
			k.when(better.and(moved.differs(level)), func() {
				d.keep(at, moved)
				d.along.set(p.along)
				d.norm.set(p.norm)
			})
		})
	})
}

func (d descent) scale(k lane) number {
	return k.orZero(d.norm.get().positive(), d.along.get().over(d.norm.get()))
}

// scalesByDescent takes the groups in turn at each place, since each step waits for the one before it.
func scalesByDescent(k lane) {
	const groups, groupLen, half = 8, 16, 4
	levels := between(k.number(-half), k.number(half-1))
	var descents [groups]descent
	// A group is settled once all its codes in a row have stayed.
	var stepsLeft [groups]variable
	for g := range descents {
		start := g * groupLen
		peak := peakAmong(k, start, groupLen)
		k.first().further(g).set("scales", peak)
		inverse := k.number(-half).over(peak)
		first := project(k, groupLen, func(at place) projection {
			x := at.further(start).of("x")
			level := levels.nearest(x.times(inverse))
			at.further(start).set("codes", level)
			return termsOf(x, x.squared(), level)
		})
		stepsLeft[g] = k.variable(k.number(groupLen))
		descents[g] = descent{
			along: k.variable(first.along), norm: k.variable(first.norm), levels: levels,
			mayMove: func(p projection) condition { return p.along.positive() },
			mayKeep: func(p projection) condition { return p.norm.positive() },
			keep: func(at place, level number) {
				at.set("codes", level)
				stepsLeft[g].set(k.number(groupLen))
			},
		}
	}
	k.repeat(descentPasses, func(place) {
		k.repeat(groupLen, func(at place) {
			for g, d := range descents {
				k.skipUnless(stepsLeft[g].get().positive().v, func() {
					stepsLeft[g].add(k.number(-1))
					at := at.further(g * groupLen)
					x := at.of("x")
					d.step(k, at, x, x.squared())
				})
			}
		})
	})
	for g, d := range descents {
		group := k.first().further(g)
		isZero := group.of("scales").abs().below(k.number(negligible))
		group.set("scales", d.scale(k))
		k.when(isZero, func() { group.set("scales", k.number(0)) })
		k.repeat(groupLen, func(at place) {
			at = at.further(g * groupLen)
			code := k.register(at.of("codes").plus(k.number(half)))
			k.when(isZero, func() { code.set(k.number(0)) })
			at.set("codes", code.get())
		})
	}
}

// scaleOfScales keeps ggml's treatment of a negative scale: its code is negative in the sums, but
// wraps around in the byte that stores it.
func scaleOfScales(k lane) {
	top := k.argument("top")
	levels := between(k.number(leastLevel), top)
	anyLevel := k.unbounded()
	highest := k.register(k.number(0))
	k.each(func(at place) { highest.set(highest.get().atLeast(at.of("x"))) })
	high := highest.get().kept()

	errorOf := func(inverse number, round func(number) number) number {
		scale := inverse.inverse()
		return k.sum(func(at place) number {
			x := at.of("x")
			miss := x.minus(scale.times(round(x.times(inverse))))
			return at.of("w").times(miss).times(miss)
		})
	}
	bestInverse := k.variable(top.over(high))
	asByte := func(v number) number { return anyLevel.nearest(v).op(lowByte) }
	leastError := k.variable(errorOf(bestInverse.get(), asByte))
	k.eachTrial(func(level number) {
		inverse := level.over(high)
		trialError := errorOf(inverse, levels.nearest)
		k.when(trialError.below(leastError.get()), func() {
			leastError.set(trialError)
			bestInverse.set(inverse)
		})
	})

	first := project(k, 0, func(at place) projection {
		x := at.of("x")
		level := levels.nearest(x.times(bestInverse.get()))
		at.set("codes", level.op(lowByte))
		return termsOf(x, at.of("w"), level)
	})
	d := descent{
		along: k.variable(first.along), norm: k.variable(first.norm), levels: levels,
		mayMove: func(p projection) condition { return p.along.positive().and(p.norm.positive()) },
		keep:    func(at place, level number) { at.set("codes", level.op(lowByte)) },
	}
	k.repeat(descentPasses, func(place) {
		k.each(func(at place) { d.step(k, at, at.of("x"), at.of("w")) })
	})
	k.first().set("scale", d.scale(k))
	k.when(high.below(k.number(negligible)), func() {
		k.first().set("scale", k.number(0))
		k.each(func(at place) { at.set("codes", k.number(0)) })
	})
}
