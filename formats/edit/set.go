package edit

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"modelfs/formats"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
	"modelfs/internal/text"
)

// previewLen is how much of a value a report shows.
const previewLen = 48

// A Setting gives a key a value.
type Setting struct {
	// Key is KEY, KEY[INDEX] for an entry of an array, or KEY:TYPE with a type as in metadata.json.
	// Without a type, an existing key keeps its own. A new key gets the one that Value suggests, but
	// is refused if it is nearly a known key.
	Key string
	// Value is a string as it is, a number or a bool plainly, and anything else as JSON.
	Value string
	// FromFile says that Value is a file's contents, as an editor saved them. They make a new key a string.
	FromFile bool
	// Origin is that file. A catalog shows the edited model to nobody who could not read it.
	Origin source.Origin
}

// A keyEditor changes a model's keys: those of its metadata and, for a checkpoint, those of the
// files beside it, such as config.json.
type keyEditor struct {
	Edits
	// Container is a copy that is being changed.
	tensor.Container
	original meta.Map
	output   formats.Format
}

func (e Edits) editKeys(c *tensor.Container, output formats.Format) (*tensor.Container, error) {
	if len(e.Unset)+len(e.Set) == 0 {
		return c, nil
	}
	k := keyEditor{Edits: e, Container: *c, original: c.Metadata, output: output}
	k.Metadata = c.Metadata.Clone()
	for _, key := range e.Unset {
		outcome, err := k.unset(key)
		if err != nil {
			return nil, err
		}
		e.report("--unset %.100q: %s", key, outcome)
	}
	for _, setting := range e.Set {
		outcome, err := k.set(setting)
		if err != nil {
			return nil, fmt.Errorf("cannot set %.100q: %w", setting.Key, err)
		}
		e.report("--set %.100q: %s", setting.Key, outcome)
	}
	return &k.Container, nil
}

func (k *keyEditor) isCheckpoint() bool {
	return formats.Of(&k.Container).Runtime == formats.Transformers
}

var errNotInOneFile = errors.New("it is a setting of the files beside the checkpoint, which pack does not write; " +
	"copy hf/ from a mount with this edit")

func (k *keyEditor) unset(key string) (outcome string, err error) {
	if old, ok := k.original.Lookup(key); ok {
		k.Metadata.Delete(key)
		return "was " + preview(old), nil
	}
	if k.isCheckpoint() {
		folder, ok, err := checkpoint.Unset(k.Siblings, key)
		if ok && k.For != "" {
			err = errNotInOneFile
		}
		if err != nil {
			return "", fmt.Errorf("cannot unset %.100q: %w", key, err)
		}
		if ok {
			k.Siblings = folder
			return "removed from the checkpoint's settings", nil
		}
	}
	present, err := k.presentKeys()
	if err != nil {
		return "", err
	}
	if likely := likelyKey(key, present); likely != "" {
		return "", fmt.Errorf("there is no key %.100q to unset; did you mean %.100q?", key, likely)
	}
	return "", fmt.Errorf("there is no key %.100q to unset; modelfs info lists the keys", key)
}

func (k *keyEditor) set(s Setting) (outcome string, err error) {
	if s.FromFile {
		s.Value = string(text.FromEditor([]byte(s.Value)))
	}
	key, typeName, typed := k.cutType(s.Key)
	at, err := findPlace(&k.Metadata, key)
	switch {
	case err != nil:
		return "", err
	case key == "":
		return "", errors.New("a key cannot be empty")
	case at != nil:
		return k.change(key, at, typeName, s.Value)
	case typed:
		return k.add(key, typeName, s)
	}
	if typeName, known := k.knownToFormat()[firstOfSeries(key)]; known {
		return k.add(key, typeName, s)
	}
	if k.isCheckpoint() {
		folder, ok, err := checkpoint.Set(k.Siblings, key, s.Value)
		if ok && k.For != "" {
			err = fmt.Errorf("%w, or write %s:string= to add it to the metadata", errNotInOneFile, key)
		}
		if ok || err != nil {
			k.Siblings = folder
			return "now " + text.Shorten(s.Value, previewLen) + " in the checkpoint's settings", err
		}
	}
	if err := k.checkIsMeant(key); err != nil {
		return "", err
	}
	return k.add(key, "", s)
}

// cutType splits KEY:TYPE, unless the colon is part of a key that exists or of a slice such as [1:3].
func (k *keyEditor) cutType(given string) (key, typeName string, ok bool) {
	colon := strings.LastIndexByte(given, ':')
	if at, _ := findPlace(&k.Metadata, given); at != nil || colon < 0 {
		return given, "", false
	}
	key, typeName = given[:colon], given[colon+1:]
	if strings.Count(key, "[") > strings.Count(key, "]") && strings.HasSuffix(typeName, "]") {
		return given, "", false
	}
	return key, typeName, true
}

func (k *keyEditor) change(key string, at *place, typeName, given string) (outcome string, err error) {
	oldType, advice := at.value.Type(), ""
	_, isWholeKey := k.Metadata.Lookup(key)
	switch {
	case !isWholeKey && typeName != "" && typeName != oldType:
		return "", fmt.Errorf("the entry is of type %s, which can change only with the whole array", oldType)
	case isWholeKey && typeName == "":
		advice = "; the key keeps its type unless you write KEY:TYPE=VALUE"
	}
	value, err := parseAs(cmp.Or(typeName, oldType), given)
	if err != nil {
		return "", fmt.Errorf("%w%s", err, advice)
	}
	at.store(value)
	return fmt.Sprintf("was %s, now %s", preview(at.value), preview(value)), k.check(key)
}

func (k *keyEditor) add(key, typeName string, s Setting) (outcome string, err error) {
	value, err := k.newValue(typeName, s)
	if err != nil {
		return "", err
	}
	k.Metadata.Set(key, value)
	outcome = fmt.Sprintf("a new key of type %s, %s", value.Type(), preview(value))
	if k.isCheckpoint() && k.For == "" {
		outcome += "; it is in the metadata only, as config.json takes a new key as config.KEY"
	}
	return outcome, k.check(key)
}

// newValue returns the value of a new key, in the named type or else the one that it suggests.
func (k *keyEditor) newValue(typeName string, s Setting) (meta.Value, error) {
	if typeName != "" {
		return parseAs(typeName, s.Value)
	}
	typ, err := meta.GuessType([]byte(s.Value))
	if err != nil || typ.Kind() == meta.JSON || s.FromFile || k.output.TextMetadata {
		return meta.Of(s.Value), nil
	}
	return typ.ParseText(s.Value)
}

func parseAs(typeName, given string) (meta.Value, error) {
	typ, err := meta.ParseType(typeName)
	if err != nil {
		return meta.Value{}, err
	}
	return typ.ParseText(given)
}

func (k *keyEditor) check(key string) error {
	if k.output.CheckKey == nil {
		return nil
	}
	return k.output.CheckKey(k.Metadata, key)
}

// knownToFormat returns the keys that have a meaning in the output's format, whether the model has them or not.
func (k *keyEditor) knownToFormat() map[string]string {
	if k.output.KnownKeys == nil {
		return nil
	}
	return k.output.KnownKeys(k.Metadata)
}

func preview(value meta.Value) string {
	shown, err := value.Preview(previewLen)
	if err != nil {
		return "unreadable"
	}
	return shown
}
