package main

// weightKernels say how much each value's error counts in a search.
var weightKernels = []kernel{
	{"Sum", "total *Vector, x []Vector", "adds up x, in order.", func(k lane) {
		k.first().set("total", k.sum(func(at place) number { return at.of("x") }))
	}},
	{"SumSquares", "total *Vector, x []Vector", "adds up the squares of x, in order.", func(k lane) {
		k.first().set("total", k.sum(func(at place) number { return at.of("x").squared() }))
	}},
	{"WeighBySquare", "w, x []Vector", "sets w to the squares of x.", func(k lane) {
		k.each(func(at place) { at.set("w", at.of("x").squared()) })
	}},
	{"WeighByMagnitude", "w, x []Vector, meanSquare *Vector", "sets w to sqrt(meanSquare) + |x|.", func(k lane) {
		typical := k.first().of("meanSquare").op(squareRoot)
		k.each(func(at place) { at.set("w", typical.plus(at.of("x").abs())) })
	}},
	{
		"WeighByImportance", "w, x, importance []Vector, variance *Vector",
		"sets w to importance * sqrt(variance + x*x).",
		func(k lane) {
			variance := k.first().of("variance")
			k.each(func(at place) {
				size := variance.plus(at.of("x").squared()).op(squareRoot)
				at.set("w", at.of("importance").times(size))
			})
		},
	},
}
