package catalog

import (
	"io/fs"
	"maps"
	"slices"
	"strings"
)

// A virtualFolder holds entries that lie elsewhere: those named on the command line, or Ollama's.
type virtualFolder struct {
	path    string
	entries map[string]Entry
}

func newVirtualFolder(path string) *virtualFolder {
	return &virtualFolder{path: path, entries: map[string]Entry{}}
}

// add puts an entry at a slash-separated place below f. It reports false if that is taken.
func (f *virtualFolder) add(place string, entry Entry) bool {
	name, rest, nested := strings.Cut(place, "/")
	existing, taken := f.entries[name]
	if !taken && nested {
		existing = Entry{Name: name, Folder: newVirtualFolder(f.path)}
		f.entries[name] = existing
	}
	if inner, ok := existing.Folder.(*virtualFolder); ok && nested {
		return inner.add(rest, entry)
	}
	if !taken {
		entry.Name = name
		f.entries[name] = entry
	}
	return !taken
}

func (f *virtualFolder) Path() string { return f.path }

func (f *virtualFolder) Entries() ([]Entry, error) {
	byName := func(a, b Entry) int { return strings.Compare(a.Name, b.Name) }
	return slices.SortedFunc(maps.Values(f.entries), byName), nil
}

func (f *virtualFolder) Lookup(name string) (Entry, error) {
	entry, ok := f.entries[name]
	if !ok {
		return Entry{}, fs.ErrNotExist
	}
	return entry, nil
}
