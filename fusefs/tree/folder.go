package tree

import (
	"cmp"
	"errors"
	"io/fs"
	"path"

	"modelfs/formats/catalog"
)

// A folderDir shows a folder of models.
type folderDir struct {
	tree   *Tree
	folder catalog.Folder
	// place is where the folder is below the root.
	place string
}

func (d *folderDir) Stat() Info { return d.tree.statDir(d.folder.Path()) }

func (d *folderDir) Lookup(name string) (Node, error) {
	if d.tree.showsOrigin(name) {
		return d.tree.origin(catalog.Entry{Folder: d.folder}, d.place, d.Stat())
	}
	entry, err := d.folder.Lookup(name)
	if errors.Is(err, fs.ErrNotExist) && isOfWholeCheckpoint(name) {
		return d.viewOfMain(name, err)
	}
	if err != nil {
		return nil, err
	}
	return d.tree.dir(entry, path.Join(d.place, name)), nil
}

// viewOfMain offers a view of a checkpoint in the checkpoint's own folder, or else fails with absence.
func (d *folderDir) viewOfMain(name string, absence error) (Node, error) {
	model, err := d.tree.catalog.Main(d.folder)
	if model == nil {
		return nil, cmp.Or(err, absence)
	}
	return d.tree.dir(catalog.Entry{Model: model}, model.Place).Lookup(name)
}

func (d *folderDir) List() ([]Entry, error) {
	found, err := d.folder.Entries()
	entries := make([]Entry, len(found))
	for i, entry := range found {
		entries[i] = Entry{entry.Name, fs.ModeDir}
	}
	return entries, err
}
