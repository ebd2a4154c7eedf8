package catalog

import (
	"path/filepath"
	"strings"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/pytorch"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// latestName is the file in which DeepSpeed keeps the name of its last checkpoint's folder.
const latestName = "latest"

// isTrained reports whether the model is the files of a training run's ranks. A directory that was
// copied from a mount may have the name of one.
func (m *Model) isTrained() bool { return !m.IsDirectory && pytorch.IsRankFile(filepath.Base(m.Path)) }

func (m *Model) loadRanks(files *source.Set, config string) (*tensor.Container, error) {
	folder, err := m.configFolder(config, files)
	if err != nil {
		return nil, editError{err}
	}
	return formats.LoadRanks(files, m.Path, pytorch.Evidence{Ranks: m.ranks, Config: folder})
}

// entryOf returns a folder as an entry: as a model if it is a training checkpoint, with no other
// model in it than the state that trainers save beside the weights.
func (f *storedFolder) entryOf(name string) Entry {
	folder := Entry{Name: name, Folder: storeOrFolder{f}}
	main := f.checkpointName()
	if main == "" {
		return folder
	}
	entries, err := f.Entries()
	if err != nil {
		return folder // whoever lists it meets the failure
	}
	var model *Model
	guests := map[string]*Model{}
	for _, entry := range entries {
		switch {
		case entry.Name == main:
			model = entry.Model
		case entry.Model != nil && pytorch.IsSideState(entry.Name):
			guests[entry.Name] = entry.Model
		case !walk(entry, func(*Model, error) bool { return false }): // it is or holds another model
			return folder
		}
	}
	if model == nil || !model.isTrained() {
		return folder
	}
	for name, guest := range model.guests {
		guests[main+"/"+name] = guest
	}
	model.Place, model.guests, model.pair = f.place, guests, nil
	return Entry{Name: name, Model: model}
}

// checkpointName returns the entry that stands for the weights of a training run, or "".
func (f *storedFolder) checkpointName() string {
	if f.catalog.OneShard {
		return ""
	}
	l := withTimeout(f.catalog, question{topic: "training", path: f.path}, nil, func() *listing {
		l, _ := f.list() // whoever lists it meets the failure
		return l
	})
	switch {
	case l == nil:
		return ""
	case l.checkpoint != "" || !l.has(latestName) || l.types[latestName].IsDir():
		return l.checkpoint
	}
	q := question{topic: latestName, path: f.pathOf(latestName)}
	return readOrZero(f.catalog, q, func(in source.Input) (string, int, error) {
		const longestName = 255
		tag, err := blob.ReadUpTo(in, 0, longestName)
		return strings.TrimSpace(string(tag)), len(tag), err
	})
}

// trained returns the training checkpoint among a folder's entries, or nil.
func trained(folder Folder, entries []Entry) *Model {
	if live, ok := folder.(liveFolder); ok {
		folder = live.Folder
	}
	stored, ok := folder.(storeOrFolder)
	if !ok {
		return nil
	}
	main := stored.checkpointName()
	var model *Model
	for _, entry := range entries {
		isTrained := entry.Model != nil && entry.Model.isTrained()
		if entry.Name == main && isTrained {
			model = entry.Model
		} else if entry.Model != nil && !isTrained && !pytorch.IsSideState(entry.Name) {
			return nil // nothing says which of the two is meant
		}
	}
	return model
}

// rankFilesOf is [Catalog.shardsOf] for a file of a training checkpoint, without the absent ones.
func (c *Catalog) rankFilesOf(folder, name string) []string {
	files := c.NewSet()
	defer files.Close()
	entries, _ := files.Folder(folder + ".").List(".") // a file can be read in a folder that cannot be listed
	var names []string
	for _, entry := range entries {
		if !entry.IsDir {
			names = append(names, entry.Name)
		}
	}
	return pytorch.RankFiles(name, names)
}
