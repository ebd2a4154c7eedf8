package edit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"modelfs/formats/meta"
)

// cutIndex splits KEY[3] into its key and its index.
func cutIndex(key string) (array string, index int, ok bool) {
	open := strings.LastIndexByte(key, '[')
	if open < 0 || !strings.HasSuffix(key, "]") {
		return "", 0, false
	}
	index, err := strconv.Atoi(strings.TrimSpace(key[open+1 : len(key)-1]))
	return key[:open], index, err == nil
}

// A place is a key, or an entry of a key's array at any depth.
type place struct {
	value meta.Value
	// store gives the place another value.
	store func(meta.Value)
}

// findPlace returns the place that key names in metadata, or nil if there is no such key.
// A negative index counts from the end.
func findPlace(metadata *meta.Map, key string) (*place, error) {
	if value, ok := metadata.Lookup(key); ok {
		return &place{value, func(v meta.Value) { metadata.Set(key, v) }}, nil
	}
	arrayKey, index, ok := cutIndex(key)
	if !ok {
		return nil, nil
	}
	array, err := findPlace(metadata, arrayKey)
	if array == nil {
		return nil, err
	}
	list, ok := array.value.List()
	if !ok {
		return nil, fmt.Errorf("%.100q is of type %s, so it has no entries", arrayKey, array.value.Type())
	}
	if index < -list.Len() || index >= list.Len() {
		return nil, fmt.Errorf("%.100q has %d entries, which are numbered from 0", arrayKey, list.Len())
	}
	index = (index + list.Len()) % list.Len()
	if list.Pager() != nil {
		return lazyEntry(array, list, index)
	}
	var entries []meta.Value
	for entry, err := range list.All() {
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return &place{entries[index], func(v meta.Value) {
		entries[index] = v
		array.store(meta.NewArray(list.Elem(), entries))
	}}, nil
}

// lazyEntry is the place of an entry in a list that stays in its source, such as a vocabulary.
func lazyEntry(array *place, list *meta.List, index int) (*place, error) {
	page, err := list.Page(index / meta.PageLen)
	if err != nil {
		return nil, err
	}
	return &place{page[index%meta.PageLen], func(v meta.Value) {
		changed := changedPage{list.Pager(), index - index%meta.PageLen, slices.Clone(page)}
		changed.entries[index%meta.PageLen] = v
		array.store(meta.LazyArray(list.Elem(), list.Len(), &changed))
	}}, nil
}

// A changedPage is a list with other entries on one of its pages.
type changedPage struct {
	original meta.Pager
	first    int
	entries  []meta.Value
}

// Page implements [meta.Pager].
func (p *changedPage) Page(first, count int) ([]meta.Value, error) {
	if first == p.first {
		return p.entries, nil
	}
	return p.original.Page(first, count)
}
