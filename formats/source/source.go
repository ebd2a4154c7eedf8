// Package source gives parsers their bytes, and keeps those bytes of one version.
//
// A [Storage] is a place that holds files, such as the local disk. A [Set] owns the files that one
// model takes from a storage. A parser sees neither: it gets an [Input], and a [Store] for the files
// beside it. Every read gives the bytes that the file had when it was opened, or fails.
// Nothing in this package writes to a source.
package source

import (
	"fmt"
	"path/filepath"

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

// FillFromPart implements [blob.PartReader].
func (in Input) FillFromPart(p []byte, off int64, part blob.Part) error {
	return blob.FillFromPart(in.Blob, p, off, part)
}

// OpenAmong is [Store.Open] for one of a model's count files. If those are more than the process should
// keep open, the file has a descriptor only during each read, so once it is replaced or deleted, reads fail.
func OpenAmong(store Store, name string, count int) (Input, error) {
	if files, ok := store.(folder); ok && count > maxHeldFiles() {
		return files.openUnheld(name)
	}
	return store.Open(name)
}

// A Store opens the files of one folder. It is safe for concurrent use.
// Failures that say nothing about a file are of type [*Error].
type Store interface {
	// Open opens a slash-separated name below the folder. A name that leads out of the folder is
	// refused; an absent file gives an error that matches [fs.ErrNotExist]. Errors name the file.
	// The store owns the result, and opening a name again costs nothing.
	Open(name string) (Input, error)
	// List returns what is in a folder below this one, or with "." in this one, sorted by name.
	List(name string) ([]Entry, error)
}

// Names returns the sorted names in a store's own folder.
func Names(store Store) (names []string, _ error) {
	entries, err := store.List(".")
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names, err
}

// An Entry is a name in a folder.
type Entry struct {
	Name string
	// IsDir is true for a folder, and for a link to one.
	IsDir bool
	// Guessed says that the folder cannot be listed, as on a web server, so that it may hold others.
	Guessed bool
}

// checkLocal looks at the text alone: in the Hugging Face cache every file is a link to elsewhere.
func checkLocal(name string) error {
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%q is outside the model's folder", name)
	}
	return nil
}
