package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/internal/shards"
	"modelfs/formats/source"
)

// configNames are the files that say which weights in their folder are the model.
var configNames = []string{hfconfig.Name, "adapter_config.json"}

// One returns the model that a path stands for where one is wanted: a model file, a directory in
// the layout of a mount, or the only model at any depth of a folder. Projectors do not count beside
// a model, and nothing counts beside or below the weights that a config.json or an
// adapter_config.json describes. Any other folder is refused, with a list of its models.
func (c *Catalog) One(path string) (*Model, error) {
	path = c.locate(path)
	root, err := c.modelOrFolder(path)
	if err != nil || root.Model != nil {
		return root.Model, err
	}
	models, passedOver, err := c.contenders(root.Folder)
	if err != nil {
		return nil, err
	}
	switch counted := c.withoutProjectors(models); len(counted) {
	case 0:
		return nil, errNoModel(path)
	case 1:
		one := *counted[0]
		one.Chosen = passedOver || len(models) > 1
		one.pair = nil    // there is no folder around it for a link to lead into
		one.alone = false // a folder names no shard
		return &one, nil
	default:
		return nil, fmt.Errorf("%s: the folder holds %d models, so name one: %s",
			path, len(counted), listPlaces(counted))
	}
}

// All returns every model that a path stands for, damaged ones too. If a folder below it cannot be
// read, the models of the others come with that error.
func (c *Catalog) All(path string) (models []*Model, err error) {
	path = c.locate(path)
	root, err := c.modelOrFolder(path)
	if err != nil {
		return nil, err
	}
	if root.Model != nil && root.Model.isTrained() {
		return root.Model.withGuests(), nil
	}
	if root.Model != nil {
		return []*Model{root.Model}, nil
	}
	for model, unreadable := range Models(root.Folder) {
		err = cmp.Or(err, unreadable)
		if model != nil {
			models = append(models, model.withGuests()...)
		}
	}
	if err == nil && len(models) == 0 {
		return nil, errNoModel(path)
	}
	return models, err
}

// withGuests returns m and its guests, with the places that these have inside it.
func (m *Model) withGuests() []*Model {
	models := []*Model{m}
	for _, name := range slices.Sorted(maps.Keys(m.guests)) {
		guest := *m.guests[name]
		guest.Place = strings.TrimPrefix(m.Place+"/"+name, "./")
		models = append(models, &guest)
	}
	return models
}

func errNoModel(path string) error { return fmt.Errorf("%s: the folder holds no model", path) }

// modelOrFolder is [Catalog.Root], but takes loose tensor files without a metadata.json for a model.
func (c *Catalog) modelOrFolder(path string) (Entry, error) {
	root, err := c.Root(path)
	if err != nil || root.Model != nil {
		return root, err
	}
	if folder := root.Folder.Path(); folder != "" {
		if model := c.directory(folder, "."); model != nil && !c.hasModelsInSubfolders(root.Folder) {
			return Entry{Model: model}, nil
		}
	}
	return root, nil
}

// hasModelsInSubfolders sniffs none of the folder's own files, which may be very many.
func (c *Catalog) hasModelsInSubfolders(folder Folder) bool {
	files := c.NewSet()
	defer files.Close()
	names, _ := files.Folder(folder.Path()).List(".")
	for _, name := range names {
		if !name.IsDir {
			continue
		}
		entry, err := folder.Lookup(name.Name)
		// The walk is cut short by its first model, or by a folder that cannot be read.
		if err == nil && !walk(entry, func(*Model, error) bool { return false }) {
			return true
		}
	}
	return false
}

// contenders returns the models at any depth of a folder, where a folder with a main model gives
// only that. passedOver says that such a folder holds other models or folders.
func (c *Catalog) contenders(folder Folder) (models []*Model, passedOver bool, err error) {
	entries, err := folder.Entries()
	if err != nil {
		return nil, false, err
	}
	main, err := c.described(folder.Path(), entries)
	if main == nil {
		main = trained(folder, entries)
	}
	if main != nil || err != nil {
		return []*Model{main}, len(entries) > 1, err
	}
	for _, entry := range entries {
		if entry.Model != nil {
			models = append(models, entry.Model)
			continue
		}
		below, more, err := c.contenders(entry.Folder)
		if err != nil {
			return nil, false, err
		}
		models, passedOver = append(models, below...), passedOver || more
	}
	return models, passedOver, nil
}

// Main returns the model that a folder's own config.json or adapter_config.json describes, or nil.
func (c *Catalog) Main(folder Folder) (*Model, error) {
	if folder.Path() == "" || len(c.configsIn(folder.Path())) == 0 { // listing it could take long
		return nil, nil
	}
	entries, err := folder.Entries()
	if err != nil {
		return nil, err
	}
	return c.described(folder.Path(), entries)
}

// configsIn returns those of configNames that a folder has, or may have if its storage fails.
func (c *Catalog) configsIn(folder string) []string {
	return slices.DeleteFunc(slices.Clone(configNames), func(name string) bool {
		_, err := c.storage().Stat(folder + "/" + name)
		return err != nil && !source.IsTransient(err)
	})
}

// described returns the model among a folder's entries that its config.json or
// adapter_config.json describes, or nil.
func (c *Catalog) described(folder string, entries []Entry) (*Model, error) {
	models := map[string]*Model{}
	for _, entry := range entries {
		if entry.Model != nil {
			models[entry.Name] = entry.Model
		}
	}
	if len(models) == 0 || folder == "" {
		return nil, nil
	}
	main, _ := shards.Main(append(c.configsIn(folder), slices.Sorted(maps.Keys(models))...))
	files := c.NewSet()
	defer files.Close()
	config, err := hfconfig.Read(files.Folder(folder), hfconfig.Name)
	if source.IsTransient(err) {
		return nil, err
	}
	if err == nil { // transformers lets a configuration name its weights
		main = cmp.Or(config.String("transformers_weights"), main)
	}
	return models[main], nil
}

// withoutProjectors drops the projectors among some models, unless there is nothing else.
func (c *Catalog) withoutProjectors(models []*Model) []*Model {
	if len(models) < 2 {
		return models
	}
	isProjector := map[*Model]bool{}
	for _, projector := range c.projectorsAmong(models) {
		isProjector[projector.model] = true
	}
	if len(isProjector) == len(models) {
		return models
	}
	return slices.DeleteFunc(slices.Clone(models), func(m *Model) bool { return isProjector[m] })
}

func listPlaces(models []*Model) string {
	const most = 12
	var places []string
	for _, model := range models[:min(len(models), most)] {
		places = append(places, model.Place)
	}
	if len(models) > most {
		places = append(places, "and more, which modelfs ls lists")
	}
	return strings.Join(places, ", ")
}
