package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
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

// Config returns config.json for the float model, whose weights are to be loaded in the type named.
// An empty dtype leaves that setting alone, and so does one that an edit has set.
func (c *Checkpoint) Config(dtype string) []byte {
	if dtype == "" && !c.config.Has(weightsKey) {
		return c.config.Text
	}
	for _, key := range dtypeKeys {
		if set := c.config.String(key); set != "" && set != c.unedited.String(key) {
			dtype = set
		}
	}
	if c.isOfDiffusers() { // which takes the type from its caller, and fails on the key
		dtype = ""
	}
	return append(floatConfig(c.config.Text, dtype, 0), '\n')
}

// dtypeKeys are those of transformers 5 and 4.
var dtypeKeys = []string{"dtype", "torch_dtype"}

// floatConfig works on text, so that the values it does not change stay exactly as they were.
func floatConfig(object []byte, dtype string, depth int) []byte {
	fields, _ := hfconfig.Fields(object)
	var kept []hfconfig.Field
	needsDType := depth == 0
	for _, field := range fields {
		isObject := field.Value[0] == '{'
		switch {
		case dtype != "" && slices.Contains(dtypeKeys, field.Name):
			needsDType = true
			continue
		case isObject && isQuantization(field.Name), field.Name == weightsKey:
			continue
		case isObject && isSubmodel(field.Name, depth):
			field.Value = floatConfig(field.Value, dtype, depth+1)
		}
		kept = append(kept, field)
	}
	if needsDType && dtype != "" {
		for _, key := range dtypeKeys {
			kept = append(kept, hfconfig.Field{Name: key, Value: text.AppendJSON(nil, dtype)})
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
