// Package catalog finds the models in folders: it tells them by content, shows a split model
// once, understands the stores of Hugging Face and Ollama, and pairs models with projectors.
//
// It is lazy. Naming a folder reads nothing, listing one only sniffs its files, and a model is
// parsed by [Model.Load] alone. What it remembers is bounded in bytes and follows the disk within
// [Recheck]. No lock is held across the I/O of another folder or model, so a stalled source
// holds up only its own readers.
package catalog

import (
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"modelfs/formats"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// A Catalog looks at one disk. It is safe for concurrent use.
type Catalog struct {
	// Disk is where the sources are.
	Disk source.Disk
	// OneShard makes each shard a model of its own, in place of the whole that it belongs to.
	OneShard bool
	// Patience, if not zero, is how long pairing waits for one file before going on without it.
	Patience time.Duration
	// Idle, if set, is called when a [Cache] has closed its last model for want of use.
	Idle func()

	memory memory
	// inquiries maps a path to the look at it that is under way.
	inquiries sync.Map
}

// An Entry is a name in a folder. Exactly one of Folder and Model is set.
type Entry struct {
	Name   string
	Folder Folder
	Model  *Model
}

// A Folder holds models and other folders.
type Folder interface {
	// Entries returns the contents, sorted by name.
	Entries() ([]Entry, error)
	// Lookup returns one entry, or an error that matches [io/fs.ErrNotExist].
	Lookup(name string) (Entry, error)
	// Path returns the folder on disk that says what is in this one, or "" if there is none.
	Path() string
}

// A Model is a model that was found but not opened. It may turn out to be damaged.
type Model struct {
	// Path is the file that names the model, as the user would write it.
	Path string
	// Variant tells apart the models that one file names, as a manifest does. It is usually empty.
	Variant string
	// Place is the model's slash-separated path below the root, or "" if it lies outside.
	Place string
	// IsDirectory says that the model is a directory of tensor files, in the layout of a mount.
	IsDirectory bool
	// Chosen says that [Catalog.One] took the model from a folder that holds more, so that the
	// user should be told which it is.
	Chosen bool

	// others are the further files that are known without parsing, such as shards.
	others []string
	// alone says that the file is read without its other shards.
	alone bool
	// load and pair are nil for an ordinary file and for a model without candidates.
	load func(files *source.Set) (*tensor.Container, error)
	pair func(metadata meta.Map) (Pairing, bool)
}

func (c *Catalog) fileModel(path, place string, others []string) *Model {
	return &Model{Path: path, Place: place, others: others, alone: c.OneShard}
}

// Files returns Path and the model's other files, as far as they are known without parsing.
func (m *Model) Files() []string { return append([]string{m.Path}, m.others...) }

// Load parses the model. An error names the file.
func (m *Model) Load(files *source.Set) (*tensor.Container, error) {
	if m.alone {
		return formats.LoadShard(files, m.Path)
	}
	if m.load == nil {
		return formats.Load(files, m.Path)
	}
	c, err := m.load(files)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", m.Path, err)
	}
	return c, nil
}

// IsDamage reports whether a failure to load a model lies in its contents, rather than in the
// storage or in the file being no model at all.
func IsDamage(err error) bool {
	return err != nil && !source.IsTransient(err) && !errors.Is(err, tensor.ErrNotModel)
}

// Models yields each model below a folder, in order, and an error for each folder that cannot be read.
func Models(folder Folder) iter.Seq2[*Model, error] {
	return func(yield func(*Model, error) bool) { walk(folder, yield) }
}

func walk(folder Folder, yield func(*Model, error) bool) bool {
	entries, err := folder.Entries()
	if err != nil {
		return yield(nil, err)
	}
	for _, entry := range entries {
		if entry.Folder != nil && !walk(entry.Folder, yield) || entry.Model != nil && !yield(entry.Model, nil) {
			return false
		}
	}
	return true
}
