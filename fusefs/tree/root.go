package tree

import (
	"io/fs"
	"time"

	"modelfs/formats/catalog"
	"modelfs/formats/source"
)

// A Tree shows some sources. It is safe for concurrent use.
type Tree struct {
	// Root is the top directory.
	Root Dir

	catalog *catalog.Catalog
	models  *modelCache
	options Options
	views   []tensorView
	started time.Time
}

// New returns the tree of a catalog's root, as [catalog.Catalog.Root] gives it. A root that is a
// single model is parsed at once and refused if it is damaged; in a folder nothing is read yet.
func New(c *catalog.Catalog, root catalog.Entry, options Options) (*Tree, error) {
	t := &Tree{catalog: c, options: options, started: time.Now()}
	for _, suffix := range options.Views {
		view, err := viewBySuffix(suffix)
		if err != nil {
			return nil, err
		}
		t.views = append(t.views, view)
	}
	t.models = &modelCache{
		newSet:       c.NewSet,
		load:         t.load,
		onEmpty:      c.Idle,
		maxIdleFiles: idleFileLimit(),
		current:      map[modelKey]*lease{},
	}
	t.Root = t.dir(root, ".")
	if root.Model == nil {
		return t, nil
	}
	l := t.models.acquire(root.Model)
	defer l.release()
	return t, l.err
}

func (t *Tree) load(model *catalog.Model, files *source.Set) (*containerDirectory, error) {
	if t.options.Watch {
		files.Watch()
	}
	parsed, err := t.catalog.Parse(model, files, t.options.Steps)
	if err != nil {
		return nil, err
	}
	c, err := parsed.Edited()
	if err != nil {
		return nil, err
	}
	dir := newContainerDirectory(c, t.views)
	dir.mixed = parsed.Mixed
	dir.resident.Add(parsed.ResidentBeside(c))
	return dir, nil
}

func (t *Tree) dir(entry catalog.Entry, place string) Dir {
	if entry.Model != nil {
		return &modelDir{tree: t, model: entry.Model, place: entry.Model.Place, path: "."}
	}
	return &folderDir{t, entry.Folder, place}
}

// statDir describes a directory that tells what the given files or folder hold.
func (t *Tree) statDir(paths ...string) Info {
	access, modTime := source.OwnAccess(), t.started
	if paths[0] == "" {
		return newInfo(fs.ModeDir, access, modTime)
	}
	if modified := t.catalog.Modified(paths[0]); !modified.IsZero() {
		modTime = modified
	}
	if t.options.Shared {
		access = t.catalog.Access(paths...)
	}
	return newInfo(fs.ModeDir, access, modTime)
}

func (t *Tree) access(l *lease) source.Access {
	if t.options.Shared {
		return l.access()
	}
	return source.OwnAccess()
}
