package catalog

import (
	"modelfs/formats/layout"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// directory returns the model that a folder is if it is in the layout of a mount, else nil.
func (c *Catalog) directory(path, place string) *Model {
	files := c.NewSet()
	defer files.Close()
	folder := files.Folder(path)
	if names, _ := source.Names(folder); !layout.IsContainer(folder, names) {
		return nil
	}
	return directoryModel(path, place)
}

// isCopyOfMount reports whether a folder's metadata.json lists tensors. This asks more than
// [Catalog.directory] does, since nobody has said that the folder is a model.
func (c *Catalog) isCopyOfMount(path string) bool {
	q := question{topic: "layout", path: path + "/" + layout.IndexName}
	return readOrZero(c, q, func(in source.Input) (bool, int, error) {
		return layout.IsContainer(in.Siblings, []string{layout.IndexName}), 0, nil
	})
}

func directoryModel(path, place string) *Model {
	load := func(files *source.Set) (*tensor.Container, error) {
		folder := files.Folder(path)
		names, err := source.Names(folder)
		if err != nil {
			return nil, err
		}
		return layout.Read(folder, names)
	}
	return &Model{Path: path, Place: place, IsDirectory: true, load: load}
}
