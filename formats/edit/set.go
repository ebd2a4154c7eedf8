package edit

import (
	"errors"
	"fmt"
	"strings"

	"modelfs/formats"
	"modelfs/formats/meta"
	"modelfs/internal/text"
)

// A Setting gives a key a value.
type Setting struct {
	// Key is KEY or KEY:TYPE, with a type as in metadata.json. Without one, an existing key keeps
	// its type and a new key gets the one that Value suggests.
	Key string
	// Value is a string as it is, a number or a bool plainly, and anything else as JSON.
	Value string
	// FromFile says that Value is a file's contents, as an editor saved them. They make a new key a string.
	FromFile bool
}

func (s Setting) apply(metadata *meta.Map, output formats.Format) error {
	key, typeName, advice := s.Key, "", ""
	if old, exists := metadata.Lookup(key); exists {
		typeName, advice = old.Type(), "; the key keeps its type unless you write KEY:TYPE=VALUE"
	} else if colon := strings.LastIndexByte(key, ':'); colon >= 0 {
		key, typeName = key[:colon], key[colon+1:]
	} else if s.FromFile || output.TextMetadata {
		typeName = meta.String.String()
	}
	if key == "" {
		return errors.New("a key cannot be empty")
	}
	typ, err := s.typeNamed(typeName)
	if err != nil {
		return err
	}
	given := s.Value
	if s.FromFile {
		given = string(text.FromEditor([]byte(given)))
	}
	value, err := typ.ParseText(given)
	if err != nil {
		return fmt.Errorf("%w%s", err, advice)
	}
	metadata.Set(key, value)
	return nil
}

// typeNamed returns the named type or, without a name, the one that the value suggests.
func (s Setting) typeNamed(name string) (meta.Type, error) {
	if name != "" {
		return meta.ParseType(name)
	}
	if guessed, err := meta.GuessType([]byte(s.Value)); err == nil && guessed.Kind() != meta.JSON {
		return guessed, nil
	}
	return meta.ParseType(meta.String.String())
}
