package grouped

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/source"
)

// maxVariants bounds the different settings among a model's layers.
const maxVariants = 64

type settings = hfconfig.Settings

// The values of quant_method that some scheme here reads. MLX writes none.
const (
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
	methodAWQ, methodBitsandbytes, methodCompressedTensors, methodFbgemm, methodFP8,
	methodGPTQ, methodMLX, methodModelOpt, methodMXFP4, methodMXFP8,
}

// A config is what the files beside a model say of its quantization.
type config struct {
	settings
	// method is empty if they say nothing, and err is then the reason.
	method string
	err    error
	// unreadable is whether they might have said something.
	unreadable bool

	// The different settings that layers have, for the methods that allow several.
	packings  []packing
	ctWeights []ctWeights
}

// mayQuantize reports whether the model's weights may be codes.
func (c *config) mayQuantize() bool { return c.method != "" || c.unreadable }

// require is for a scheme that cannot do without the settings of one of these methods.
func (c *config) require(methods ...string) error {
	if c.err != nil {
		return fmt.Errorf("it needs the quantization settings, but %w", c.err)
	}
	return c.allow(methods...)
}

// allow is for a scheme that names and shapes determine, unless another method has borrowed them.
func (c *config) allow(methods ...string) error {
	if c.method != "" && !slices.Contains(methods, c.method) {
		return c.unsupported()
	}
	return nil
}

func (c *config) unsupported() error {
	return fmt.Errorf("weights of its kind are not supported under the quant_method %.40q", c.method)
}

func readConfig(folder source.Store) *config {
	found, err := readSettings(folder)
	if err != nil {
		return &config{err: err, unreadable: !errors.Is(err, errNoConfig) && !errors.Is(err, errNotQuantized)}
	}
	c := &config{settings: found, method: methodOf(found)}
	switch c.method {
	case methodGPTQ, methodAWQ:
		c.packings = packingsOf(found)
	case methodCompressedTensors:
		c.ctWeights = ctWeightsOf(found)
	}
	if len(c.packings) > maxVariants || len(c.ctWeights) > maxVariants {
		c.err = fmt.Errorf("its layers have more different settings than the limit of %d", maxVariants)
	}
	return c
}

func methodOf(s settings) string {
	switch named := s.Word("quant_method"); {
	case named != "":
		return named
	case s.Has("quant_algo"):
		return methodModelOpt
	case s.Has("load_in_4bit") || s.Has("load_in_8bit"):
		return methodBitsandbytes
	}
	return "unnamed"
}

var (
	errNoConfig     = errors.New("there is no " + hfconfig.Name + " beside the model")
	errNotQuantized = errors.New(hfconfig.Name + " has no quantization_config")
)

// readSettings takes the settings in config.json, and fills them in from the file of their own
// that GPTQ's and AWQ's tools write.
func readSettings(folder source.Store) (settings, error) {
	whole, err := hfconfig.Read(folder, hfconfig.Name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	found := quantizationIn(whole.Settings)
	if method := found.Word("quant_method"); method != "" && method != methodGPTQ && method != methodAWQ {
		return found, nil
	}
	for _, side := range hfconfig.SideFiles() {
		file, err := hfconfig.Read(folder, side.Name)
		own := file.Settings
		if errors.Is(err, fs.ErrNotExist) || err == nil && !own.Has("bits") && !own.Has("w_bit") {
			continue
		} else if err != nil {
			return nil, err
		}
		for _, key := range [...]string{"bits", "group_size", "checkpoint_format"} {
			if found.Has(key) && own.Has(key) && !reflect.DeepEqual(found[key], own[key]) {
				return nil, fmt.Errorf("%s and %s disagree on %s", hfconfig.Name, side.Name, key)
			}
		}
		maps.Copy(own, found)
		own["quant_method"] = cmp.Or(own.Word("quant_method"), side.Method)
		return own, nil
	}
	switch {
	case err != nil:
		return nil, errNoConfig
	case len(found) == 0:
		return nil, errNotQuantized
	}
	return found, nil
}

// quantizationIn finds the settings in a model's configuration, or in that of its language model.
func quantizationIn(whole settings) settings {
	for _, part := range []settings{whole, whole.Object("text_config")} {
		for _, key := range hfconfig.QuantizationKeys() {
			found, byMLX := part.Object(key), key == "quantization"
			if byMLX && found.Has("bits") && found.Has("group_size") {
				found["quant_method"] = methodMLX
				return found
			}
			if !byMLX && len(found) > 0 {
				return found
			}
		}
	}
	return nil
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
