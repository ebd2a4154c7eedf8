package gguf

import (
	"encoding/binary"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/scan"
	"modelfs/formats/meta"
)

// Limits on one file's metadata. Real files have about a million array entries and, when they
// embed a whole tokenizer.json, some tens of megabytes of text.
const (
	maxArrayEntries = 1 << 26
	maxTextBytes    = 1 << 28
)

// A budget is what the metadata read so far has used of the limits.
type budget struct{ entries, arrays, textBytes int64 }

func (r *reader) kind() meta.Kind {
	id := r.U32()
	if id >= uint32(len(valueKinds)) {
		r.Failf("value type %d at byte %d is unknown", id, r.Offset()-4)
		return meta.U8
	}
	return valueKinds[id]
}

func (r *reader) text(what string, limit int) string {
	declared := r.length()
	r.spendText(r.Count("the length of "+what, declared, 1))
	return r.String(what, declared, limit)
}

func (r *reader) spendText(n int64) {
	r.spent.textBytes += n
	if r.spent.textBytes > maxTextBytes {
		r.Failf("the header holds more text than the limit of %d MiB", maxTextBytes>>20)
	}
}

func (r *reader) value(kind meta.Kind, depth int) meta.Value {
	switch kind {
	case meta.String:
		return meta.Of(r.text("a string", maxTextBytes))
	case meta.Array:
		return r.array(depth)
	case meta.Bool:
		return meta.Of(r.U8() != 0)
	}
	return meta.FromBits(kind, r.Uint(kind.Size()))
}

// array checks an array's bounds and leaves its elements in the file, unless they are arrays too.
func (r *reader) array(depth int) meta.Value {
	elem := r.kind()
	count := r.Count("the array length", r.length(), int64(max(elem.Size(), 1)))
	r.spent.entries += count
	if r.spent.entries > maxArrayEntries {
		r.Failf("the arrays hold more than the limit of %d entries", maxArrayEntries)
	}
	if elem == meta.Array {
		return r.nestedArrays(count, depth+1)
	}
	stored := &storedArray{elem: elem, order: r.Order, lengthSize: r.lengthSize}
	start := r.Offset()
	if elem == meta.String {
		for left := count; left > 0 && r.Err() == nil; left -= meta.PageLen {
			pageStart := r.Offset()
			stored.pageStarts = append(stored.pageStarts, pageStart-start)
			r.skipStrings(min(left, meta.PageLen))
			r.spendText(r.Offset() - pageStart)
		}
	} else {
		r.Skip(count * int64(elem.Size()))
	}
	if r.Err() != nil {
		return meta.Value{}
	}
	stored.elements = blob.Slice(r.file, start, r.Offset()-start)
	return meta.LazyArray(elem, int(count), stored)
}

func (r *reader) nestedArrays(count int64, depth int) meta.Value {
	r.spent.arrays += count
	if r.spent.arrays > meta.MaxHeldElements {
		r.Failf("there are more nested arrays than the limit of %d", meta.MaxHeldElements)
	}
	if depth >= meta.MaxDepth {
		r.Failf("arrays are nested deeper than the limit of %d", meta.MaxDepth)
	}
	if r.Err() != nil {
		return meta.Value{}
	}
	arrays := make([]meta.Value, 0, count)
	for ; count > 0 && r.Err() == nil; count-- {
		arrays = append(arrays, r.array(depth))
	}
	return meta.NewArray(meta.Array, arrays)
}

// skipStrings is where opening a model spends its time, so the usual layout has a loop of its own.
func (r *reader) skipStrings(count int64) {
	usual := r.lengthSize == 8 && r.Order == binary.LittleEndian
	for count > 0 && r.Err() == nil {
		r.Skip(r.Count("the length of a string", r.length(), 1))
		count--
		if !usual {
			continue
		}
		buffered, at := r.Peek(0), uint64(0)
		for end := uint64(len(buffered)); count > 0 && at+8 <= end; count-- {
			length := binary.LittleEndian.Uint64(buffered[at : at+8])
			if length > end-8-at {
				break
			}
			at += 8 + length
		}
		r.Skip(int64(at))
	}
}

// A storedArray is an array of numbers, bools or strings that is still in its file.
type storedArray struct {
	elements   blob.Blob
	elem       meta.Kind
	order      binary.ByteOrder
	lengthSize int
	// pageStarts locates each page in elements, for strings only.
	pageStarts []int64
}

// Page implements [meta.Pager].
func (a *storedArray) Page(first, count int) ([]meta.Value, error) {
	page := make([]meta.Value, count)
	if a.elem == meta.String {
		return page, a.readStrings(page, first)
	}
	r := a.reader(a.elements, int64(first*a.elem.Size()))
	for i := range page {
		page[i] = r.value(a.elem, 0)
	}
	return page, r.Err()
}

func (a *storedArray) reader(stored blob.Blob, off int64) *reader {
	r := &reader{Cursor: scan.NewCursor(stored, off), lengthSize: a.lengthSize}
	r.Order = a.order
	return r
}

// storedPage returns the strings of the page that starts at first, each after its length.
func (a *storedArray) storedPage(first int) blob.Blob {
	number := first / meta.PageLen
	start, end := a.pageStarts[number], a.elements.Size()
	if number+1 < len(a.pageStarts) {
		end = a.pageStarts[number+1]
	}
	return blob.Slice(a.elements, start, end-start)
}

// TextBytes implements [meta.TextPager].
func (a *storedArray) TextBytes(first int) int { return int(a.storedPage(first).Size()) }

// readStrings makes one allocation for all the text of a page.
func (a *storedArray) readStrings(page []meta.Value, first int) error {
	text, err := blob.Text(a.storedPage(first))
	if err != nil {
		return err
	}
	r := a.reader(strings.NewReader(text), 0)
	for i := range page {
		length := int64(r.length())
		r.Skip(length)
		if r.Err() != nil {
			break
		}
		page[i] = meta.Of(text[r.Offset()-length:][:length])
	}
	return r.Err()
}

var _ meta.ComparablePager = (*storedArray)(nil)

// StoredAlike implements [meta.ComparablePager].
func (a *storedArray) StoredAlike(other meta.Pager) bool {
	b, ok := other.(*storedArray)
	if !ok || a.elem != b.elem || a.order != b.order || a.lengthSize != b.lengthSize {
		return false
	}
	same, _ := blob.Equal(a.elements, b.elements) // decoding meets any error again
	return same
}
