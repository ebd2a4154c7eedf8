package pagedtext

import (
	"unicode/utf8"

	"modelfs/formats/blob"
)

// pageBytes is about the size of the pages that [Items] and [String] make.
const pageBytes = 64 << 10

// Items returns count items end to end, in pages of a bounded size however long or many they are.
// item appends one, the same bytes each time. If that is only its start, rest returns the remainder,
// and otherwise nil. rest is called once for each item, and may itself be nil.
func Items(count int, item Renderer, rest func(i int) (blob.Blob, error)) (_ blob.Blob, err error) {
	starts := []int{0}
	whole := newPaged(func(dst []byte, page int) (_ []byte, err error) {
		for i := starts[page]; i < starts[page+1] && err == nil; i++ {
			dst, err = item(dst, i)
		}
		return dst, err
	})
	var parts []blob.Blob
	var buffer []byte
	for i := range count {
		var remainder blob.Blob
		buffer, err = item(buffer, i)
		if err == nil && rest != nil {
			remainder, err = rest(i)
		}
		if err != nil {
			return nil, err
		}
		if remainder != nil || len(buffer) >= pageBytes || i == count-1 {
			parts = append(parts, page{whole, len(starts) - 1, len(buffer)})
			starts, buffer = append(starts, i+1), buffer[:0]
		}
		if remainder != nil {
			parts = append(parts, remainder)
		}
	}
	return blob.Concat(parts...), nil
}

// String returns a UTF-8 text in quotes. quote appends any piece of it in quotes.
func String(s string, quote func(dst []byte, s string) []byte) blob.Blob {
	startOf := func(page int) int {
		at := min(page*pageBytes, len(s))
		for at < len(s) && !utf8.RuneStart(s[at]) {
			at++
		}
		return at
	}
	inside, _ := New(len(s)/pageBytes+1, func(dst []byte, page int) ([]byte, error) { // which cannot fail
		start := len(dst)
		dst = quote(dst, s[startOf(page):startOf(page+1)])
		return append(dst[:start], dst[start+1:len(dst)-1]...), nil
	})
	return enclosed(`"`, inside, `"`)
}

func enclosed(opening string, inside blob.Blob, closing string) blob.Blob {
	return blob.Concat(blob.Bytes(opening), inside, blob.Bytes(closing))
}
