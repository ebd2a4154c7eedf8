package catalog

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/layout"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/text"
)

// transformersWeights are the files that transformers loads from a model's folder, by preference.
var transformersWeights = []string{
	"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json",
}

// One returns the model that a path stands for where one is wanted: a model file, a directory in
// the layout of a mount, or a folder that holds one model. Projectors do not count beside a model,
// and in a folder with a config.json the weights that transformers would load are the model.
func (c *Catalog) One(path string) (*Model, error) {
	root, err := c.Root(path)
	if err != nil || root.Model != nil {
		return root.Model, err
	}
	if model := c.directory(path, "."); model != nil { // loose tensor files, without a metadata.json
		return model, nil
	}
	models, err := c.mainModels(root.Folder)
	if err != nil {
		return nil, err
	}
	switch len(models) {
	case 0:
		return nil, fmt.Errorf("%s: the folder holds no model", path)
	case 1:
		alone := *models[0]
		alone.pair = nil // there is no folder around it for a link to lead into
		return &alone, nil
	}
	var places []string
	for _, model := range models {
		places = append(places, model.Place)
	}
	return nil, fmt.Errorf("%s: the folder holds %d models, so name one: %s", path, len(models), text.Shorten(strings.Join(places, ", "), 200))
}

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

// mainModels returns the models in a folder or, if it has none, in the folders below it.
func (c *Catalog) mainModels(folder Folder) (models []*Model, err error) {
	if _, err := c.Disk.Stat(folder.Path() + "/config.json"); err == nil {
		for _, name := range transformersWeights {
			if entry, _ := folder.Lookup(name); entry.Model != nil {
				return []*Model{entry.Model}, nil
			}
		}
	}
	entries, err := folder.Entries()
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.Model != nil {
			models = append(models, entry.Model)
		}
	}
	if len(models) > 1 {
		projectors := c.projectorsAmong(models)
		if len(projectors) < len(models) {
			models = slices.DeleteFunc(models, func(m *Model) bool {
				return slices.ContainsFunc(projectors, func(p candidate) bool { return p.model == m })
			})
		}
	}
	if len(models) > 0 {
		return models, nil
	}
	for _, entry := range entries {
		below, err := c.mainModels(entry.Folder)
		if err != nil {
			return nil, err
		}
		models = append(models, below...)
	}
	return models, nil
}
