package family

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/source"
)

const (
	poolingKey = "pooling_type"
	// maxModulesBytes bounds modules.json, which has a few lines.
	maxModulesBytes = 1 << 20
)

// poolingModes are sentence-transformers' names, by llama.cpp's numbers.
var poolingModes = map[int64]string{1: "mean_tokens", 2: "cls_token", 3: "lasttoken"}

// writePooling records the pooling of a model of sentence-transformers, and refuses its other modules.
func writePooling(folder source.Store, k *keys) error {
	in, err := folder.Open("modules.json")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	text, err := blob.ReadUpTo(in.Blob, 0, maxModulesBytes)
	if err != nil {
		return err
	}
	var modules []hfconfig.Settings
	if err := hfconfig.Unmarshal(text, &modules); err != nil {
		return fmt.Errorf("modules.json cannot be read: %w", err)
	}
	for _, module := range modules {
		switch kind := module.String("type"); kind[strings.LastIndexByte(kind, '.')+1:] {
		case "Transformer", "Normalize":
		case "Pooling":
			file, err := hfconfig.Read(folder, path.Join(module.String("path"), hfconfig.Name))
			if err != nil {
				return err
			}
			k.setCount(poolingKey, poolingNumber(file.Settings, k.failure))
		default:
			return fmt.Errorf("modules.json has a module of type %.100q, which the GGUF would lack", kind)
		}
	}
	return k.err
}

func poolingNumber(settings hfconfig.Settings, f *failure) int64 {
	var chosen []string
	for name, value := range settings {
		if mode, ok := strings.CutPrefix(name, "pooling_mode_"); ok && value == true {
			chosen = append(chosen, mode)
		}
	}
	for number, mode := range poolingModes {
		short, _, _ := strings.Cut(mode, "_")
		if len(chosen) == 1 && chosen[0] == mode || settings["pooling_mode"] == short {
			return number
		}
	}
	f.failf("llama.cpp pools only by one of the mean, the first token and the last")
	return 0
}

// readPooling returns how an embedding model makes one vector of a text, as sentence-transformers
// calls it, or "" for another model.
func readPooling(k *keys) string {
	if !k.isSet(poolingKey) {
		return ""
	}
	mode, known := poolingModes[k.count(poolingKey, 0)]
	if !known {
		k.refuse(poolingKey, "but only pooling by the mean, the first token or the last can be translated")
	}
	return mode
}

// addPooling adds the files of sentence-transformers. Its vectors have length 1, as llama.cpp's do.
func addPooling(files map[string]blob.Blob, mode string, width int64) {
	files["modules.json"] = blob.Bytes(`[
  {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"},
  {"idx": 1, "name": "1", "path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
  {"idx": 2, "name": "2", "path": "2_Normalize", "type": "sentence_transformers.models.Normalize"}
]
`)
	settings := fields{"word_embedding_dimension": width, "pooling_mode_mean_tokens": false}
	settings["pooling_mode_"+mode] = true
	rendered, _ := settings.render() // numbers and flags always do
	files["1_Pooling/config.json"] = blob.Bytes(rendered)
}
