package checkpoint

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/source"
	"modelfs/internal/text"
)

const (
	// newKeyPrefix marks a key as one of config.json, even if the file does not have it yet.
	newKeyPrefix = "config."
	templateKey  = "chat_template"
	templateFile = "chat_template.jinja"
	// maxKeyPrefix bounds the name of an object whose keys can be edited, since each of them repeats it.
	maxKeyPrefix = 256
)

// settingFiles have the keys that can be edited. A key that both have is changed in both, since
// generation_config.json overrules config.json when text is generated.
var settingFiles = []string{hfconfig.Name, "generation_config.json"}

// Keys returns the settings that the files beside a checkpoint have, with a dot before a nested
// key. It returns none for a folder without config.json.
func Keys(folder source.Store) ([]string, error) {
	var keys []string
	var walk func(prefix string, object hfconfig.Settings, depth int)
	walk = func(prefix string, object hfconfig.Settings, depth int) {
		for key := range object {
			keys = append(keys, prefix+key)
			if depth < maxDepth && len(prefix)+len(key) < maxKeyPrefix {
				walk(prefix+key+".", object.Object(key), depth+1)
			}
		}
	}
	for _, name := range settingFiles {
		file, err := readIfThere(folder, name)
		if err != nil || file.Text == nil && name == hfconfig.Name {
			return nil, err
		}
		walk("", file.Settings, 0)
	}
	keys = append(keys, templateKey)
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

// Set returns a folder in which a setting has another value: JSON, or plain text for a string.
// The key is one of [Keys], tokenizer.chat_template, or any key of config.json behind "config.".
// For another key, or a folder without config.json, ok is false.
func Set(folder source.Store, key, value string) (changed source.Store, ok bool, err error) {
	return edit(folder, key, &value)
}

// Unset is [Set] for removing a setting.
func Unset(folder source.Store, key string) (changed source.Store, ok bool, err error) {
	return edit(folder, key, nil)
}

// edit removes the key if value is nil.
func edit(folder source.Store, key string, value *string) (source.Store, bool, error) {
	keys, err := Keys(folder)
	if err != nil || keys == nil {
		return folder, false, err
	}
	if key == "tokenizer."+templateKey { // as GGUF names it
		key = templateKey
	}
	isNew := false
	if !slices.Contains(keys, key) {
		key, isNew = strings.CutPrefix(key, newKeyPrefix)
		if !isNew || value == nil && !slices.Contains(keys, key) {
			return folder, false, nil
		}
	}
	edited := overlayOn(folder)
	switch {
	case value != nil && !utf8.ValidString(*value):
		err = errors.New("the value is not UTF-8")
	case value != nil && slices.ContainsFunc(strings.Split(key, "."), isQuantization):
		err = errors.New("the settings of quantization describe the stored weights, so they cannot be changed")
	case key == templateKey:
		err = edited.setTemplate(value)
	default:
		err = cmp.Or(edited.setKey(key, value, isNew), edited.unsetCopies(key))
	}
	return edited, true, err
}

func (o overlay) setKey(key string, value *string, isNew bool) error {
	for _, name := range settingFiles {
		mayAdd := isNew && name == hfconfig.Name
		err := o.changeKey(name, key, func(old []byte) ([]byte, error) {
			if value == nil || old == nil && !mayAdd {
				return nil, nil
			}
			return encodeLike(old, *value)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// unsetCopies removes a setting of quantization from the files in which quantizers repeat it.
// It does nothing for another key.
func (o overlay) unsetCopies(key string) error {
	outer, setting, _ := strings.Cut(key, ".")
	if !isQuantization(outer) || setting == "" {
		return nil
	}
	remove := func([]byte) ([]byte, error) { return nil, nil }
	for _, side := range hfconfig.SideFiles() {
		for _, copied := range []string{setting, "quantization." + setting} { // the second is ModelOpt's
			if err := o.changeKey(side.Name, copied, remove); err != nil {
				return err
			}
		}
	}
	return nil
}

// setTemplate changes the default chat template wherever some version of transformers looks for it.
func (o overlay) setTemplate(template *string) error {
	o.files[templateFile] = nil
	if template != nil {
		o.files[templateFile] = append([]byte{}, *template...)
	}
	for _, name := range []string{"tokenizer_config.json", "processor_config.json", "chat_template.json"} {
		err := o.changeKey(name, templateKey, func(old []byte) ([]byte, error) {
			var named []map[string]string
			switch {
			case old == nil || template == nil:
				return nil, nil
			case json.Unmarshal(old, &named) != nil || len(named) == 0:
				return text.AppendJSON(nil, *template), nil
			}
			if _, absent := o.Store.Open(templateFile); absent != nil {
				o.files[templateFile] = nil // the file would hide the other named templates
			}
			named = slices.DeleteFunc(named, func(each map[string]string) bool { return each["name"] == "default" })
			named = append(named, map[string]string{"name": "default", "template": *template})
			return json.Marshal(named, json.Deterministic(true))
		})
		if err != nil {
			return err
		}
	}
	if template == nil {
		o.files["chat_template.json"] = nil // it has nothing else
	}
	return nil
}

// encodeLike returns what the user typed as JSON of the old value's kind. old is nil for a new key.
func encodeLike(old []byte, typed string) ([]byte, error) {
	value := jsontext.Value(strings.TrimSpace(typed))
	was, now := kindOf(old), kindOf(value)
	switch {
	case was == "text" && now != "null", was == "null" && !value.IsValid():
		return text.AppendJSON(nil, typed), nil
	case !value.IsValid(), was != now && was != "null" && now != "null":
		return nil, fmt.Errorf("%.40q is not %s", typed, was)
	case value.Kind() == '0' && old != nil && bytes.ContainsAny(old, ".eE") && !bytes.ContainsAny(value, ".eE"):
		return append(value, ".0"...), nil // transformers refuses 50 where it wants 50.0
	}
	return value, nil
}

// kindOf takes numbers and lists for one kind, since a token's id may be either.
func kindOf(value []byte) string {
	switch {
	case len(value) == 0 || string(value) == "null":
		return "null"
	case value[0] == '"':
		return "text"
	case value[0] == '{':
		return "a JSON object"
	case value[0] == 't' || value[0] == 'f':
		return "true or false"
	}
	return "a number or a JSON list"
}

// A change returns a key's new value from its old one. nil stands for an absent key.
type change func(old []byte) ([]byte, error)

// changeKey does nothing to a file that is not there.
func (o overlay) changeKey(name, key string, to change) error {
	file, err := readIfThere(o, name)
	if err != nil || file.Text == nil {
		return err
	}
	object, err := withChange(file.Text, key, to, 0)
	o.files[name] = append(object, '\n')
	return err
}

func withChange(object []byte, key string, to change, depth int) (_ []byte, err error) {
	fields, _ := hfconfig.Fields(object)
	// Of a repeated key, Python reads the last.
	for i, field := range slices.Backward(fields) {
		inner, isInside := strings.CutPrefix(key, field.Name+".")
		switch {
		case isInside && field.Value[0] == '{' && depth < maxDepth:
			fields[i].Value, err = withChange(field.Value, inner, to, depth+1)
		case field.Name == key:
			fields[i].Value, err = to(field.Value)
			if fields[i].Value == nil {
				fields = slices.DeleteFunc(fields, func(f hfconfig.Field) bool { return f.Name == key })
			}
		default:
			continue
		}
		return render(fields, depth), err
	}
	value, err := to(nil)
	if value != nil {
		if outer, _, isNested := strings.Cut(key, "."); isNested || key == "" {
			return nil, fmt.Errorf("there is no object %.60q to add a key to", outer)
		}
		fields = append(fields, hfconfig.Field{Name: key, Value: value})
	}
	return render(fields, depth), err
}
