package edit

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"modelfs/formats/codec"
	"modelfs/formats/meta"
)

// fields is Edits without its methods.
type fields Edits

// MarshalJSON writes all but each [Take.From] and the [Imatrix.Matrix], which are opened again by
// name. Text that is not UTF-8, as a path or a file's contents may be, is written as in metadata.json.
func (e Edits) MarshalJSON() ([]byte, error) {
	return json.Marshal(fields(e), json.OmitZeroStructFields(true), json.WithMarshalers(json.JoinMarshalers(
		json.MarshalFunc(func(s string) ([]byte, error) { return meta.Of(s).AppendJSON(nil) }),
		json.MarshalFunc(func(typ *codec.Type) ([]byte, error) { return json.Marshal(typ.Name) }),
	)))
}

// UnmarshalJSON refuses a step that it does not know, since the result would be another model.
func (e *Edits) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(text, (*fields)(e), json.RejectUnknownMembers(true), json.WithUnmarshalers(
		json.JoinUnmarshalers(json.UnmarshalFunc(unmarshalText), json.UnmarshalFunc(unmarshalType)),
	))
}

func unmarshalText(text []byte, s *string) error {
	typ, err := meta.ParseType(meta.String.String())
	if err != nil {
		return err
	}
	value, err := typ.ParseJSON(text)
	*s, _ = value.Text()
	return err
}

func unmarshalType(text []byte, typ **codec.Type) error {
	var name string
	if err := json.Unmarshal(text, &name); err != nil {
		return err
	}
	named, ok := codec.ByName(name)
	if !ok {
		return fmt.Errorf("there is no type %q", name)
	}
	*typ = named
	return nil
}
