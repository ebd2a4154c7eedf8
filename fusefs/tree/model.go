package tree

import (
	"hash/maphash"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"modelfs/formats/blob"
	"modelfs/formats/catalog"
)

const projectorLink = "mmproj"

// A modelDir is a model's directory, or one inside it, in whatever version is current.
type modelDir struct {
	tree  *Tree
	model *catalog.Model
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

type lease = catalog.Lease[*containerDirectory]

func contentsOf(l *lease) directory {
	if l.Err != nil {
		return damagedDirectory{l.Err}
	}
	return l.Value
}

func (d *modelDir) projector(l *lease) (catalog.Pairing, bool) {
	if d.path != "." || l.Err != nil {
		return catalog.Pairing{}, false
	}
	return d.model.Projector(l.Value.container)
}

func (d *modelDir) List() ([]Entry, error) {
	l := d.tree.models.Acquire(d.model)
	defer l.Release()
	found, err := descend(contentsOf(l), d.path)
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
	l := d.tree.models.Acquire(d.model)
	defer l.Release()
	if name == projectorLink || name == catalog.GuestProjector {
		return d.lookupProjector(l, name)
	}
	below := path.Join(d.path, name)
	found, err := descend(contentsOf(l), below)
	if err != nil {
		return nil, err
	}
	// The set is asked only now, because finding the item may have opened more files.
	access := d.tree.access(l)
	file, ok := found.(blob.Blob)
	if !ok {
		return &modelDir{d.tree, d.model, below, newInfo(fs.ModeDir, access, l.ModTime)}, nil
	}
	info := newInfo(0, access, l.ModTime)
	info.Size = file.Size()
	if l.Err != nil {
		info.Version = maphash.String(versionSeed, l.Err.Error())
		return report{info, file}, nil
	}
	info.Version = versionOf(l, file)
	return &modelFile{d.tree, d.model, below, info}, nil
}

var versionSeed = maphash.MakeSeed()

// versionOf depends on the sources alone, so it is the same after an idle model is parsed again.
func versionOf(l *lease, file blob.Blob) uint64 {
	return maphash.Comparable(versionSeed, struct {
		sources uint64
		size    int64
	}{l.Files.Tally().Version, file.Size()})
}

func (d *modelDir) lookupProjector(l *lease, name string) (Node, error) {
	pairing, ok := d.projector(l)
	if !ok {
		return nil, fs.ErrNotExist
	}
	if name == catalog.GuestProjector {
		return &modelDir{tree: d.tree, model: pairing.Projector, path: "."}, nil
	}
	target, _ := filepath.Rel(d.model.Place, d.model.ProjectorPlace(pairing)) // both are below the root
	info := d.Stat()
	info.Mode, info.Size, info.Version = fs.ModeSymlink|fs.ModePerm, int64(len(target)), maphash.String(versionSeed, target)
	return link{info, target}, nil
}

type link struct {
	info   Info
	target string
}

func (l link) Stat() Info     { return l.info }
func (l link) Target() string { return l.target }

// A report is a file of a damaged model. It holds its contents, because a download in progress has
// a new version at every look, and so would always be stale by the time it is opened.
type report struct {
	info     Info
	contents blob.Blob
}

func (r report) Stat() Info { return r.info }
func (r report) Open() (Handle, error) {
	return Handle{Blob: r.contents, Closer: closer(func() {})}, nil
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
	l := f.tree.models.Acquire(f.model)
	found, _ := descend(contentsOf(l), f.path)
	file, ok := found.(blob.Blob)
	if !ok || l.Err != nil || versionOf(l, file) != f.info.Version {
		l.Release()
		return Handle{}, ErrStale
	}
	return Handle{file, closer(sync.OnceFunc(l.Release)), l.Files.Tally().Remote}, nil
}

type closer func()

func (c closer) Close() error {
	c()
	return nil
}
