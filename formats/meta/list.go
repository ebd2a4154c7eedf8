package meta

import (
	"iter"
	"slices"
	"strings"

	"modelfs/internal/whole"
)

// PageLen is the number of elements in each page of a list but the last.
const PageLen = 1024

// Limits for parsers.
const (
	// MaxDepth is the deepest nesting of arrays.
	MaxDepth = 64
	// MaxHeldElements is the most array elements that are decoded into memory. Lazy arrays have no limit.
	MaxHeldElements = 1 << 21
	// MaxObjectBytes bounds the values that stay JSON. They are held escaped, which may take six times as much.
	MaxObjectBytes = 32 << 20
)

// A List is the elements of an array value.
type List struct {
	elem   Kind
	length int
	held   []Value
	pager  Pager
}

// A Pager decodes the elements of a list that stays in its source.
type Pager interface {
	// Page returns count elements from first, which is a multiple of [PageLen].
	Page(first, count int) ([]Value, error)
}

// A ComparablePager spares [Equal] the decoding of two lists that are stored alike.
type ComparablePager interface {
	// StoredAlike reports whether other has the same bytes in the same encoding.
	StoredAlike(other Pager) bool
}

// A HeldPager keeps its elements in memory, in a form of its own.
type HeldPager interface {
	// Resident returns the bytes that it holds on the heap.
	Resident() int64
}

// NewArray returns an array of elements that all have the kind elem, or any kind if elem is JSON.
func NewArray(elem Kind, elements []Value) Value {
	return Value{kind: Array, list: &List{elem: elem, length: len(elements), held: elements}}
}

// ArrayOf returns an array whose element kind is the one that the elements share, else JSON.
func ArrayOf(elements []Value) Value {
	if len(elements) == 0 || slices.ContainsFunc(elements, func(v Value) bool { return v.kind != elements[0].kind }) {
		return NewArray(JSON, elements)
	}
	return NewArray(elements[0].kind, elements)
}

// SliceOf returns the array of xs.
func SliceOf[T Scalar](xs []T) Value {
	elements := make([]Value, len(xs))
	for i, x := range xs {
		elements[i] = Of(x)
	}
	return NewArray(Of(*new(T)).kind, elements)
}

// LazyArray returns an array of numbers, bools or strings that pager decodes when they are wanted.
func LazyArray(elem Kind, length int, pager Pager) Value {
	return Value{kind: Array, list: &List{elem: elem, length: length, pager: pager}}
}

// Elem returns the kind of the elements.
func (l *List) Elem() Kind { return l.elem }

// Len returns the number of elements.
func (l *List) Len() int { return l.length }

// Pager returns what decodes a lazy list, or nil. A writer may find its own encoding behind it.
func (l *List) Pager() Pager { return l.pager }

// Pages returns the number of pages.
func (l *List) Pages() int { return whole.DivideUp(l.length, PageLen) }

// Page returns the elements of page i, read-only.
func (l *List) Page(i int) ([]Value, error) {
	first := i * PageLen
	count := min(PageLen, l.length-first)
	if l.pager != nil {
		return l.pager.Page(first, count)
	}
	return l.held[first : first+count], nil
}

// All yields the elements in order. A failure to read is the last thing it yields.
func (l *List) All() iter.Seq2[Value, error] {
	return func(yield func(Value, error) bool) {
		for i := range l.Pages() {
			page, err := l.Page(i)
			if err != nil {
				yield(Value{}, err)
				return
			}
			for _, v := range page {
				if !yield(v, nil) {
					return
				}
			}
		}
	}
}

func (l *List) typeName() string {
	if l.elem != Array || l.length == 0 {
		return "[]" + l.elem.String()
	}
	types := make([]string, l.length)
	for i, v := range l.held {
		types[i] = v.Type()
	}
	if slices.ContainsFunc(types, func(t string) bool { return t != types[0] }) {
		return "[" + strings.Join(types, ",") + "]"
	}
	return "[]" + types[0]
}

func equalLists(a, b *List) (bool, error) {
	if a.elem != b.elem || a.length != b.length {
		return false, nil
	}
	if pager, ok := a.pager.(ComparablePager); ok && pager.StoredAlike(b.pager) {
		return true, nil
	}
	for i := range a.Pages() {
		left, err := a.Page(i)
		if err != nil {
			return false, err
		}
		right, err := b.Page(i)
		if err != nil {
			return false, err
		}
		for j := range left {
			if same, err := Equal(left[j], right[j]); !same {
				return false, err
			}
		}
	}
	return true, nil
}
