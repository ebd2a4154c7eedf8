// Package fermion reads fermion-five-value-parakeet-v1, the container of Fermion Research's Phonon
// speech models.
//
// Opening checks what the header shows. Whether a five_value record agrees with its own length
// shows only when its digits are counted, which happens once, on the first read of its values.
package fermion

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/jsonheader"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// Name is the [tensor.Container.Format] of a fermion model.
const Name = "fermion"

const (
	// Extension promises a file of this format.
	Extension    = ".fermion"
	formatKey    = "format"
	indexKey     = "index"
	formatPrefix = "fermion-"
	formatV1     = formatPrefix + "five-value-parakeet-v1"
)

var errDecided = errors.New("decided")

// Sniff tells fermion from safetensors, which starts the same way. It reads on only until the
// first sign of either: the format's name, a record of the index, or a safetensors key.
func Sniff(in source.Input, head []byte) (bool, error) {
	if !jsonheader.Starts(head) {
		return false, nil
	}
	found, err := recognise(blob.Bytes(head))
	if errors.Is(err, io.ErrUnexpectedEOF) && in.Size() > int64(len(head)) {
		found, err = recognise(in.Blob)
	}
	switch {
	case errors.Is(err, errDecided):
		return found, nil
	case source.IsTransient(err):
		return false, err
	}
	return strings.HasSuffix(strings.ToLower(in.Name), Extension), nil
}

// recognise ends with errDecided if it met a sign. It ignores the header's stated length, so that
// it also knows a file that is cut off.
func recognise(file blob.Blob) (found bool, err error) {
	length := min(file.Size()-jsonheader.LengthBytes, jsonheader.MaxBytes)
	dec, _ := jsonheader.NewDecoder(blob.Slice(file, jsonheader.LengthBytes, length)) // fails only past the limit
	err = dec.Object(func(key string) error {
		switch kind := dec.PeekKind(); {
		case key == formatKey && kind == '"':
			name, err := dec.Text()
			found = strings.HasPrefix(name, formatPrefix)
			return cmp.Or(err, errDecided)
		case key == indexKey && kind == '[':
			return dec.Array(func() error {
				_, err := readRecord(dec)
				found = err == nil
				return cmp.Or(err, errDecided)
			})
		case key == "__metadata__":
			return errDecided
		case kind == '{':
			return dec.Object(func(field string) error {
				if field == "data_offsets" {
					return errDecided
				}
				return dec.SkipValue()
			})
		}
		return dec.SkipValue()
	})
	return found, err
}

// A record is an entry of the index.
type record struct {
	name, kind string
	shape      []int64
	size       int64
}

func readRecord(dec *jsonheader.Decoder) (r record, err error) {
	err = dec.Record([]string{"n", "k", "shape", "b"}, func(field string) (err error) {
		switch field {
		case "n":
			r.name, err = dec.Text()
		case "k":
			r.kind, err = dec.Text()
		case "shape":
			r.shape, err = dec.Sizes(nil)
		default:
			r.size, err = dec.Size()
		}
		return err
	})
	return r, err
}

// Parse reads the index of a fermion container.
func Parse(in source.Input) (*tensor.Container, error) {
	dec, offset, err := jsonheader.Open(in)
	if err != nil {
		return nil, err
	}
	c := tensor.Container{Format: Name, Version: 1}
	var records []record
	indexes := 0
	err = dec.Document(func(key string) error {
		if key != indexKey {
			return dec.Into(&c.Metadata, key)
		}
		indexes++
		return dec.Array(func() error {
			if len(records) == tensor.MaxTensors {
				return fmt.Errorf("there are more records than the limit of %d", tensor.MaxTensors)
			}
			r, err := readRecord(dec)
			if err != nil {
				return fmt.Errorf("record %d of the index: %w", len(records), err)
			}
			records = append(records, r)
			return nil
		})
	})
	// The version comes first, because another one may have another index.
	if format := c.Metadata.Text(formatKey); format != formatV1 && (err == nil || format != "") {
		return nil, fmt.Errorf("unsupported version: the header's format is %.100q, not %q", format, formatV1)
	}
	if err != nil {
		return nil, err
	}
	if indexes != 1 {
		return nil, fmt.Errorf("the header must have one %q, and has %d", indexKey, indexes)
	}
	for _, r := range records {
		if r.size > in.Size()-offset {
			return nil, blob.Truncated(fmt.Sprintf("record %.100q", r.name), offset+r.size, in.Size())
		}
		t, err := r.tensor(blob.Slice(in.Blob, offset, r.size))
		if err != nil {
			return nil, err
		}
		c.Tensors = append(c.Tensors, t)
		offset += r.size
	}
	if extra := in.Size() - offset; extra > 0 {
		return nil, fmt.Errorf("%d trailing bytes follow the last record", extra)
	}
	return tensor.NewContainer(c)
}

func (r record) tensor(raw blob.Blob) (t *tensor.Tensor, err error) {
	switch r.kind {
	case "five_value":
		t, _, err = FromRaw(r.name+".weight", FiveValue, r.shape, raw)
	case "int6":
		t, _, err = FromRaw(r.name, Int6Row, r.shape, raw)
	case "int8":
		t, _, err = FromRaw(r.name, Int8Row, r.shape, raw)
	case "fp16":
		t = tensor.New(r.name, codec.F16, r.shape, raw)
	default:
		t = tensor.Opaque(r.name, "", r.shape, raw, fmt.Errorf("%.40q is not a known kind of record", r.kind))
		t.Attrs.Set("kind", meta.Of(r.kind))
	}
	return t, err
}
