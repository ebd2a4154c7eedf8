package term

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/blob"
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
	marshalers := json.WithMarshalers(json.MarshalToFunc(out.encodeValue))
	err := json.MarshalEncode(encoder, value, marshalers, json.Deterministic(true))
	return cmp.Or(err, out.Flush())
}

// The encoder takes only whole values, so it gets this in place of a long one. No other token has
// a byte that is not UTF-8.
const placeholder = "\"\xff\""

func (b *lineBreaker) encodeValue(encoder *jsontext.Encoder, value meta.Value) error {
	if value.IsShort() {
		encoded, err := value.AppendJSON(encoder.AvailableBuffer())
		if err != nil {
			return err
		}
		return encoder.WriteValue(encoded)
	}
	b.long = append(b.long, value)
	return encoder.WriteValue([]byte(placeholder))
}

// A lineBreaker spreads the outer levels of compact JSON over lines, which jsontext can do only for
// all levels. Flush reports any error in writing.
type lineBreaker struct {
	*bufio.Writer
	// depth counts the open brackets. Up to levels of them have their contents spread.
	depth, levels     int
	inString, escaped bool
	previous          byte
	// long holds the values whose placeholders have yet to come.
	long []meta.Value
}

func (b *lineBreaker) Write(tokens []byte) (int, error) {
	for rest, found := text.InertJSON(tokens), true; found; {
		var start []byte
		start, rest, found = bytes.Cut(rest, []byte(placeholder))
		b.spread(start)
		if found {
			if err := b.writeLong(); err != nil {
				return 0, err
			}
		}
	}
	return len(tokens), nil
}

func (b *lineBreaker) writeLong() error {
	encoded, err := layout.JSON(b.long[0])
	b.long = b.long[1:]
	if err != nil {
		return err
	}
	return blob.Copy(context.Background(), spreader{b}, encoded)
}

type spreader struct{ *lineBreaker }

func (s spreader) Write(json []byte) (int, error) {
	s.spread(json)
	return len(json), s.Flush()
}

func (b *lineBreaker) spread(json []byte) {
	for _, c := range json {
		if !b.inString && c == ' ' {
			continue
		}
		if b.inString {
			b.inString = b.escaped || c != '"'
			b.escaped = !b.escaped && c == '\\'
		} else {
			b.before(c)
		}
		_ = b.WriteByte(c)
	}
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
