package grouped

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// Here is where the quantization settings are found.

// metadataKey holds them as JSON in a file that is meant to be used alone.
const metadataKey = "quantization_config"

var (
	errNoConfig     = errors.New("there is no " + hfconfig.Name + " beside the model")
	errNotQuantized = errors.New(hfconfig.Name + " has no quantization_config")
)

// readSettings takes the settings in config.json, and fills them in from a side file and from the
// model's metadata.
func readSettings(model *tensor.Container) settings {
	whole, exists := readFile(model.Siblings, hfconfig.Name)
	found := withMetadata(withSideFile(quantizationIn(whole), model.Siblings), model)
	if len(found) == 0 {
		found = mistralSettings(model.Siblings)
	}
	switch {
	case len(found) > 0:
	case exists:
		check(errNotQuantized)
	default:
		check(errNoConfig)
	}
	return found
}

func readFile(folder source.Store, name string) (_ settings, exists bool) {
	file, err := hfconfig.Read(folder, name)
	if !errors.Is(err, fs.ErrNotExist) {
		check(err)
	}
	return file.Settings, err == nil
}

// quantizationIn finds the settings in a model's configuration, or in that of its language model.
func quantizationIn(whole settings) settings {
	for _, part := range []settings{whole, whole.Object("text_config"), whole.Object("llm_config")} {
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

// withSideFile adds the first side file that has settings, unless those found are of a method that needs none.
func withSideFile(found settings, folder source.Store) settings {
	if method := found.Word("quant_method"); method != "" && method != methodGPTQ && method != methodAWQ {
		return found
	}
	for _, side := range hfconfig.SideFiles() {
		own, _ := readFile(folder, side.Name)
		if nested := own.Object("quantization"); nested.Has("quant_algo") { // as ModelOpt writes it
			own = nested
		}
		if !own.Has("bits") && !own.Has("w_bit") && !own.Has("quant_algo") {
			continue
		}
		all := merged(found, own, side.Name)
		all["quant_method"] = cmp.Or(all.Word("quant_method"), all.Word("method"), side.Method)
		return all
	}
	return found
}

func withMetadata(found settings, model *tensor.Container) settings {
	const place = "the model's metadata key " + metadataKey
	text := model.Metadata.Text(metadataKey)
	if text == "" || text == "null" {
		return found
	}
	own, err := hfconfig.Parse([]byte(text))
	if err != nil {
		refuse("%s cannot be read: %w", place, err)
	}
	if len(found) > 0 && own.Has("quant_method") && methodOf(own) != methodOf(found) {
		refuse("%s and %s disagree on quant_method", hfconfig.Name, place)
	}
	return merged(found, own, place)
}

// merged adds found to the settings from another place, if they agree on what the codes mean.
func merged(found, other settings, place string) settings {
	for _, key := range [...]string{"bits", "group_size", "checkpoint_format", "format", "version"} {
		if found.Has(key) && other.Has(key) && !strings.EqualFold(fmt.Sprint(found[key]), fmt.Sprint(other[key])) {
			refuse("%s and %s disagree on %s", hfconfig.Name, place, key)
		}
	}
	maps.Copy(other, found)
	return other
}
