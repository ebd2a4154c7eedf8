// Package source gives parsers their bytes, and keeps those bytes of one version.
//
// A parser sees an [Input] and a [Store], never a path, so another kind of storage can be added
// here alone. On disk, a [Set] owns the files of one model. Every read of such a file is checked
// afterwards against the file's state at open: it gives that version's bytes or [blob.ErrChanged].
// Nothing in this package writes to a source.
package source

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"modelfs/formats/blob"
)

// An Input is one file of a model.
type Input struct {
	blob.Blob
	// Name is the file's name without its folder, as the user or the index gave it.
	Name string
	// Siblings opens the files beside it: shards, external data, config.json.
	Siblings Store
}

// A Store opens the files of one folder. It is safe for concurrent use.
type Store interface {
	// Open opens a slash-separated name below the folder. A name that leads out of the folder is
	// refused; an absent file gives an error that matches [fs.ErrNotExist]. Errors name the file.
	// The store owns the result, and opening a name again costs nothing.
	Open(name string) (Input, error)
	// List returns what is in a folder below this one, or with "." in this one, sorted by name.
	List(name string) ([]Entry, error)
}

// An Entry is a name in a folder.
type Entry struct {
	Name string
	// IsDir is true for a folder, and for a link to one.
	IsDir bool
}

// checkLocal looks at the text alone: in the Hugging Face cache every file is a link to elsewhere.
func checkLocal(name string) error {
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%q is outside the model's folder", name)
	}
	return nil
}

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

// IsTransient reports whether an error comes from the storage or the moment rather than from a
// file's contents, so that it must not be remembered as a fact about the file.
func IsTransient(err error) bool {
	errno, fromSystem := errors.AsType[syscall.Errno](err)
	return fromSystem && errno != syscall.ENOENT || errors.Is(err, blob.ErrChanged) || errors.Is(err, fs.ErrClosed)
}
