package hf

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"modelfs/internal/text"
)

// maxConfigDepth bounds the configurations within one another. Real ones go three deep.
const maxConfigDepth = 8

// A storedConfig is a config.json, or the part of one that configures a submodel. Its values are
// kept as text, so that what is not changed stays exactly as it was.
type storedConfig struct {
	text      []byte
	depth     int
	fields    []storedField
	modelType string
	// quantized is set if this part or one inside it had quantization settings.
	quantized bool
}

type storedField struct {
	name     string
	value    []byte
	submodel *storedConfig
}

func parseConfig(file []byte) (*storedConfig, error) {
	// Python writes these two into JSON. The parser sees stand-ins of the same length.
	strict := strings.NewReplacer("Infinity", "0.000000", "NaN", "0.0").Replace(string(file))
	dec := jsontext.NewDecoder(bytes.NewBufferString(strict), jsontext.AllowDuplicateNames(true))
	c := &storedConfig{text: file}
	if err := c.parse(dec, file); err != nil {
		return nil, err
	}
	if rest := bytes.TrimSpace(file[dec.InputOffset():]); len(rest) > 0 {
		return nil, errors.New("there is more text after its closing brace")
	}
	return c, nil
}

func (c *storedConfig) parse(dec *jsontext.Decoder, file []byte) error {
	if start, err := dec.ReadToken(); err != nil || start.Kind() != '{' {
		return errors.New("it is not a JSON object")
	}
	for dec.PeekKind() == '"' {
		quoted, err := nextValue(dec, file)
		if err != nil {
			return err
		}
		field := storedField{name: unquote(quoted)}
		quantizes := slices.Contains([]string{"quantization_config", "compression_config", "quantization"}, field.name)
		if !quantizes && strings.HasSuffix(field.name, "_config") && dec.PeekKind() == '{' && c.depth < maxConfigDepth {
			field.submodel = &storedConfig{depth: c.depth + 1}
			err = field.submodel.parse(dec, file)
			c.quantized = c.quantized || field.submodel.quantized
		} else {
			field.value, err = nextValue(dec, file)
		}
		switch {
		case err != nil:
			return err
		case quantizes && field.value[0] == '{':
			c.quantized = true
			if hasTransforms(field.value) {
				return errors.New("its transform_config may rotate activations, which a float model does not do")
			}
			continue
		case field.name == "model_type":
			c.modelType = unquote(field.value)
		}
		c.fields = append(c.fields, field)
	}
	_, err := dec.ReadToken()
	return err
}

func hasTransforms(quantization []byte) bool {
	var settings struct {
		Transforms map[string]any `json:"transform_config"`
	}
	// Settings that this cannot read are not those of compressed-tensors.
	return json.Unmarshal(quantization, &settings) == nil && len(settings.Transforms) > 0
}

// nextValue returns the decoder's next value as the file has it.
func nextValue(dec *jsontext.Decoder, file []byte) ([]byte, error) {
	value, err := dec.ReadValue()
	return file[:dec.InputOffset()][int(dec.InputOffset())-len(value):], err
}

// unquote returns "" for anything but a string.
func unquote(value []byte) string {
	s, _ := jsontext.AppendUnquote(nil, value)
	return string(s)
}

// withoutQuantization renders the file. An empty dtype leaves that setting alone.
func (c *storedConfig) withoutQuantization(dtype string) ([]byte, error) {
	if dtype == "" && !c.quantized {
		return c.text, nil
	}
	return append(c.appendTo(nil, dtype), '\n'), nil
}

func (c *storedConfig) appendTo(dst []byte, dtype string) []byte {
	isDType := func(f storedField) bool { return f.name == "dtype" || f.name == "torch_dtype" }
	fields := c.fields
	if dtype != "" && (c.depth == 0 || slices.ContainsFunc(fields, isDType)) {
		value := text.AppendJSON(nil, dtype)
		fields = append(slices.DeleteFunc(slices.Clone(fields), isDType),
			storedField{name: "dtype", value: value}, storedField{name: "torch_dtype", value: value})
	}
	indent := strings.Repeat("  ", c.depth)
	dst = append(dst, '{')
	for i, field := range fields {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(text.AppendJSON(fmt.Appendf(dst, "\n  %s", indent), field.name), ": "...)
		if dst = append(dst, field.value...); field.submodel != nil {
			dst = field.submodel.appendTo(dst, dtype)
		}
	}
	return fmt.Appendf(dst, "\n%s}", indent)
}
