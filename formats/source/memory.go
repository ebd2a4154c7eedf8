package source

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"modelfs/formats/blob"
)

// Memory is a store of files held in memory. The nil value is an empty folder.
type Memory map[string][]byte

// Open implements [Store].
func (m Memory) Open(name string) (Input, error) {
	if err := checkLocal(name); err != nil {
		return Input{}, err
	}
	data, ok := m[path.Clean(name)]
	if !ok {
		return Input{}, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	return Input{Blob: blob.Bytes(data), Name: path.Base(name), Siblings: m}, nil
}

// List implements [Store].
func (m Memory) List(name string) (entries []Entry, _ error) {
	if err := checkLocal(name); err != nil {
		return nil, err
	}
	prefix := strings.TrimPrefix(path.Clean(name)+"/", "./")
	for file := range m {
		if below, ok := strings.CutPrefix(file, prefix); ok {
			first, _, nested := strings.Cut(below, "/")
			entries = append(entries, Entry{Name: first, IsDir: nested})
		}
	}
	if len(entries) == 0 && prefix != "" {
		return nil, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return slices.Compact(entries), nil
}
