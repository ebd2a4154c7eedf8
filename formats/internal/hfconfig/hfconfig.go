// Package hfconfig reads the JSON files beside a Hugging Face checkpoint, such as config.json, as
// Python's json module would. It also knows which of their keys, and which tensors, have to do
// with quantization.
package hfconfig

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/internal/text"
)

const (
	// Name is the file that describes a checkpoint.
	Name = "config.json"
	// maxBytes leaves room for a line on each of 100,000 layers.
	maxBytes = 16 << 20
	// maxObjects and maxTokens bound the memory: an object takes 300 bytes, and anything else about 50.
	maxObjects = 1 << 18
	maxTokens  = 1 << 21
)

var likePython = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// A File is a JSON object, both as text and as values.
type File struct {
	// Text is the file's content in UTF-8, without a byte order mark.
	Text []byte
	Settings
}

// Read reads one file of a folder. An absent file gives an error that matches [fs.ErrNotExist].
func Read(folder source.Store, name string) (File, error) {
	in, err := folder.Open(name)
	if err != nil {
		return File{}, err
	}
	if in.Size() > maxBytes {
		return File{}, fmt.Errorf("%s is larger than the limit of %d MiB", name, maxBytes>>20)
	}
	saved, err := blob.ReadAll(in.Blob)
	if err != nil {
		return File{}, err
	}
	file := File{Text: text.FromEditor(saved)}
	file.Settings, err = Parse(file.Text)
	if err != nil {
		return File{}, fmt.Errorf("%s cannot be read: %w", name, err)
	}
	return file, nil
}

// Parse returns the values of a JSON object. NaN and the infinities become empty lists.
func Parse(object []byte) (Settings, error) {
	var value any
	if err := Unmarshal(object, &value); err != nil {
		return nil, err
	}
	settings, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("it is not a JSON object")
	}
	return settings, nil
}

// Unmarshal is [Parse] for any JSON text and Go value.
func Unmarshal(text []byte, into any) error {
	if len(text) > maxBytes {
		return fmt.Errorf("it is larger than the limit of %d MiB", maxBytes>>20)
	}
	text = strict(text)
	if isCrowded(text) {
		return fmt.Errorf("it has more than the limit of %d objects, or of %d names, values and brackets",
			maxObjects, maxTokens)
	}
	return json.Unmarshal(text, into, likePython, lastCounts)
}

// lastCounts forgets a repeated key's earlier value, into which the decoder would merge the later one.
var lastCounts = json.WithUnmarshalers(json.UnmarshalFromFunc(func(_ *jsontext.Decoder, value *any) error {
	*value = nil
	return errors.ErrUnsupported // which has it decoded as usual
}))

func isCrowded(text []byte) bool {
	if len(text) <= maxObjects {
		return false
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(text), likePython)
	for objects, tokens := 0, 0; objects <= maxObjects && tokens <= maxTokens; tokens++ {
		token, err := dec.ReadToken()
		if err != nil { // the end, or a fault that decoding will meet too
			return false
		}
		if token.Kind() == '{' {
			objects++
		}
	}
	return true
}

// A Field is a member of a JSON object.
type Field struct {
	Name string
	// Value is exactly as the file has it.
	Value []byte
}

// Fields returns the members of a [File.Text] or a [Field.Value] in their order, repeats included.
// It returns false for a value that is no object.
func Fields(object []byte) (fields []Field, ok bool) {
	dec := jsontext.NewDecoder(bytes.NewReader(strict(object)), likePython)
	if start, _ := dec.ReadToken(); start.Kind() != '{' {
		return nil, false
	}
	for dec.PeekKind() == '"' {
		token, _ := dec.ReadToken() // a failure shows again at the value
		name := token.String()
		value, err := dec.ReadValue()
		if err != nil {
			return nil, false
		}
		end := int(dec.InputOffset())
		fields = append(fields, Field{name, object[end-len(value) : end]})
	}
	return fields, true
}

// strict replaces the NaN and Infinity that Python writes by empty lists of the same length, so
// that offsets in the result hold for the original.
func strict(object []byte) []byte {
	if !bytes.Contains(object, []byte("NaN")) && !bytes.Contains(object, []byte("Infinity")) {
		return object
	}
	stringOrConstant := regexp.MustCompile(`"(?:[^"\\]|\\.)*"?|-?Infinity|NaN`)
	return stringOrConstant.ReplaceAllFunc(object, func(token []byte) []byte {
		if token[0] == '"' {
			return token
		}
		return fmt.Appendf(nil, "[%*s", len(token)-1, "]")
	})
}
