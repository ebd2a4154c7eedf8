package grouped

import (
	"errors"
	"slices"

	"modelfs/formats/internal/hfconfig"
)

// A scheme is one way of storing a weight. claims tells from names and types whether a tensor is
// its main member. A claimed tensor is never shown as plain numbers, whatever read makes of it.
type scheme struct {
	claims func(layer) bool
	read   func(layer) *weight
}

// schemes are tried in order.
var schemes = []scheme{
	{isComfyUI, readComfyUI},
	{isBitsandbytes4, readBitsandbytes4},
	{isBitsandbytes8, readBitsandbytes8},
	{isQweight, readQweight},
	{isPackedInts, readPackedInts},
	{isPackedFP4, readPackedFP4},
	{isBlocks, readBlocks},
	{isModelOptFP4, readModelOptFP4},
	{isStackedFP4, readStackedFP4},
	{isMLX, readMLX},
	{isOllama, readOllama},
	{isForeign, refuseForeign},
	{isScaledFloats, readScaledFloats},
	{isScaledInts, readScaledInts},
	{isUnexplained, refuseUnexplained},
}

// A foreignScheme is recognised but not decoded. Where the role of its main member is a common
// word, the scheme also has to show another.
type foreignScheme struct{ name, role, otherRole string }

var foreignSchemes = []foreignScheme{
	{"HQQ", "W_q", ""},
	{"EXL2", "q_weight", "q_scale"},
	{"EXL3", "trellis", ""},
	{"AQLM", "codes", "codebooks"},
	{"VPTQ", "indices", "centroids.weight"},
	{"quanto", "_data", ""},
	{"torchao", "_weight_qdata", ""},
	{"Marlin", "B", "s"},
	{"Marlin 2:4", "B_24", ""},
	{"compressed-tensors' sparse format", "compressed", "bitmask"},
}

func (l layer) foreignScheme() int {
	return slices.IndexFunc(foreignSchemes, func(s foreignScheme) bool {
		return s.role == l.role && (s.otherRole == "" || l.has(s.otherRole))
	})
}

func isForeign(l layer) bool { return !l.is(wideFloats...) && l.foreignScheme() >= 0 }

func refuseForeign(l layer) *weight {
	refuse("it holds the codes of %s, which is not supported", foreignSchemes[l.foreignScheme()].name)
	return nil
}

// isUnexplained claims what no scheme has, if the signs are that it is not a weight's own values.
func isUnexplained(l layer) bool {
	if l.is(wideFloats...) || isAdjustment(l.role) {
		return false
	}
	if len(l.adjusters()) > 0 {
		return true
	}
	if len(l.main.Shape) < 2 || !l.is(smallFloats...) && !l.isLayersWeight() {
		return false
	}
	// A shard may end between a weight and its scale. Then only the settings or the other weights
	// show that it has one. The settings in a file of several models do not say which they are for.
	cfg, kind := l.config(), l.adjustments().kindOf(l.main)
	bySettings := cfg.mayQuantize() && (!cfg.inMetadata || kind.submodel == "")
	return bySettings || l.isLayersWeight() && l.adjustments().adjustedKinds[kind]
}

func refuseUnexplained(l layer) *weight {
	cfg, adjusters := l.config(), l.adjusters()
	cfg.allow(knownMethods...)
	switch {
	case len(adjusters) > 0:
		refuse("no known scheme has %s codes with %q alone; %s", l.main.DType, adjusters[0].Name, shardHint)
	case cfg.mayQuantize():
		refuse("the model is quantized with %s, but this weight's scale is %w; %s", cfg.method, errAbsent, shardHint)
	default:
		refuse("the weights beside it have scales, but its own is %w; %s", errAbsent, shardHint)
	}
	return nil
}

var (
	errNoSettings  = errors.New(hfconfig.Name + " has no settings for weights of its type")
	errUnsupported = errors.New("not supported")
)

// onlyFit reads a layer of a model whose layers have different settings. Patterns over module and
// class names assign those, and cannot be evaluated without the model's code. But the members'
// shapes nearly always fit just one; if they do not, nothing is guessed.
func onlyFit[Settings any](candidates []Settings, read func(Settings) *weight) *weight {
	var found *weight
	var fitting Settings
	misfit := errNoSettings
	for _, settings := range slices.Backward(candidates) {
		w, err := attempt(read, settings)
		switch {
		case errors.Is(err, errAbsent), errors.Is(err, errUnsupported): // the shapes fit, so these may be the settings
			check(err)
		case err != nil:
			misfit = err
		case found != nil && found.layout != w.layout:
			refuse("two of the model's settings fit it: %+v and %+v", settings, fitting)
		default:
			found, fitting = w, settings
		}
	}
	if found == nil {
		check(misfit)
	}
	return found
}
