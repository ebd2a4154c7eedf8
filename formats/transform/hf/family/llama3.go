package family

import (
	"math"
	"slices"
)

// This file has Llama 3's rope scaling, of which GGUF keeps only the result: a tensor with a divisor
// for each frequency.

const (
	ropeFactorsName = "rope_freqs.weight"
	// llama3Context is the original context length of Meta's models, and what the converter assumes.
	llama3Context = 8192
)

func llama3ToGGUF(rope *config, k *keys, dimensions int64) {
	context := rope.count(originalContextField)
	if context != llama3Context {
		k.setCount(originalContextKey, context)
	}
	factor, low, high := rope.number("factor"), rope.number("low_freq_factor"), rope.number("high_freq_factor")
	base := float32(rope.number("rope_theta"))
	divisors := make([]float64, dimensions/2)
	for i := range divisors {
		// Every step rounds to float32 as PyTorch does, which divides a number by a tensor through its reciprocal.
		frequency := 1 / float32(math.Pow(float64(base), float64(float32(2*i)/float32(dimensions))))
		wavelength := float32(1 / frequency * (2 * math.Pi))
		switch {
		case wavelength < float32(float64(context)/high):
			divisors[i] = 1
		case wavelength > float32(float64(context)/low):
			divisors[i] = factor
		default:
			kept := (float32(1/wavelength*float32(context)) - float32(low)) / float32(high-low)
			divisors[i] = float64(1 / ((1-kept)/float32(factor) + kept))
		}
	}
	k.addTensor(ropeFactorsName, divisors)
}

func llama3ToHF(k *keys, out fields, dimensions int64) {
	divisors := k.tensor(ropeFactorsName, dimensions/2)
	if !slices.ContainsFunc(divisors, func(d float32) bool { return d != 1 }) {
		return
	}
	if out["rope_scaling"] != nil {
		k.failf("transformers cannot apply %s together with another rope scaling", ropeFactorsName)
	}
	context := k.count(originalContextKey, llama3Context)
	scaling, ok := fitLlama3(divisors, float64(ropeBase(k)), float64(context))
	if !ok {
		k.failf("the values of %s do not follow Llama 3's rope scaling, the only known kind", ropeFactorsName)
	}
	out["rope_scaling"] = fields{
		"rope_type": "llama3", originalContextField: context,
		"factor": scaling.factor, "low_freq_factor": scaling.low, "high_freq_factor": scaling.high,
	}
}

// llama3Scaling divides by factor the frequencies that make fewer than low turns in the original
// context, keeps those that make more than high, and blends linearly in between.
type llama3Scaling struct{ factor, low, high float }

func (s llama3Scaling) gives(divisors []float32, turns []float64) bool {
	// The converter computes in float32, which leaves errors of up to about 1e-6 in the blend.
	const tolerance = 4e-6
	for i, divisor := range divisors {
		kept := min(max((turns[i]-float64(s.low))/float64(s.high-s.low), 0), 1)
		if want := kept + (1-kept)/float64(s.factor); !(math.Abs(want-1/float64(divisor)) <= tolerance) {
			return false
		}
	}
	return s.factor > 1 && s.factor < math.MaxFloat32 && 0 < s.low && s.low < s.high && s.high < math.MaxFloat32
}

func fitLlama3(divisors []float32, base, context float64) (llama3Scaling, bool) {
	turns := make([]float64, len(divisors))
	for i := range turns {
		turns[i] = context / (2 * math.Pi) / math.Pow(base, float64(i)/float64(len(turns)))
	}
	largest := divisors[len(divisors)-1]
	factor := rounded(float64(largest), -1)
	// kept is the share of a frequency that the blend leaves unscaled.
	kept := func(i int) float64 { return (1/float64(divisors[i]) - 1/float64(factor)) / (1 - 1/float64(factor)) }

	// Meta's own settings come first. Else the blend is the line through its first and last
	// values or, if it has fewer than two, through a neighbour that lies just outside it.
	candidates := []llama3Scaling{{factor, 1, 4}}
	first := slices.IndexFunc(divisors, func(d float32) bool { return d != 1 })
	last := slices.Index(divisors, largest) - 1
	for _, ends := range [][2]int{{first, last}, {first - 1, last}, {first, last + 1}, {first - 1, last + 1}} {
		if a, b := ends[0], ends[1]; 0 <= a && a < b {
			span := (turns[a] - turns[b]) / (kept(a) - kept(b))
			low := turns[b] - float64(kept(b)*span) // the conversion forbids a fused multiply-add
			for _, digits := range []int{3, 7} {
				fitted := llama3Scaling{factor, rounded(low, digits), rounded(low+span, digits)}
				candidates = append(candidates, fitted)
			}
		}
	}
	for _, candidate := range candidates {
		if candidate.gives(divisors, turns) {
			return candidate, true
		}
	}
	return llama3Scaling{}, false
}
