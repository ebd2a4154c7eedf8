package family

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/meta"
)

const (
	// ropeSetting is the name of whichever setting has a family's rotary embeddings.
	ropeSetting = "rope"

	baseKey            = "rope.freq_base"
	localBaseKey       = "rope.freq_base_swa"
	dimensionsKey      = "rope.dimension_count"
	scalingTypeKey     = "rope.scaling.type"
	scalingFactorKey   = "rope.scaling.factor"
	originalContextKey = "rope.scaling.original_context_length"
	// magnitudeKey multiplies the sines and cosines, on top of what llama.cpp makes of YaRN.
	magnitudeKey  = "rope.scaling.attn_factor"
	multiplierKey = "rope.scaling.yarn_log_multiplier"
	// yarnMagnitudeKey is the whole multiplier. The converter writes it, but llama.cpp does not read it.
	yarnMagnitudeKey = "rope.scaling.yarn_attn_factor"

	originalContextField = "original_max_position_embeddings"
	usualRopeBase        = 10000
	// maxRotaryHeadSize bounds the work on rope_freqs. Real heads have up to 512 values.
	maxRotaryHeadSize = 1 << 14
)

func ropeBase(k *keys) float { return k.number(baseKey, usualRopeBase) }

// rope returns the rope_parameters of a type of layer as transformers 5 completes them, however
// config.json spells them. They always have rope_type and rope_theta.
func (c *config) rope(layerType string) *config {
	if known := c.children[layerType]; known != nil {
		return known
	}
	name := c.first("rope_scaling", "rope_parameters")
	given := c.object(name)
	switch {
	case given.has(layerType):
		given = given.object(layerType)
	case layerType == slidingAttention || given.values.Has(slidingAttention):
		given = c.child(name+"."+layerType, nil)
	}
	c.children[layerType] = given
	given.values = maps.Clone(given.values)
	if given.values == nil {
		given.values = map[string]any{}
	}
	base := c.numberOr(usualRopeBase, "rope_theta")
	if layerType == slidingAttention {
		base = c.numberOr(usualRopeBase, "rope_local_base_freq")
	}
	given.defaults = fields{
		"rope_theta": base, "rope_type": cmp.Or(given.text("type"), "default"),
		"partial_rotary_factor": c.numberOr(1, "partial_rotary_factor"),
		originalContextField:    c.countOr(0, "max_position_embeddings"),
	}
	if c.has(originalContextField) { // which wins
		given.values[originalContextField] = float64(c.count(originalContextField))
	}
	given.has("rope_theta", originalContextField, "max_position_embeddings")
	if c.values.Has("rope_scaling") {
		c.checkOverruledBase(layerType, given.lookup("rope_theta"))
	}
	return given
}

// checkOverruledBase is for a rope_scaling that was added by hand to what transformers 5 has saved. It
// takes the place of all rope_parameters, so that the model silently loses its rope_theta.
func (c *config) checkOverruledBase(layerType string, base any) {
	overruled := c.values.Object("rope_parameters")
	if overruled.Has(layerType) || layerType == slidingAttention {
		overruled = overruled.Object(layerType)
	}
	if lost, ok := overruled["rope_theta"].(float64); ok && base != lost {
		c.failf("%srope_scaling in %s overrules rope_parameters with its rope_theta of %s; "+
			"move the scaling into rope_parameters", c.path, hfconfig.Name, preview(lost))
	}
}

// rotatedValues returns how many values of a head rotate.
func rotatedValues(rope *config, headSize int64) int64 {
	share := rope.number("partial_rotary_factor")
	if share > 1 {
		rope.refuse("partial_rotary_factor", "more than a whole head")
		return 2
	}
	return checkRotated(rope.failure, int64(share*float64(headSize)))
}

// rotatedShare is the inverse of [rotatedValues].
func rotatedShare(k *keys, dimensions, headSize int64) float {
	if checkRotated(k.failure, dimensions) > headSize {
		k.refuse(dimensionsKey, "more than a head has")
	}
	share := float64(dimensions) / float64(headSize)
	if int64(share*float64(headSize)) < dimensions { // transformers rounds down
		share = math.Nextafter(share, 1)
	}
	return float(share)
}

func checkRotated(f *failure, dimensions int64) int64 {
	if dimensions < 2 || dimensions%2 != 0 || dimensions > maxRotaryHeadSize {
		f.failf("%d values of a head rotate, but that must be even and from 2 to %d", dimensions, maxRotaryHeadSize)
		return 2
	}
	return dimensions
}

// A rotary describes a family's rotary embeddings, which may be scaled linearly or by YaRN.
type rotary struct {
	// llama3 allows Llama 3's scaling too, and partial a rope on a part of each head.
	llama3, partial bool
	// headSize, if set, is the size of what rotates where that is not the whole of a key.
	headSize size
	// writesDimensions and omitsUsualBase are habits of the converter.
	writesDimensions, omitsUsualBase bool
	// readsBetas and readsMultiplier say that llama.cpp follows YaRN's betas and its mscale_all_dim.
	readsBetas, readsMultiplier bool
	// ownMagnitude leaves YaRN's mscale, mscale_all_dim and attention_factor to another setting.
	ownMagnitude bool
}

func (r rotary) setting() setting {
	if r.headSize == nil {
		r.headSize = headSize
	}
	s := setting{name: ropeSetting, toGGUF: r.toGGUF, toHF: r.toHF}
	if r.llama3 {
		s.tensors = []string{ropeFactorsName}
	}
	return s
}

func (r rotary) toGGUF(c *config, k *keys) {
	rope := c.rope(fullAttention)
	if !r.partial {
		rope.only("partial_rotary_factor", 1)
	}
	dimensions := rotatedValues(rope, r.headSize(k.whole()))
	switch kind := rope.text("rope_type"); {
	case kind == "default":
		rope.only("factor", 1)
	case kind == "linear":
		k.set(scalingTypeKey, meta.Of(kind))
		k.setNumber(scalingFactorKey, rope.number("factor"))
	case kind == "yarn":
		r.yarnToGGUF(rope, k)
	case kind == "llama3" && r.llama3:
		llama3ToGGUF(rope, k, dimensions)
	default:
		rope.refuse("rope_type", "a scaling that llama.cpp does not have for this family")
	}
	if base := rope.number("rope_theta"); base != usualRopeBase || !r.omitsUsualBase {
		k.setNumber(baseKey, base)
	}
	if r.writesDimensions || r.partial {
		k.setCount(dimensionsKey, dimensions)
	}
}

func (r rotary) toHF(k *keys, out fields) {
	out["rope_theta"], out["rope_scaling"] = ropeBase(k), nil
	dimensions := r.headSize(k.whole())
	if r.partial {
		whole := dimensions
		dimensions = k.count(dimensionsKey, whole)
		out["partial_rotary_factor"] = rotatedShare(k, dimensions, whole)
	}
	k.only(dimensionsKey, float64(checkRotated(k.failure, dimensions)))

	factor := float(1)
	for _, key := range []string{"rope.scale_linear", scalingFactorKey} { // the older key, then the one that wins
		if k.isSet(key) {
			factor = k.number(key, 0)
		}
	}
	kind := "linear"
	if value, present := k.lookup(scalingTypeKey); present {
		kind, _ = value.Text()
	}
	switch kind {
	case "yarn":
		out["rope_scaling"] = r.yarnToHF(k, factor)
	case "none", "linear":
		k.only(magnitudeKey, 1)
		if kind == "linear" && factor != 1 {
			out["rope_scaling"] = fields{"rope_type": kind, "factor": factor}
		}
	default:
		k.refuse(scalingTypeKey, "but only none, linear and yarn can be translated")
	}
	if r.llama3 && k.hasTensor(ropeFactorsName) {
		llama3ToHF(k, out, dimensions)
	}
}

// yarnBetas are the ends of YaRN's ramp, with their usual values.
var yarnBetas = []struct {
	field string
	usual float
}{{"beta_fast", 32}, {"beta_slow", 1}}

// yarnMagnitude is the multiplier of sines and cosines for one mscale.
func yarnMagnitude(factor, mscale float64) float64 {
	if factor <= 1 {
		return 1
	}
	return float64(0.1*mscale*math.Log(factor)) + 1
}

// magnitudeInLlamaCpp is that multiplier as llama.cpp computes it, before [magnitudeKey].
func (r rotary) magnitudeInLlamaCpp(k *keys, factor float64) float64 {
	if !r.readsMultiplier {
		return yarnMagnitude(factor, 1)
	}
	return yarnMagnitude(factor, 1) / yarnMagnitude(factor, float64(k.numberOrZero(multiplierKey)))
}

func (r rotary) yarnToGGUF(rope *config, k *keys) {
	original := rope.count(originalContextField)
	factor := rope.numberOr(float64(positions(k.whole()))/float64(original), "factor")
	k.set(scalingTypeKey, meta.Of("yarn"))
	k.setNumber(scalingFactorKey, factor)
	k.setCount(originalContextKey, original)
	rope.has("finetuned")
	rope.only("extrapolation_factor", 1)
	if !rope.asked["truncate"] {
		rope.only("truncate", true)
	}
	for _, beta := range yarnBetas {
		if !rope.has(beta.field) {
			continue
		}
		given := rope.number(beta.field)
		k.setNumber("rope.scaling.yarn_"+beta.field, given)
		if !r.readsBetas && given != float64(beta.usual) {
			k.lose(fmt.Sprintf("%s%s in %s is %g, which llama.cpp follows only if it is run with --yarn-%s %g",
				rope.path, beta.field, hfconfig.Name, given, strings.ReplaceAll(beta.field, "_", "-"), given))
		}
	}
	if r.ownMagnitude {
		return
	}
	magnitude, mscale, allDimensions := yarnMagnitude(factor, 1), rope.real("mscale"), rope.real("mscale_all_dim")
	if mscale != 0 && allDimensions != 0 {
		magnitude = yarnMagnitude(factor, mscale) / yarnMagnitude(factor, allDimensions)
	}
	if factor := rope.numberOr(1, "attn_factor"); factor != 1 && !rope.has("attention_factor") {
		k.setNumber(yarnMagnitudeKey, factor)
		k.note("transformers and llama.cpp both pass over the rope's attn_factor; "+
			"--set %s%s=%g applies it", k.prefix, magnitudeKey, factor)
	}
	if rope.has("attention_factor") {
		magnitude = rope.number("attention_factor")
		k.setNumber(yarnMagnitudeKey, magnitude)
	}
	if r.readsMultiplier {
		k.setNumber(multiplierKey, allDimensions)
	}
	if rest := magnitude / r.magnitudeInLlamaCpp(k, factor); !isNear(rest, 1) {
		k.setNumber(magnitudeKey, rest)
	}
}

func (r rotary) yarnToHF(k *keys, factor float) fields {
	scaling := fields{
		"rope_type": "yarn", "factor": factor, originalContextField: k.count(originalContextKey, positions(k.whole())),
	}
	for _, beta := range yarnBetas {
		scaling[beta.field] = k.number("rope.scaling.yarn_"+beta.field, beta.usual)
	}
	if r.ownMagnitude {
		return scaling
	}
	if r.readsMultiplier && k.isSet(multiplierKey) {
		scaling["mscale"], scaling["mscale_all_dim"] = float(1), k.number(multiplierKey, 0)
	}
	rest := float64(k.number(magnitudeKey, 1))
	magnitude := float(rest * r.magnitudeInLlamaCpp(k, float64(factor)))
	if rest != 1 {
		scaling["attention_factor"] = magnitude
	}
	if !isNear(float64(k.number(yarnMagnitudeKey, magnitude)), float64(magnitude)) {
		k.refuse(yarnMagnitudeKey, "but llama.cpp computes with another value")
	}
	return scaling
}

// isNear allows for a few roundings to float32.
func isNear(x, y float64) bool { return math.Abs(x-y) <= 3e-7*math.Abs(y) }

// ropeSections says which frequencies follow an image's time, height and width. On text all follow the position.
func ropeSections(usual ...float64) setting {
	const key = "rope.dimension_sections"
	return setting{
		toGGUF: func(c *config, k *keys) {
			rope := c.rope(fullAttention)
			rope.only("mrope_interleaved", true)
			given := rope.numbers("mrope_section")
			if given == nil {
				given = usual
			}
			isUnfit := func(x float64) bool { return x < 0 || x > maxRotaryHeadSize || x != math.Trunc(x) }
			sections := make([]int32, 4)
			if len(given) > len(sections) || slices.ContainsFunc(given, isUnfit) {
				rope.refuse("mrope_section", "not up to four counts")
				return
			}
			for i, length := range given {
				sections[i] = int32(length)
			}
			k.set(key, meta.SliceOf(sections))
		},
		toHF: func(k *keys, _ fields) { k.lookup(key) },
	}
}
