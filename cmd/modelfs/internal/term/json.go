package term

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"iter"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/layout"
	"modelfs/formats/meta"
	"modelfs/internal/text"
)

// WriteJSON writes the --json form of a command's result, without holding it whole. Each item of a
// list has a line. So has each member of an object, and each item or member of those.
func WriteJSON(w io.Writer, value any) error {
	out := &lineBreaker{Writer: bufio.NewWriter(w)}
	// Names and strings come from model files. Encoded metadata is passed on as it is.
	encoder := jsontext.NewEncoder(out,
		jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), jsontext.PreserveRawStrings(true))
	return cmp.Or(json.MarshalEncode(encoder, value), out.Flush())
}

// A lineBreaker spreads the outer levels of compact JSON over lines, which jsontext can do only for
// all levels. Flush reports any error in writing.
type lineBreaker struct {
	*bufio.Writer
	// depth counts the open brackets. Up to levels of them have their contents spread.
	depth, levels     int
	inString, escaped bool
	previous          byte
}

func (b *lineBreaker) Write(tokens []byte) (int, error) {
	for _, c := range text.InertJSON(tokens) {
		if b.inString {
			b.inString = b.escaped || c != '"'
			b.escaped = !b.escaped && c == '\\'
		} else {
			b.before(c)
		}
		_ = b.WriteByte(c)
	}
	return len(tokens), nil
}

// before starts a line, if one is due, for a byte that is outside a string.
func (b *lineBreaker) before(c byte) {
	spread := b.depth <= b.levels
	closes := c == '}' || c == ']'
	if closes {
		b.depth--
	}
	opened := b.previous == '{' || b.previous == '['
	if spread && (b.previous == ',' || opened != closes) {
		_, _ = b.WriteString("\n    "[:1+2*b.depth])
	}
	if c == '{' || c == '[' {
		b.depth++
	}
	if b.previous == 0 {
		b.levels = map[byte]int{'[': 1, '{': 2}[c]
	}
	b.inString = c == '"'
	b.previous = c
}

// An Object is a JSON object that keeps the order of its members.
type Object []Member

// A Member is a name, which may be any bytes, and its value.
type Member struct {
	Name  string
	Value any
}

// MarshalJSONTo implements [json.MarshalerTo].
func (o Object) MarshalJSONTo(encoder *jsontext.Encoder) error {
	return RowsOf(o, func(m Member) (string, any) { return m.Name, m.Value }).MarshalJSONTo(encoder)
}

// Rows are the members of an object, made as they are written.
type Rows iter.Seq2[string, any]

// RowsOf makes a member of each item.
func RowsOf[T any](items []T, row func(T) (name string, value any)) Rows {
	return func(yield func(string, any) bool) {
		for _, item := range items {
			if !yield(row(item)) {
				return
			}
		}
	}
}

// MarshalJSONTo percent-encodes a name that is not UTF-8, as metadata.json does.
func (rows Rows) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if err := encoder.WriteToken(jsontext.BeginObject); err != nil {
		return err
	}
	for name, value := range rows {
		if !utf8.ValidString(name) {
			name = text.PercentEncode(name)
		}
		if err := cmp.Or(encoder.WriteToken(jsontext.String(name)), json.MarshalEncode(encoder, value)); err != nil {
			return err
		}
	}
	return encoder.WriteToken(jsontext.EndObject)
}

// Abridged returns a metadata value for --json, where a long array is only counted.
func Abridged(value meta.Value) json.Marshaler {
	if list, long := layout.LongArray(value); long {
		return jsontext.Value(fmt.Sprintf(`{"count":%d}`, list.Len()))
	}
	return value
}
