package pagedtext

import (
	"modelfs/formats/blob"
	"modelfs/formats/meta"
)

// An Encoding writes metadata values: one that [meta.Value.IsShort] in one piece, and any other as a blob.
type Encoding struct {
	Short func(v meta.Value, dst []byte) ([]byte, error)
	Long  func(v meta.Value) (blob.Blob, error)
}

// Values returns count values of any size. lead appends what comes before each.
func (e Encoding) Values(
	count int, lead func(dst []byte, i int) []byte, value func(i int) meta.Value,
) (blob.Blob, error) {
	return Items(count, func(dst []byte, i int) ([]byte, error) {
		if v := value(i); v.IsShort() {
			return e.Short(v, lead(dst, i))
		}
		return lead(dst, i), nil
	}, func(i int) (blob.Blob, error) {
		if v := value(i); !v.IsShort() {
			return e.Long(v)
		}
		return nil, nil
	})
}

// Elements returns a list's elements, with first before them and a separator between them.
// A page of the list that is not short stays decoded.
func (e Encoding) Elements(list *meta.List, first, separator string) (blob.Blob, error) {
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
		text, err := e.Values(len(values),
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
			dst, err = e.Short(values[i], lead(dst, page+i == 0))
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
