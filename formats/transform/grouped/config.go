package grouped

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/internal/text"
)

const (
	configName = "config.json"
	// maxConfigBytes leaves room for a line on each of 100,000 layers.
	maxConfigBytes = 16 << 20
	// maxVariants bounds the different settings among a model's layers.
	maxVariants = 64
)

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
	if errors.Is(c.err, blob.ErrChanged) {
		return c.err
	}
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
	switch named := s.text("quant_method"); {
	case named != "":
		return named
	case s.has("quant_algo"):
		return methodModelOpt
	case s.has("load_in_4bit") || s.has("load_in_8bit"):
		return methodBitsandbytes
	}
	return "unnamed"
}

var (
	errNoConfig     = errors.New("there is no " + configName + " beside the model")
	errNotQuantized = errors.New(configName + " has no quantization_config")
)

// readSettings takes the settings in config.json, and fills them in from the file of their own
// that GPTQ's and AWQ's tools write.
func readSettings(folder source.Store) (settings, error) {
	whole, err := readJSON(folder, configName)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	found := quantizationIn(whole)
	if method := found.text("quant_method"); method != "" && method != methodGPTQ && method != methodAWQ {
		return found, nil
	}
	for _, side := range [...]struct{ name, method string }{{"quantize_config.json", methodGPTQ}, {"quant_config.json", methodAWQ}} {
		own, err := readJSON(folder, side.name)
		if errors.Is(err, fs.ErrNotExist) || err == nil && !own.has("bits") && !own.has("w_bit") {
			continue
		} else if err != nil {
			return nil, err
		}
		for _, key := range [...]string{"bits", "group_size", "checkpoint_format"} {
			if found.has(key) && own.has(key) && !reflect.DeepEqual(found[key], own[key]) {
				return nil, fmt.Errorf("%s and %s disagree on %s", configName, side.name, key)
			}
		}
		maps.Copy(own, found)
		own["quant_method"] = cmp.Or(own.text("quant_method"), side.method)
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
	for _, part := range []settings{whole, whole.object("text_config")} {
		if mlx := part.object("quantization"); mlx.has("bits") && mlx.has("group_size") {
			mlx["quant_method"] = methodMLX
			return mlx
		}
		for _, key := range [...]string{"quantization_config", "compression_config"} {
			if found := part.object(key); len(found) > 0 {
				return found
			}
		}
	}
	return nil
}

// readJSON reads an object as Python's json module would, except that NaN and the infinities are null.
func readJSON(folder source.Store, name string) (found settings, err error) {
	file, err := folder.Open(name)
	if err != nil {
		return nil, err
	}
	if file.Size() > maxConfigBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, maxConfigBytes>>20)
	}
	saved, err := blob.ReadAll(file)
	if err != nil {
		return nil, err
	}
	plain := text.FromEditor(saved)
	if bytes.Contains(plain, []byte("NaN")) || bytes.Contains(plain, []byte("Infinity")) {
		plain = regexp.MustCompile(`"(?:[^"\\]|\\.)*"?|-?Infinity|NaN`).ReplaceAllFunc(plain, func(token []byte) []byte {
			if token[0] == '"' {
				return token
			}
			return []byte("null")
		})
	}
	var object map[string]any
	if err := json.Unmarshal(plain, &object, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", name, err)
	}
	return object, nil
}

// settings are a JSON object. Tools give one key different types, so another type counts as absent.
type settings map[string]any

func (s settings) has(key string) bool { return s[key] != nil }

func (s settings) object(key string) settings {
	object, _ := s[key].(map[string]any)
	return object
}

// text returns a string in lower case.
func (s settings) text(key string) string {
	text, _ := s[key].(string)
	return strings.ToLower(text)
}

// integer returns the first of these keys that is there, or else the fallback.
// It is 0, which no setting may be, unless that is a whole number of a sane size.
func (s settings) integer(fallback int64, keys ...string) int64 {
	for _, key := range keys {
		if s.has(key) {
			return wholeNumber(s[key])
		}
	}
	return fallback
}

// pair returns a list of two positive numbers, such as a block size, or zeros.
func (s settings) pair(key string) [2]int64 {
	if list, _ := s[key].([]any); len(list) == 2 && wholeNumber(list[0]) > 0 && wholeNumber(list[1]) > 0 {
		return [2]int64{wholeNumber(list[0]), wholeNumber(list[1])}
	}
	return [2]int64{}
}

func wholeNumber(value any) int64 {
	if number, _ := value.(float64); number == math.Trunc(number) && math.Abs(number) <= math.MaxInt32 {
		return int64(number)
	}
	return 0
}

// variants returns what each member of an object comes to, in the order of their keys, without
// repeats. It stops at one more than [maxVariants].
func variants[V comparable](found []V, object settings, each func(member settings) (V, bool)) []V {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if v, ok := each(object.object(key)); ok && len(found) <= maxVariants && !slices.Contains(found, v) {
			found = append(found, v)
		}
	}
	return found
}
