package meta

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// maxExactInteger is where a float64 begins to stand for more than one integer.
const maxExactInteger = 1 << 53

// ParseText returns the value of type t that a person typed: a string as it is, a number or a bool
// plainly, and anything else as JSON.
func (t Type) ParseText(text string) (Value, error) {
	switch t.kind {
	case String:
		return Of(text), nil
	case Array, JSON:
		return t.ParseJSON([]byte(text))
	}
	return parsePlain(t.kind, strings.TrimSpace(text))
}

// ParseJSON is the inverse of [Value.AppendJSON]. A number that does not fit its type is refused.
// Arrays are checked now and stay in text, which must not be modified afterwards.
func (t Type) ParseJSON(text []byte) (Value, error) {
	p := parser{Decoder: jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true)), text: text}
	v, err := p.value(t)
	if err != nil {
		return Value{}, Locate(text, err)
	}
	if _, err := p.ReadToken(); !errors.Is(err, io.EOF) {
		return Value{}, errors.New("more text follows the JSON value")
	}
	return v, nil
}

// Locate rewords a syntax error in a JSON text to give its line. Other errors pass through.
func Locate(text []byte, err error) error {
	if errors.Is(err, io.EOF) {
		return errors.New("it is empty, where JSON is expected")
	}
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err
	}
	line := 1 + bytes.Count(text[:min(syntax.ByteOffset, int64(len(text)))], []byte("\n"))
	cause := syntax.Err
	if errors.Is(cause, jsontext.ErrDuplicateName) {
		cause = fmt.Errorf("%.100q appears twice", syntax.JSONPointer.LastToken())
	}
	return fmt.Errorf("line %d is not valid JSON: %w", line, cause)
}

type parser struct {
	*jsontext.Decoder
	text []byte
	held int
}

func (p *parser) value(t Type) (Value, error) {
	if t.kind == Array && p.PeekKind() == '[' {
		return p.array(t)
	}
	raw, err := p.ReadValue()
	if err != nil {
		return Value{}, err
	}
	switch {
	case t.kind == JSON:
		return FromJSON(raw)
	case t.kind == String && raw.Kind() == '"':
		return unquote(raw)
	case t.kind == String && raw.Kind() == '{':
		return decodeBase64(raw)
	case t.kind == String, t.kind == Array:
		return Value{}, mismatch(string(raw), t.kind)
	case t.kind == F32, t.kind == F64:
		raw = bytes.Trim(raw, `"`) // NaN and the infinities
	}
	return parsePlain(t.kind, string(raw))
}

func (p *parser) array(t Type) (Value, error) {
	if _, err := p.ReadToken(); err != nil {
		return Value{}, err
	}
	elem := Type{kind: Array}
	if !t.positional {
		elem = t.inner[0]
	}
	if elem.kind != Array && elem.kind != JSON {
		return p.lazyArray(elem)
	}
	var held []Value
	for i := 0; p.PeekKind() != ']'; i++ {
		if t.positional {
			if i == len(t.inner) {
				return Value{}, fmt.Errorf("the array has more entries than the %d that its type lists", i)
			}
			elem = t.inner[i]
		}
		v, err := p.value(elem)
		if err != nil {
			return Value{}, fmt.Errorf("entry %d: %w", i, err)
		}
		held = append(held, v)
		p.held++
		if p.held > MaxHeldElements {
			return Value{}, errTooManyElements
		}
	}
	_, err := p.ReadToken()
	return NewArray(elem.kind, held), err
}

// lazyArray checks the elements, and notes where each page of them is in the text.
func (p *parser) lazyArray(elem Type) (Value, error) {
	pages := &textPages{elem: elem}
	count := 0
	for p.PeekKind() != ']' {
		start := p.InputOffset()
		for end := count + PageLen; count < end && p.PeekKind() != ']'; count++ {
			if _, err := p.value(elem); err != nil {
				return Value{}, fmt.Errorf("entry %d: %w", count, err)
			}
		}
		pages.texts = append(pages.texts, p.text[start:p.InputOffset()])
	}
	_, err := p.ReadToken()
	return LazyArray(elem.kind, count, pages), err
}

// textPages is an array that is still JSON, which is several times smaller than its values.
type textPages struct {
	elem Type
	// texts holds each page's elements, with the comma before them.
	texts [][]byte
}

// Page implements [Pager].
func (t *textPages) Page(first, count int) ([]Value, error) {
	text := append([]byte{'['}, bytes.TrimLeft(t.texts[first/PageLen], ", \t\r\n")...)
	p := parser{Decoder: jsontext.NewDecoder(bytes.NewBuffer(append(text, ']')))}
	page := make([]Value, count)
	_, err := p.ReadToken()
	for i := 0; i < count && err == nil; i++ {
		page[i], err = p.value(t.elem)
	}
	return page, err
}

// TextBytes implements [TextPager].
func (t *textPages) TextBytes(first int) int { return len(t.texts[first/PageLen]) }

func decodeBase64(text []byte) (Value, error) {
	var object struct {
		Bytes []byte `json:"base64"`
	}
	if err := json.Unmarshal(text, &object, json.RejectUnknownMembers(true)); err != nil || object.Bytes == nil {
		return Value{}, mismatch(string(text), String)
	}
	return Of(string(object.Bytes)), nil
}

func mismatch(text string, kind Kind) error {
	return fmt.Errorf("`%.40s` is not of type %s", text, kind)
}

func parsePlain(kind Kind, text string) (Value, error) {
	switch {
	case kind == F32, kind == F64:
		return parseFloat(kind, text)
	case kind != Bool:
		return parseInteger(kind, text)
	case strings.EqualFold(text, "true"), strings.EqualFold(text, "false"):
		return Of(strings.EqualFold(text, "true")), nil
	}
	return Value{}, fmt.Errorf("%w: write true or false", mismatch(text, kind))
}

func parseFloat(kind Kind, text string) (Value, error) {
	f, err := strconv.ParseFloat(text, 8*kind.Size())
	mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return Value{}, mismatch(text, kind)
	case err != nil, f == 0 && strings.ContainsAny(mantissa, "123456789"):
		return Value{}, fmt.Errorf("%.40s is outside the range of %s", text, kind)
	case math.IsNaN(f): // C's and NumPy's NaN, which Go's is not
		f = math.Float64frombits(0x7ff8 << 48)
	}
	if kind == F32 {
		return Of(float32(f)), nil
	}
	return Of(f), nil
}

func parseInteger(kind Kind, text string) (Value, error) {
	digits := text
	if strings.ContainsAny(text, ".eE") { // some JSON tools write 32.0 or 1e+06
		if f, err := strconv.ParseFloat(text, 64); err == nil && f == math.Trunc(f) && math.Abs(f) < maxExactInteger {
			digits = strconv.FormatInt(int64(f), 10)
		}
	}
	width := 8 * kind.Size()
	n, err := strconv.ParseInt(digits, 10, width)
	if errors.Is(err, strconv.ErrSyntax) {
		return Value{}, mismatch(text, kind)
	}
	bits := uint64(n)
	least, most := int64(0), uint64(math.MaxUint64)>>(64-width)
	if kind.IsSigned() {
		least, most = -int64(most/2)-1, most/2
	} else if n != 0 {
		bits, err = strconv.ParseUint(strings.TrimPrefix(digits, "+"), 10, width)
	}
	if err != nil {
		return Value{}, fmt.Errorf("%.40s is outside the range of %s, %d to %d", text, kind, least, most)
	}
	return FromBits(kind, bits), nil
}
