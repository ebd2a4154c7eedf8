package pagedtext

import (
	"encoding/base64"
	"errors"
	"strings"
	"unicode/utf8"

	"modelfs/formats/blob"
	"modelfs/formats/meta"

	"modelfs/internal/text"
)

// AsJSON is the encoding of [JSON].
func AsJSON() Encoding { return Encoding{meta.Value.AppendJSON, JSON} }

// JSON returns what [meta.Value.AppendJSON] appends, for a value of any size.
func JSON(v meta.Value) (blob.Blob, error) {
	s, isText := v.Text()
	list, isList := v.List()
	switch {
	case v.IsShort():
		json, err := v.AppendJSON(nil)
		return blob.Bytes(json), err
	case isList:
		elements, err := AsJSON().Elements(list, "", ", ")
		if err != nil {
			return nil, err
		}
		return enclosed("[", elements, "]"), nil
	case !isText:
		return strings.NewReader(v.RawJSON()), nil
	case utf8.ValidString(s):
		return String(s, text.AppendJSON), nil
	}
	const step = pageBytes / 3 * 3 // so that only the last page is padded
	encoded, err := New(len(s)/step+1, func(dst []byte, page int) ([]byte, error) {
		return base64.StdEncoding.AppendEncode(dst, []byte(s[page*step:min((page+1)*step, len(s))])), nil
	})
	if err != nil {
		return nil, err
	}
	return enclosed(`{"base64": "`, encoded, `"}`), nil
}

// ErrTooLong is from [AsText].
var ErrTooLong = errors.New("the text is too long")

// AsText returns a value for a format that has only UTF-8 strings: such a string as it is, and
// anything else as its JSON. It never holds more bytes than limit.
func AsText(v meta.Value, limit int64) (string, error) {
	if s, ok := v.Text(); ok && int64(len(s)) > limit {
		return "", ErrTooLong
	} else if ok && utf8.ValidString(s) {
		return s, nil
	}
	json, err := JSON(v)
	if err != nil {
		return "", err
	}
	if json.Size() > limit {
		return "", ErrTooLong
	}
	return blob.Text(json)
}
