package meta

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"

	"modelfs/internal/text"
)

// AppendJSON appends the value on one line, losing nothing: a float is the shortest text that
// reads back the same in its own type, NaN and the infinities are strings, and a string that is
// not UTF-8 is {"base64": "..."}. It fails only when a lazy array cannot be read.
// Unless the value [Value.IsShort], that may take gigabytes; package layout streams it.
func (v Value) AppendJSON(dst []byte) ([]byte, error) { return v.appendStart(dst, math.MaxInt) }

// appendStart may leave out whatever would come after the first bytes of dst, as many as limit.
func (v Value) appendStart(dst []byte, limit int) ([]byte, error) {
	start := v.text[:min(len(v.text), limit)]
	switch {
	case v.kind == Array:
		return v.list.appendStart(dst, limit)
	case v.kind == String && utf8.ValidString(v.text):
		return text.AppendJSON(dst, start), nil
	case v.kind == String:
		dst = base64.StdEncoding.AppendEncode(append(dst, `{"base64": "`...), []byte(start))
		return append(dst, `"}`...), nil
	case v.kind == Bool:
		return strconv.AppendBool(dst, v.bits != 0), nil
	case v.kind.IsUnsigned():
		return strconv.AppendUint(dst, v.bits, 10), nil
	case v.kind.IsSigned():
		n, _ := v.Int()
		return strconv.AppendInt(dst, n, 10), nil
	case v.kind != JSON:
		f, _ := v.Float()
		return appendFloat(dst, f, 8*v.kind.Size()), nil
	case v.text == "":
		return append(dst, "null"...), nil
	}
	return append(dst, start...), nil
}

// OfRawJSON returns the value of the kind JSON that is written exactly so. The caller vouches for the text.
func OfRawJSON(json string) Value { return Value{text: json} }

// RawJSON returns the text of a value of the kind JSON, other than null.
func (v Value) RawJSON() string {
	if v.kind != JSON {
		return ""
	}
	return v.text
}

// MarshalJSON is [Value.AppendJSON] for the JSON packages.
func (v Value) MarshalJSON() ([]byte, error) { return v.AppendJSON(nil) }

func appendFloat(dst []byte, f float64, bits int) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case f == 0 && math.Signbit(f):
		return append(dst, "-0.0"...) // Python reads -0 as an integer, which has no sign
	}
	return strconv.AppendFloat(dst, f, 'g', -1, bits)
}

func (l *List) appendStart(dst []byte, limit int) ([]byte, error) {
	dst = append(dst, '[')
	separator := ""
	for v, err := range l.All() {
		if err != nil {
			return nil, err
		}
		dst, err = v.appendStart(append(dst, separator...), limit)
		if err != nil || len(dst) > limit {
			return dst, err
		}
		separator = ", "
	}
	return append(dst, ']'), nil
}

// FromJSON returns the value that a JSON text stands for. An integer is an I64 if it fits, else a
// U64; another number is an F64; what has no kind of its own, such as an object, stays JSON.
func FromJSON(json []byte) (Value, error) {
	if !jsontext.Value(json).IsValid(jsontext.AllowDuplicateNames(true)) {
		return Value{}, fmt.Errorf("%q is not JSON", text.Shorten(string(json[:min(len(json), 200)]), 40))
	}
	dec := jsonDecoder{Decoder: jsontext.NewDecoder(bytes.NewBuffer(json), jsontext.AllowDuplicateNames(true))}
	return dec.value()
}

var errTooManyElements = fmt.Errorf("arrays hold more than the limit of %d entries", MaxHeldElements)

// ErrLongObjects refuses more than [MaxObjectBytes].
var ErrLongObjects = fmt.Errorf("JSON objects are longer together than the limit of %d MiB", MaxObjectBytes>>20)

// unquote holds a long string only once.
func unquote(quoted []byte) (Value, error) {
	s, err := jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted)
	return Of(unsafe.String(unsafe.SliceData(s), len(s))), err
}

type jsonDecoder struct {
	*jsontext.Decoder
	elements, rawBytes int
}

func (dec *jsonDecoder) value() (Value, error) {
	if dec.PeekKind() == '[' {
		return dec.array()
	}
	raw, err := dec.ReadValue()
	if err != nil {
		return Value{}, err
	}
	switch raw.Kind() {
	case 'n':
		return Value{}, nil
	case 't', 'f':
		return Of(raw.Kind() == 't'), nil
	case '"':
		return unquote(raw)
	case '0':
		if len(raw) > MaxObjectBytes {
			break
		}
		if n, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
			return Of(n), nil
		}
		if n, err := strconv.ParseUint(string(raw), 10, 64); err == nil {
			return Of(n), nil
		}
		if f, err := strconv.ParseFloat(string(raw), 64); err == nil && bytes.ContainsAny(raw, ".eE") {
			return Of(f), nil
		}
	}
	dec.rawBytes += len(raw)
	if dec.rawBytes > MaxObjectBytes {
		return Value{}, ErrLongObjects
	}
	raw = raw.Clone()
	err = raw.Compact()
	return Value{text: string(text.InertJSON(raw))}, err
}

func (dec *jsonDecoder) array() (Value, error) {
	if dec.StackDepth() >= MaxDepth {
		return Value{}, fmt.Errorf("arrays are nested deeper than the limit of %d", MaxDepth)
	}
	var elements []Value
	_, err := dec.ReadToken()
	for err == nil && dec.PeekKind() != ']' {
		dec.elements++
		if dec.elements > MaxHeldElements {
			return Value{}, errTooManyElements
		}
		var element Value
		element, err = dec.value()
		elements = append(elements, element)
	}
	if err == nil {
		_, err = dec.ReadToken()
	}
	return ArrayOf(elements), err
}
