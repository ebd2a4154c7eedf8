package grouped

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/tensor"
)

// maxVariants bounds the different settings among a model's layers.
const maxVariants = 64

type settings = hfconfig.Settings

// The values of quant_method that some scheme here reads. MLX writes none.
const (
	methodAutoRound         = "auto-round"
	methodAWQ               = "awq"
	methodBitsandbytes      = "bitsandbytes"
	methodCompressedTensors = "compressed-tensors"
	methodFbgemm            = "fbgemm_fp8"
	methodFP8               = "fp8"
	methodGPTQ              = "gptq"
	methodMLX               = "mlx"
	methodModelOpt          = "modelopt"
	methodMXFP4             = "mxfp4"
	methodMXFP8             = "mxfp8"
)

var knownMethods = []string{
	methodAutoRound, methodAWQ, methodBitsandbytes, methodCompressedTensors, methodFbgemm, methodFP8,
	methodGPTQ, methodMLX, methodModelOpt, methodMXFP4, methodMXFP8,
}

// A config is what a model's metadata and the files beside it say of its quantization.
type config struct {
	settings
	// method is empty if they say nothing of use, and err is then the reason.
	method string
	err    error
	// inMetadata is whether the model's own file has settings.
	inMetadata bool

	// The different settings that layers have, for the methods that allow several.
	packings  []packing
	ctWeights []ctWeights
}

// mayQuantize reports whether there are settings, even ones that cannot be read.
func (c *config) mayQuantize() bool {
	return !errors.Is(c.err, errNoConfig) && !errors.Is(c.err, errNotQuantized)
}

// require is for a scheme that cannot do without the settings of one of these methods.
func (c *config) require(methods ...string) {
	if c.err != nil {
		refuse("it needs the quantization settings, but %w", c.err)
	}
	if !slices.Contains(methods, c.method) {
		refuse("weights of its kind are not supported under the quant_method %.40q", c.method)
	}
}

// allow is [config.require] for a scheme that names and shapes determine where there are no settings.
func (c *config) allow(methods ...string) {
	if c.mayQuantize() {
		c.require(methods...)
	}
}

func readConfig(model *tensor.Container) *config {
	c := &config{}
	_, c.inMetadata = model.Metadata.Lookup(metadataKey)
	c.settings, c.err = attempt(readSettings, model)
	if c.err != nil {
		return c
	}
	c.method = methodOf(c.settings)
	switch c.method {
	case methodGPTQ, methodAWQ:
		c.packings = packingsOf(c.settings)
	case methodAutoRound:
		c.packings = autoRoundPackings(c.settings)
	case methodCompressedTensors:
		c.ctWeights = ctWeightsOf(c.settings)
	}
	if len(c.packings) > maxVariants || len(c.ctWeights) > maxVariants {
		c.method = ""
		c.err = fmt.Errorf("its layers have more different settings than the limit of %d", maxVariants)
	}
	return c
}

func methodOf(s settings) string {
	switch named := cmp.Or(s.Word("quant_method"), s.Word("method")); {
	case named != "":
		return named
	case s.Has("quant_algo"):
		return methodModelOpt
	case s.Has("load_in_4bit") || s.Has("load_in_8bit"):
		return methodBitsandbytes
	}
	return "unnamed"
}

// variants returns what each member of an object comes to, in the order of their keys, without
// repeats. It stops at one more than [maxVariants].
func variants[V comparable](found []V, object settings, each func(member settings) (V, bool)) []V {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if v, ok := each(object.Object(key)); ok && len(found) <= maxVariants && !slices.Contains(found, v) {
			found = append(found, v)
		}
	}
	return found
}
