// Package catalog finds the models in folders: it tells them by content, shows a split model
// once, understands the stores of Hugging Face and Ollama, and pairs models with projectors.
//
// Three things name a model. Its path is the file in the storage that stands for it, as the user
// would write it. Its place is where it is shown below the root, which is what the user named: "."
// for the root itself, or a name such as llava:7b that no file has. Its variant tells apart the
// models of one path, such as the weights and the projector of one manifest.
//
// The catalog is lazy. Naming a folder reads nothing, listing one only sniffs its files, and a model
// is parsed by [Model.Load] alone. What it remembers is bounded in bytes and follows the storage
// within a second. No lock is held across the I/O of another folder or model, so a stalled source
// holds up only its own readers.
package catalog

import (
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"modelfs/formats"
	"modelfs/formats/edit"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// A Catalog finds the models in one storage. The zero value looks at the local disk and at URLs.
// It is safe for concurrent use.
type Catalog struct {
	// Disk is where the local sources are, unless Storage is set.
	Disk    source.Disk
	Storage source.Storage
	// OneShard makes each shard a model of its own, in place of the whole that it belongs to.
	OneShard bool
	// Ranks, if not zero, is how many wrote a training checkpoint that does not record it.
	Ranks int
	// Patience, if not zero, is how long a folder waits for one file before it goes by its name alone.
	Patience time.Duration
	// Idle, if set, is called when a tree has closed its last model for want of use.
	Idle func()

	answers  answerCache
	pending  sync.Map // of *pendingAnswer, by question
	examined atomic.Int64
}

// Examined counts the looks at a file or a folder so far, to show progress by.
func (c *Catalog) Examined() int64 { return c.examined.Load() }

// NewSet returns an empty set of files in the catalog's storage, to load a model with.
func (c *Catalog) NewSet() *source.Set { return source.NewSetOn(c.storage()) }

func (c *Catalog) storage() source.Storage {
	if c.Storage == nil {
		return source.Anywhere{Disk: &c.Disk}
	}
	return c.Storage
}

func (c *Catalog) exists(path string) bool {
	_, err := c.storage().Stat(path)
	return err == nil
}

// resolve describes a file, and returns its path without links. Only the disk has those.
func (c *Catalog) resolve(file string) (string, source.Stamp, error) {
	if linked, ok := c.storage().(interface {
		Resolve(path string) (string, source.Stamp, error)
	}); ok {
		return linked.Resolve(file)
	}
	stamp, err := c.Storage.Stat(file)
	return source.Clean(file), stamp, err
}

// isOnDisk reports whether a path is one of the local file system.
func (c *Catalog) isOnDisk(path string) bool {
	switch c.storage().(type) {
	case *source.Disk, source.Anywhere:
		return !source.IsURL(path)
	}
	return false
}

// locate is [source.Set.Locate].
func (c *Catalog) locate(typed string) string { return c.NewSet().Locate(typed) }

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
	// Path returns the stored folder that says what is in this one, or "" if there is none.
	Path() string
}

// A Model is a model that was found but not opened. It may turn out to be damaged.
type Model struct {
	// Path, Variant and Place are as the package describes them. Variant is usually empty, and
	// Place is empty for a model that lies outside the root.
	Path, Variant, Place string
	// IsDirectory says that the model is a directory of tensor files, in the layout of a mount.
	IsDirectory bool
	// Chosen says that [Catalog.One] took the model from a folder that holds more, so that the
	// user should be told which it is.
	Chosen bool

	// others are the further files that are known without parsing, such as shards.
	others []string
	// guests are the models that come with this one and have no place of their own, by a name inside it.
	guests map[string]*Model
	// alone says that the file is read without its other shards.
	alone bool
	// ranks is [Catalog.Ranks].
	ranks int
	// mounted, if set, loads a model that was found through a live mount. Its errors name the file.
	mounted func(files *source.Set) (*tensor.Container, error)
	// imatrix is that of the live mount, if any.
	imatrix edit.Imatrix
	// load and pair are nil for an ordinary file and for a model without candidates.
	load func(files *source.Set) (*tensor.Container, error)
	pair func(metadata meta.Map) (Pairing, bool)
}

func (c *Catalog) fileModel(path, place string, others []string) *Model {
	return &Model{Path: path, Place: place, others: others, alone: c.OneShard, ranks: c.Ranks}
}

// Files returns Path and the model's other files, as far as they are known without parsing.
func (m *Model) Files() []string { return append([]string{m.Path}, m.others...) }

// Load parses the model. An error names the file.
func (m *Model) Load(files *source.Set) (*tensor.Container, error) { return m.loadWith(files, "") }

// loadWith takes the path of a config.json that lies elsewhere, or "".
func (m *Model) loadWith(files *source.Set, config string) (*tensor.Container, error) {
	switch {
	case m.mounted != nil:
		return m.mounted(files)
	case m.alone:
		return formats.LoadShard(files, m.Path)
	case m.isTrained():
		return m.loadRanks(files, config)
	case m.load == nil:
		return formats.Load(files, m.Path)
	}
	c, err := m.load(files)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", m.Path, err)
	}
	return c, nil
}

// IsDamage reports whether a failure to load a model lies in its contents, rather than in the
// storage, in an edit, or in the file being no model at all.
func IsDamage(err error) bool {
	_, isOfEdit := errors.AsType[editError](err)
	return err != nil && !source.IsTransient(err) && !errors.Is(err, tensor.ErrNotModel) && !isOfEdit
}

// Models yields each model below a folder, in order, and an error for each folder that cannot be read.
func Models(folder Folder) iter.Seq2[*Model, error] {
	return func(yield func(*Model, error) bool) { walk(Entry{Folder: folder}, yield) }
}

// walk reports false once yield has.
func walk(entry Entry, yield func(*Model, error) bool) bool {
	if entry.Model != nil {
		return yield(entry.Model, nil)
	}
	entries, err := entry.Folder.Entries()
	if err != nil {
		return yield(nil, err)
	}
	for _, inner := range entries {
		if !walk(inner, yield) {
			return false
		}
	}
	return true
}
