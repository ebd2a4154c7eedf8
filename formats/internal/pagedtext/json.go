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

// JSON returns what [meta.Value.AppendJSON] appends, for a value of any size.
func JSON(v meta.Value) (blob.Blob, error) {
	s, isText := v.Text()
	list, isList := v.List()
	switch {
	case v.IsShort():
		json, err := v.AppendJSON(nil)
		return blob.Bytes(json), err
	case isList:
		elements, err := Elements(list, "", ", ")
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

// Values returns the JSON of count values of any size. lead appends what comes before each.
func Values(count int, lead func(dst []byte, i int) []byte, value func(i int) meta.Value) (blob.Blob, error) {
	return Items(count, func(dst []byte, i int) ([]byte, error) {
		if v := value(i); v.IsShort() {
			return v.AppendJSON(lead(dst, i))
		}
		return lead(dst, i), nil
	}, func(i int) (blob.Blob, error) {
		if v := value(i); !v.IsShort() {
			return JSON(v)
		}
		return nil, nil
	})
}

// Elements returns the JSON of a list's elements, with first before them and a separator between them.
// A page of the list that is not short stays decoded.
func Elements(list *meta.List, first, separator string) (blob.Blob, error) {
	lead := func(dst []byte, isFirst bool) []byte {
		if isFirst {
			return append(dst, first...)
		}
		return append(dst, separator...)
	}
	long := make([]blob.Blob, list.Pages())
	for page := range long {
		if list.PageIsShort(page) {
			continue
		}
		values, err := list.Page(page)
		if err != nil {
			return nil, err
		}
		text, err := Values(len(values),
			func(dst []byte, i int) []byte { return lead(dst, page+i == 0) },
			func(i int) meta.Value { return values[i] })
		if err != nil {
			return nil, err
		}
		long[page] = blob.Holding(text, meta.ArrayOf(values).Resident())
	}
	parts, err := measure(len(long), func(dst []byte, page int) ([]byte, error) {
		if long[page] != nil {
			return dst, nil
		}
		values, err := list.Page(page)
		for i := 0; i < len(values) && err == nil; i++ {
			dst, err = values[i].AppendJSON(lead(dst, page+i == 0))
		}
		return dst, err
	})
	if err != nil {
		return nil, err
	}
	for page, text := range long {
		if text != nil {
			parts[page] = text
		}
	}
	return blob.Concat(parts...), nil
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
