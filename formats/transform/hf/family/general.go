package family

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"path"
	"strings"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// samplingKeys pair the fields of generation_config.json with the keys under general.sampling.
var samplingKeys = []struct {
	field, key string
	kind       meta.Kind
}{
	{"sequence", "sequence", meta.String},
	{"top_k", "top_k", meta.I32},
	{"top_p", "top_p", meta.F32},
	{"min_p", "min_p", meta.F32},
	{"xtc_probability", "xtc_probability", meta.F32},
	{"xtc_threshold", "xtc_threshold", meta.F32},
	{"temperature", "temp", meta.F32},
	{"penalty_last_n", "penalty_last_n", meta.I32},
	{"penalty_repeat", "penalty_repeat", meta.F32},
	{"mirostat", "mirostat", meta.I32},
	{"mirostat_tau", "mirostat_tau", meta.F32},
	{"mirostat_eta", "mirostat_eta", meta.F32},
}

// generalKeys returns the keys that come before a family's own.
func generalKeys(c *tensor.Container, architecture string, config hfconfig.Settings) (metadata meta.Map, _ error) {
	metadata.Set(architectureKey, meta.Of(architecture))
	metadata.Set("general.type", meta.Of("model"))
	generation, err := hfconfig.Read(c.Siblings, "generation_config.json")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return metadata, err
	}
	for _, sampling := range samplingKeys {
		key := "general.sampling." + sampling.key
		x, isNumber := generation.Settings[sampling.field].(float64)
		switch text := generation.String(sampling.field); {
		case sampling.kind == meta.String && text != "":
			metadata.Set(key, meta.Of(text))
		case sampling.kind == meta.F32 && isNumber:
			metadata.Set(key, meta.Of(float32(x)))
		case sampling.kind == meta.I32 && isNumber && math.Abs(x) <= math.MaxInt32:
			metadata.Set(key, meta.Of(int32(x)))
		}
	}
	// The folder comes first, since a fine-tuned model's _name_or_path is that of its base.
	if name := title(cmp.Or(nameOfFolder(c.Folder), nameOfFolder(config.String("_name_or_path")))); name != "" {
		metadata.Set("general.name", meta.Of(name))
	}
	return metadata, nil
}

// nameOfFolder returns a folder's own name or, in Hugging Face's cache, that of its repository.
func nameOfFolder(folder string) string {
	parent, name := path.Split(path.Clean("/" + folder))
	if repository, isCached := strings.CutSuffix(parent, "/snapshots/"); isCached {
		words := strings.Split(path.Base(repository), "--")
		return words[len(words)-1]
	}
	name, _, _ = strings.Cut(name, "@") // a revision
	return name
}

// title spells a name as the converter does: "phi-3-mini-v2" becomes "Phi 3 Mini v2".
func title(name string) string {
	words := strings.Fields(strings.ReplaceAll(strings.ToValidUTF8(name, " "), "-", " "))
	for i, word := range words {
		isVersion := len(word) > 1 && word[0] == 'v' && strings.Trim(word[1:], "0123456789.") == ""
		if word == strings.ToLower(word) && 'a' <= word[0] && word[0] <= 'z' && !isVersion {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, " ")
}
