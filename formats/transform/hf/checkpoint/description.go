package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/text"
)

const (
	adapterConfig   = "adapter_config.json"
	tokenizerConfig = "tokenizer_config.json"
	// describingFiles are those of [libraryFiles] that hold settings, a template or a vocabulary.
	describingFiles = `
		config.json adapter_config.json generation_config.json preprocessor_config.json tokenizer_config.json
		special_tokens_map.json chat_template.jinja chat_template.json
	` + vocabularyFiles
)

// A Description is the files beside a checkpoint that say how its weights are used, by name.
type Description map[string]blob.Blob

// Describe finds the files beside c. It returns none if c is not the weights of a checkpoint or an adapter.
func Describe(c *tensor.Container) (Description, error) {
	if formats.Of(c).Runtime != formats.Transformers || !holdsWeights(c) {
		return nil, nil
	}
	found := newCollector(c.Siblings)
	if !found.has(hfconfig.Name, false) && !found.has(adapterConfig, false) {
		return nil, found.err
	}
	found.addFolder(".", describingFiles)
	return found.files, found.err
}

// holdsWeights tells a model from the trainer's state beside it.
func holdsWeights(c *tensor.Container) bool {
	if mainAmong(c.File) != "" || strings.HasPrefix(c.File, "adapter_model.") {
		return true
	}
	isWeight := func(t *tensor.Tensor) bool { return strings.Contains(t.Name, "weight") }
	return !strings.Contains(c.File, "optim") && slices.ContainsFunc(c.Tensors, isWeight)
}

// Equal reports whether two descriptions have the same files, byte for byte.
func (d Description) Equal(other Description) (same bool, err error) {
	same = maps.EqualFunc(d, other, func(a, b blob.Blob) (same bool) {
		same, err = blob.Equal(a, b)
		return same
	})
	return same, err
}

// Metadata returns the files' contents as keys. A key's first word is its file, as in
// config.text_config.rope_theta; "tokenizer" has the vocabulary and the templates. A file that
// cannot be parsed is one key, which gives the cause and the file's digest.
func (d Description) Metadata() (meta.Map, error) {
	r := &keyReader{files: d}
	for _, name := range []string{hfconfig.Name, adapterConfig, "generation_config.json", "preprocessor_config.json"} {
		r.read(name, r.addSettings)
	}
	r.read(tokenizerConfig, r.addTokenizerSettings)
	if _, isWhole := r.keys.Lookup("tokenizer_config.added_tokens_decoder"); !isWhole { // as transformers decides
		r.read("special_tokens_map.json", r.addTokenizerSettings)
	}
	r.read("chat_template.json", r.addTokenizerSettings)
	for _, name := range slices.Sorted(maps.Keys(d)) {
		if path.Ext(name) == ".jinja" {
			r.read(name, r.addTemplate)
		}
	}
	r.addVocabulary()
	return r.keys, r.err
}

// A keyReader turns files into keys. The first failure of the storage sticks.
type keyReader struct {
	files Description
	keys  meta.Map
	err   error
}

// maxDescribedBytes is four times the largest tokenizer.json that is known.
const maxDescribedBytes = 128 << 20

// parse has add go through a file, if it is there.
func (r *keyReader) parse(name string, add func(blob.Blob) error) {
	file := r.files[name]
	if file == nil || r.err != nil {
		return
	}
	err := fmt.Errorf("it is larger than the limit of %d MiB", maxDescribedBytes>>20)
	if file.Size() <= maxDescribedBytes {
		err = add(file)
	}
	if source.IsTransient(err) {
		r.err = err
	} else if err != nil {
		r.addDigest(name, fmt.Sprintf(", unreadable: %.200v", err))
	}
}

// read is parse for a file that add takes as text.
func (r *keyReader) read(name string, add func(name string, contents []byte) error) {
	r.parse(name, func(file blob.Blob) error {
		saved, err := blob.ReadAll(file)
		if err != nil {
			return err
		}
		return add(name, text.FromEditor(saved))
	})
}

func (r *keyReader) addDigest(name, remark string) {
	digest := sha256.New()
	if _, err := io.Copy(digest, blob.Reader(r.files[name])); err != nil {
		r.err = err
	}
	r.keys.Set(name, meta.Of(fmt.Sprintf("SHA-256 %x%s", digest.Sum(nil), remark)))
}

func (r *keyReader) addSettings(name string, contents []byte) error {
	if _, err := hfconfig.Parse(contents); err != nil {
		return err
	}
	r.addObject(strings.TrimSuffix(name, ".json")+".", contents, 0)
	return nil
}

// tables are the objects whose members are data, and may be thousands.
var tables = []string{"id2label", "label2id", "added_tokens_decoder", "rank_pattern", "alpha_pattern"}

func (r *keyReader) addObject(prefix string, object []byte, depth int) {
	fields, _ := hfconfig.Fields(object)
	for _, field := range fields {
		members, _ := hfconfig.Fields(field.Value)
		key := prefix + field.Name
		if len(members) > 0 && depth < maxDepth && len(key) < maxKeyPrefix && !slices.Contains(tables, field.Name) {
			r.addObject(key+".", field.Value, depth+1)
		} else {
			r.keys.Set(key, valueOf(field.Value))
		}
	}
}

// valueOf puts the members of objects in order, which differs from one save to the next. What only
// Python takes for JSON, such as Infinity, stays text.
func valueOf(json []byte) meta.Value {
	ordered := jsontext.Value(bytes.Clone(json))
	if ordered.Format(jsontext.ReorderRawObjects(true), jsontext.PreserveRawStrings(false)) == nil {
		json = ordered
	}
	value, err := meta.FromJSON(json)
	if err != nil {
		return meta.Of(string(json))
	}
	return value
}

// addTokenizerSettings takes the templates out, and gives a token by its text, however it was saved.
func (r *keyReader) addTokenizerSettings(_ string, contents []byte) error {
	settings, err := hfconfig.Parse(contents)
	if err != nil {
		return err
	}
	fields, _ := hfconfig.Fields(contents)
	for _, field := range fields {
		named, _ := settings[field.Name].([]any)
		switch token := settings.Object(field.Name); {
		case field.Name == templateKey && named != nil:
			for _, entry := range named {
				object, _ := entry.(map[string]any)
				template := hfconfig.Settings(object)
				r.setTemplate(template.String("name"), template.String("template"))
			}
		case field.Name == templateKey && settings.Has(templateKey):
			r.setTemplate(defaultTemplate, settings.String(templateKey))
		case token.Has("content"):
			r.keys.Set("tokenizer_config."+field.Name, meta.Of(token.String("content")))
		case field.Name != templateKey:
			r.keys.Set("tokenizer_config."+field.Name, valueOf(field.Value))
		}
	}
	return nil
}

const defaultTemplate = "default"

func (r *keyReader) addTemplate(name string, contents []byte) error {
	if name == templateFile {
		name = defaultTemplate
	}
	r.setTemplate(strings.TrimSuffix(path.Base(name), ".jinja"), string(contents))
	return nil
}

// setTemplate uses GGUF's keys.
func (r *keyReader) setTemplate(name, template string) {
	key := "tokenizer." + templateKey
	if name != defaultTemplate {
		key += "." + name
	}
	r.keys.Set(key, meta.Of(template))
}
