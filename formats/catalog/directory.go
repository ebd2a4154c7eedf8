package catalog

import (
	"modelfs/formats/layout"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// directory returns the model that a folder is if it is in the layout of a mount, else nil.
func (c *Catalog) directory(path, place string) *Model {
	files := c.Disk.NewSet()
	defer files.Close()
	if names, _ := files.List(path); !layout.IsContainer(files.Folder(path), names) {
		return nil
	}
	return &Model{Path: path, Place: place, IsDirectory: true, load: func(files *source.Set) (*tensor.Container, error) {
		names, err := files.List(path)
		if err != nil {
			return nil, err
		}
		return layout.Read(files.Folder(path), names)
	}}
}
