package checkpoint

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/source"
)

// An overlay is a folder with some of its own files replaced, added or, where they are nil, hidden.
type overlay struct {
	source.Store
	files map[string][]byte
}

// overlayOn returns an overlay that can be changed without changing folder.
func overlayOn(folder source.Store) overlay {
	if earlier, ok := folder.(overlay); ok {
		return overlay{earlier.Store, maps.Clone(earlier.files)}
	}
	return overlay{folder, map[string][]byte{}}
}

// Open implements [source.Store].
func (o overlay) Open(name string) (source.Input, error) {
	contents, isEdited := o.files[name]
	switch {
	case !isEdited:
		return o.Store.Open(name)
	case contents == nil:
		return source.Input{}, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	return source.Input{Blob: blob.Bytes(contents), Name: name, Siblings: o}, nil
}

// List implements [source.Store].
func (o overlay) List(name string) ([]source.Entry, error) {
	entries, err := source.Browse(o.Store, name)
	if err != nil || name != "." {
		return entries, err
	}
	entries = slices.DeleteFunc(slices.Clone(entries), func(entry source.Entry) bool {
		_, isEdited := o.files[entry.Name]
		return isEdited
	})
	for name, contents := range o.files {
		if contents != nil {
			entries = append(entries, source.Entry{Name: name})
		}
	}
	slices.SortFunc(entries, func(a, b source.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, nil
}
