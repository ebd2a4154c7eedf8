package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/source"
	"modelfs/internal/text"
)

// maxDepth bounds the configurations within one another. Real ones go three deep.
const maxDepth = 8

// readIfThere returns a file without text for one that is absent.
func readIfThere(folder source.Store, name string) (hfconfig.File, error) {
	file, err := hfconfig.Read(folder, name)
	if errors.Is(err, fs.ErrNotExist) {
		return file, nil
	}
	return file, err
}

// isSubmodel reports whether the object under a key configures a part of the model.
func isSubmodel(key string, depth int) bool {
	return strings.HasSuffix(key, "_config") && depth < maxDepth
}

func isQuantization(key string) bool { return slices.Contains(hfconfig.QuantizationKeys(), key) }

// quantizationIn returns the quantization settings of a model and of its parts.
func quantizationIn(config hfconfig.Settings, depth int) (found []hfconfig.Settings) {
	for _, key := range slices.Sorted(maps.Keys(config)) {
		switch object := config.Object(key); {
		case object != nil && isQuantization(key):
			found = append(found, object)
		case isSubmodel(key, depth):
			found = append(found, quantizationIn(object, depth+1)...)
		}
	}
	return found
}

// quantizationSettings returns those in config.json, and those in files of their own.
func (c *Checkpoint) quantizationSettings() ([]hfconfig.Settings, error) {
	found := quantizationIn(c.config.Settings, 0)
	for _, side := range hfconfig.SideFiles() {
		file, err := readIfThere(c.stored.Siblings, side.Name)
		if err != nil {
			return nil, err
		}
		if file.Text != nil {
			found = append(found, file.Settings)
		}
	}
	return found, nil
}

// Config returns config.json without its quantization settings, for weights that are to be loaded
// in the type named. An empty dtype leaves that setting alone, and is only for a float checkpoint.
func (c *Checkpoint) Config(dtype string) []byte {
	if dtype == "" {
		return c.config.Text
	}
	return append(floatConfig(c.config.Text, dtype, 0), '\n')
}

// floatConfig works on text, so that the values it does not change stay exactly as they were.
func floatConfig(object []byte, dtype string, depth int) []byte {
	fields, _ := hfconfig.Fields(object)
	var kept []hfconfig.Field
	needsDType := depth == 0
	for _, field := range fields {
		isObject := field.Value[0] == '{'
		switch {
		case field.Name == "dtype" || field.Name == "torch_dtype":
			needsDType = true
			continue
		case isObject && isQuantization(field.Name):
			continue
		case isObject && isSubmodel(field.Name, depth):
			field.Value = floatConfig(field.Value, dtype, depth+1)
		}
		kept = append(kept, field)
	}
	if needsDType {
		for _, name := range []string{"dtype", "torch_dtype"} { // those of transformers 5 and 4
			kept = append(kept, hfconfig.Field{Name: name, Value: text.AppendJSON(nil, dtype)})
		}
	}
	return render(kept, depth)
}

// render returns a JSON object with a field a line, indented as it would be at that depth.
func render(fields []hfconfig.Field, depth int) []byte {
	indent := strings.Repeat("  ", depth)
	object := []byte{'{'}
	for i, field := range fields {
		if i > 0 {
			object = append(object, ',')
		}
		object = fmt.Appendf(object, "\n  %s%s: %s", indent, text.AppendJSON(nil, field.Name), field.Value)
	}
	return fmt.Appendf(object, "\n%s}", indent)
}
