package tree

import (
	"errors"
	"hash/maphash"
	"io"
	"io/fs"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"modelfs/formats/blob"
	"modelfs/formats/catalog"
	"modelfs/formats/source"
)

const projectorLink = "mmproj"

// A modelDir is a model's directory, or one inside it, in whatever version is current.
type modelDir struct {
	tree  *Tree
	model *catalog.Model
	// place is where the model is below the root.
	place string
	// path is "." for the model's own directory.
	path string
	// info is for the directories inside; the model's own is described without parsing.
	info Info
}

func (d *modelDir) Stat() Info {
	if d.path != "." {
		return d.info
	}
	return d.tree.statDir(d.model.Files()...)
}

func (d *modelDir) projector(l *lease) (catalog.Pairing, bool) {
	if d.path != "." || l.err != nil {
		return catalog.Pairing{}, false
	}
	return d.model.Projector(l.contents.container)
}

func (d *modelDir) List() ([]Entry, error) {
	l := d.tree.models.acquire(d.model)
	defer l.release()
	found, err := l.find(d.path)
	if err != nil {
		return nil, err
	}
	entries, err := found.(directory).list()
	if _, ok := d.projector(l); ok {
		entries = append(entries, Entry{projectorLink, fs.ModeSymlink})
	}
	return sorted(entries), err
}

func sorted(entries []Entry) []Entry {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

func (d *modelDir) Lookup(name string) (Node, error) {
	if d.tree.showsOrigin(name) {
		return d.origin()
	}
	l := d.tree.models.acquire(d.model)
	defer l.release()
	if name == projectorLink || name == catalog.GuestProjector {
		return d.lookupProjector(l, name)
	}
	below := d.below(name)
	found, err := l.find(below)
	if err != nil {
		return nil, err
	}
	return d.node(l, below, found, d.tree.access(l)), nil
}

// Glance finds the views of tensors. Whatever else is listed has to be made to know its size.
func (d *modelDir) Glance(names []string) iter.Seq2[int, Node] {
	return func(yield func(int, Node) bool) {
		l := d.tree.models.acquire(d.model)
		defer l.release()
		found, _ := l.find(d.path)
		dir, ok := found.(*containerDirectory)
		if !ok {
			return
		}
		access := d.tree.access(l)
		for i, name := range names {
			view, err := dir.tensorView(name)
			if err == nil && !yield(i, d.node(l, d.below(name), view, access)) {
				return
			}
		}
	}
}

// below returns the path of a name in the directory.
func (d *modelDir) below(name string) string {
	if d.path == "." {
		return name
	}
	return d.path + "/" + name
}

// node shows what was found at a path below the model's directory.
func (d *modelDir) node(l *lease, below string, found item, access source.Access) Node {
	file, ok := found.(blob.Blob)
	if !ok {
		info := newInfo(fs.ModeDir, access, l.loaded.ModTime)
		return &modelDir{tree: d.tree, model: d.model, path: below, info: info}
	}
	info := newInfo(0, access, l.loaded.ModTime)
	info.Size = file.Size()
	if l.err != nil {
		info.Version = maphash.String(versionSeed, l.err.Error())
		return heldFile{info, file}
	}
	info.Version = l.versionOf(below, file)
	return &modelFile{d.tree, d.model, below, info}
}

var versionSeed = maphash.MakeSeed()

// versionOf depends on the sources alone, so it is the same after an idle model is parsed again.
// The size covers what a tally leaves out, such as the names in a listing.
func (l *lease) versionOf(path string, file blob.Blob) uint64 {
	return l.sourcesOf(path).Version + uint64(file.Size())
}

func (d *modelDir) lookupProjector(l *lease, name string) (Node, error) {
	pairing, ok := d.projector(l)
	if !ok {
		return nil, fs.ErrNotExist
	}
	place := d.model.ProjectorPlace(pairing)
	if name == catalog.GuestProjector {
		return &modelDir{tree: d.tree, model: pairing.Projector, place: place, path: "."}, nil
	}
	target, _ := filepath.Rel(d.model.Place, place) // both are below the root
	info := d.Stat()
	info.Mode = fs.ModeSymlink | fs.ModePerm
	info.Size = int64(len(target))
	info.Version = maphash.String(versionSeed, target)
	return link{info, target}, nil
}

type link struct {
	info   Info
	target string
}

func (l link) Stat() Info     { return l.info }
func (l link) Target() string { return l.target }

// A heldFile holds its contents, so unlike a [modelFile] it is never stale. A download in progress
// changes between any lookup and the open that follows, and its error.txt must still open.
type heldFile struct {
	info     Info
	contents blob.Blob
}

func (f heldFile) Stat() Info { return f.info }

func (f heldFile) Open() (Handle, error) {
	return Handle{Blob: f.contents, Closer: io.NopCloser(nil)}, nil
}

// A modelFile is a file in one version of a model.
type modelFile struct {
	tree  *Tree
	model *catalog.Model
	path  string
	info  Info
}

func (f *modelFile) Stat() Info { return f.info }

func (f *modelFile) Open() (Handle, error) {
	l := f.tree.models.acquire(f.model)
	file, err := f.contents(l)
	if err != nil {
		l.release()
		return Handle{}, err
	}
	return Handle{
		Blob:       file,
		Closer:     closer(sync.OnceFunc(l.release)),
		Remote:     l.sourcesOf(f.path).Remote,
		CheckRound: l.checkRound,
	}, nil
}

// contents returns the file from the model's present version, if that is the node's.
func (f *modelFile) contents(l *lease) (blob.Blob, error) {
	found, err := l.find(f.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, blob.ErrChanged) {
		return nil, err
	}
	file, ok := found.(blob.Blob)
	if !ok || l.err != nil || l.versionOf(f.path, file) != f.info.Version {
		return nil, ErrStale
	}
	return file, nil
}

type closer func()

func (c closer) Close() error {
	c()
	return nil
}
