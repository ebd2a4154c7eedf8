package hf

import (
	"fmt"
	"math"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// maxRotaryHeadSize bounds the work on rope_freqs. Real heads have up to 512 values.
const maxRotaryHeadSize = 1 << 14

func ropeBase(s *settings) float { return s.float("rope.freq_base", 10000) }

func (c config) addRope(s *settings, n *sizes) {
	c["rope_theta"], c["rope_scaling"] = ropeBase(s), nil
	s.only("rope.dimension_count", float64(n[headSize]))
	s.only("rope.scaling.attn_factor", 1)
	if n[headSize]%2 != 0 || n[headSize] > maxRotaryHeadSize {
		s.failf("the head size is %d, but it must be even and at most %d", n[headSize], maxRotaryHeadSize)
	}

	factor := float(1)
	for _, key := range []string{"rope.scale_linear", "rope.scaling.factor"} { // the older key, then the one that wins
		if s.isSet(key) {
			factor = s.float(key, 0)
		}
	}
	kind := "linear"
	if value, present := s.lookup("rope.scaling.type"); present {
		kind, _ = value.Text()
	}
	switch kind {
	case "none":
	case "linear":
		if factor != 1 {
			c["rope_scaling"] = config{"rope_type": kind, "factor": factor}
		}
	case "yarn":
		c["rope_scaling"] = config{
			"rope_type": kind, "factor": factor,
			"original_max_position_embeddings": s.size("rope.scaling.original_context_length", n[positions]),
			"beta_fast":                        s.float("rope.scaling.yarn_beta_fast", 32),
			"beta_slow":                        s.float("rope.scaling.yarn_beta_slow", 1),
		}
	default:
		s.refuse("rope.scaling.type", "but only none, linear and yarn can be translated")
	}
}

// addRopeFactors finds the settings of Llama 3's rope scaling, of which GGUF keeps only the result:
// a tensor with a divisor for each frequency.
func (c config) addRopeFactors(t *tensor.Tensor, base float, headSize int64) error {
	if err := checkWeight(t, []int64{headSize / 2}); err != nil {
		return err
	}
	values, err := t.As(codec.F32)
	if err != nil {
		return err
	}
	stored, err := blob.ReadAll(values)
	if err != nil {
		return err
	}
	divisors := codec.Floats(stored)
	if !slices.ContainsFunc(divisors, func(d float32) bool { return d != 1 }) {
		return nil
	}
	if c["rope_scaling"] != nil {
		return fmt.Errorf("transformers cannot apply %s together with another rope scaling", t.Name)
	}
	scaling, ok := fitLlama3(divisors, float64(base))
	if !ok {
		return fmt.Errorf("the values of %s do not follow Llama 3's rope scaling, the only known kind", t.Name)
	}
	c["rope_scaling"] = config{
		"rope_type": "llama3", "original_max_position_embeddings": llama3Context,
		"factor": scaling.factor, "low_freq_factor": scaling.low, "high_freq_factor": scaling.high,
	}
	return nil
}

// llama3Context is the original context length that the converter assumes. Any other is the same
// as scaling low and high.
const llama3Context = 8192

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

func fitLlama3(divisors []float32, base float64) (llama3Scaling, bool) {
	turns := make([]float64, len(divisors))
	for i := range turns {
		turns[i] = llama3Context / (2 * math.Pi) / math.Pow(base, float64(i)/float64(len(turns)))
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
