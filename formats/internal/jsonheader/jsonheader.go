// Package jsonheader reads the JSON that describes a model: a safetensors or fermion header, which
// follows its length as a 64-bit number, or an index of shards.
//
// The text is streamed, so memory grows with what the caller keeps and not with the header.
package jsonheader

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/blob"
	"modelfs/formats/internal/scan"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

const (
	// MaxBytes bounds the JSON. A million tensors with long names take half of it.
	MaxBytes = 256 << 20
	// maxArrayBytes bounds all arrays in the metadata, which take twenty times as much in memory.
	maxArrayBytes = 8 << 20
	// LengthBytes is the size of the number in front of a header.
	LengthBytes = 8

	readAhead = 256 << 10
	blanks    = " \t\r\n"
)

// Starts reports whether head, the start of a file, is a length and the beginning of a JSON object.
func Starts(head []byte) bool {
	return len(head) > LengthBytes && binary.LittleEndian.Uint64(head) <= math.MaxUint32 &&
		bytes.HasPrefix(bytes.TrimLeft(head[LengthBytes:], blanks), []byte("{"))
}

// Open returns a decoder of the header of a file that [Starts] like one, and where the data begins.
func Open(file blob.Blob) (dec *Decoder, dataStart int64, err error) {
	cursor := scan.NewCursor(file, 0)
	length := int64(min(cursor.U64(), tensor.MaxElements))
	if err := cursor.Err(); err != nil {
		return nil, 0, err
	}
	if length > cursor.Left() {
		return nil, 0, blob.Truncated("the header", LengthBytes+length, file.Size())
	}
	dec, err = NewDecoder(blob.Slice(file, LengthBytes, length))
	return dec, LengthBytes + length, err
}

// A Decoder reads JSON piece by piece. It leaves repeated keys to its caller, who has a map anyway.
type Decoder struct {
	*jsontext.Decoder
	arrayBytes, objectBytes int
}

// NewDecoder returns a decoder of text.
func NewDecoder(text blob.Blob) (*Decoder, error) {
	if text.Size() > MaxBytes {
		return nil, fmt.Errorf("its JSON is %d bytes long, more than the limit of %d", text.Size(), MaxBytes)
	}
	buffered := bufio.NewReaderSize(blob.Reader(text), int(min(text.Size(), readAhead)))
	return &Decoder{Decoder: jsontext.NewDecoder(buffered, jsontext.AllowDuplicateNames(true))}, nil
}

// Whole is [Decoder.Object] for a text that is one object and nothing more.
func (d *Decoder) Whole(member func(key string) error) error {
	if err := d.Object(member); err != nil {
		return err
	}
	_, err := d.ReadToken()
	if err == io.EOF { //nolint:errorlint // the decoder returns EOF itself
		return nil
	}
	if _, isSyntax := errors.AsType[*jsontext.SyntacticError](err); err == nil || isSyntax {
		return errors.New("more text follows the JSON object")
	}
	return err
}

// Document is [Decoder.Whole] for a file that nobody edits by hand, so bad syntax is damage.
func (d *Decoder) Document(member func(key string) error) error {
	err := d.Whole(member)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: the JSON stops before its end; download or copy it again", blob.ErrTruncated)
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("the JSON is damaged at its byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	return err
}

// Object calls member for each key of the next value. The call must consume the key's value.
func (d *Decoder) Object(member func(key string) error) error {
	return d.sequence('{', '}', "an object", func() error {
		key, err := d.Text()
		if err != nil {
			return err
		}
		return member(key)
	})
}

// Array calls element for each element of the next value. The call must consume the element.
func (d *Decoder) Array(element func() error) error {
	return d.sequence('[', ']', "an array", element)
}

func (d *Decoder) sequence(opening, closing jsontext.Kind, want string, each func() error) error {
	_, err := d.token(opening, want)
	for err == nil && d.PeekKind() != closing {
		err = each()
	}
	if err == nil {
		_, err = d.ReadToken()
	}
	return err
}

func (d *Decoder) token(kind jsontext.Kind, want string) (jsontext.Token, error) {
	token, err := d.ReadToken()
	if err == nil && token.Kind() != kind {
		return token, fmt.Errorf("found %.40q where %s belongs", token.String(), want)
	}
	return token, err
}

// Text reads a string.
func (d *Decoder) Text() (string, error) {
	token, err := d.token('"', "a string")
	if err != nil {
		return "", err
	}
	return token.String(), nil
}

// Size reads a whole number that is not negative.
func (d *Decoder) Size() (int64, error) {
	raw, err := d.ReadValue()
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseUint(string(raw), 10, 62)
	if err != nil {
		return 0, fmt.Errorf("found %.40q where a size belongs", raw)
	}
	return int64(n), nil
}

// Sizes appends an array of sizes, such as a shape, to dst.
func (d *Decoder) Sizes(dst []int64) ([]int64, error) {
	err := d.Array(func() error {
		if len(dst) == tensor.MaxRank {
			return fmt.Errorf("it has more numbers than the limit of %d", tensor.MaxRank)
		}
		n, err := d.Size()
		dst = append(dst, n)
		return err
	})
	return dst, err
}

// Into reads any value and stores it under key.
func (d *Decoder) Into(metadata *meta.Map, key string) error {
	if metadata.Len() == tensor.MaxKeys {
		return fmt.Errorf("there are more metadata keys than the limit of %d", tensor.MaxKeys)
	}
	if len(key) > tensor.MaxNameBytes {
		return fmt.Errorf("metadata key %.100q is longer than the limit of %d bytes", key, tensor.MaxNameBytes)
	}
	raw, err := d.ReadValue()
	if err != nil {
		return err
	}
	if raw.Kind() == '[' {
		d.arrayBytes += len(raw)
	}
	if d.arrayBytes > maxArrayBytes {
		return fmt.Errorf("the arrays in the metadata are longer than the limit of %d bytes", maxArrayBytes)
	}
	if raw.Kind() == '{' {
		d.objectBytes += len(raw)
	}
	if d.objectBytes > meta.MaxObjectBytes {
		return meta.ErrLongObjects
	}
	value, err := meta.FromJSON(raw)
	if err != nil {
		return fmt.Errorf("metadata key %.100q: %w", key, err)
	}
	metadata.Set(key, value)
	return nil
}

// Metadata reads an object of any values, or null, into metadata.
func (d *Decoder) Metadata(metadata *meta.Map) error {
	if d.PeekKind() == 'n' {
		return d.SkipValue()
	}
	return d.Object(func(key string) error { return d.Into(metadata, key) })
}

// Record reads an object that must have each of the fields once, and calls field with their names.
// It skips other keys.
func (d *Decoder) Record(fields []string, field func(name string) error) error {
	var seen uint
	err := d.Object(func(key string) error {
		i := slices.Index(fields, key)
		switch {
		case i < 0:
			return d.SkipValue()
		case seen&(1<<i) != 0:
			return fmt.Errorf("it has %q twice", key)
		}
		seen |= 1 << i
		if err := field(key); err != nil {
			return fmt.Errorf("%q: %w", key, err)
		}
		return nil
	})
	if missing := bits.TrailingZeros(^seen); err == nil && missing < len(fields) {
		return fmt.Errorf("it has no %q", fields[missing])
	}
	return err
}
