package catalog

import (
	"path"
	"slices"

	"modelfs/formats/gguf"
	"modelfs/formats/source"
	"modelfs/internal/parallel"
)

// candidates returns the projectors for a model in f whose file really lies in targetFolder:
// those of f, of each folder above it up to the root, and of targetFolder.
func (f *storedFolder) candidates(targetFolder string) (found []candidate) {
	root := f
	for above := f; above != nil; above = above.parent {
		found = append(found, above.projectors()...)
		root = above
	}
	if targetFolder == f.resolved {
		return found
	}
	target := &storedFolder{catalog: f.catalog, path: targetFolder, resolved: targetFolder}
	if relative, inside := relativeTo(root.resolved, targetFolder); inside {
		target.place = path.Join(root.place, relative)
	}
	return append(found, target.projectors()...)
}

func (f *storedFolder) projectors() []candidate {
	l, err := f.list()
	if err != nil {
		return nil
	}
	return f.catalog.recentProjectors(question{"projectors", f.path, f.place}, f.path, func() []*Model {
		names := l.names
		if l.lacksGGUFs {
			names = slices.Concat(names, f.surveyedProjectors())
			slices.Sort(names)
			names = slices.Compact(names)
		}
		return f.ggufs(l, names)
	})
}

// surveyedProjectors names the files of a large folder that were projectors when all were last read.
func (f *storedFolder) surveyedProjectors() []string {
	q := question{topic: "projector names", path: f.path}
	return withTimeout(f.catalog, q, nil, func() []string {
		names, _ := surveyed(f.catalog, q, f.path, f.surveyProjectors)
		return names
	})
}

// surveyProjectors reads every GGUF file, a batch at a time to bound the memory.
func (f *storedFolder) surveyProjectors(*source.Set) (names []string, bytes, files int, _ error) {
	l, err := f.listWhole()
	if err != nil {
		return nil, 0, 0, err
	}
	for batch := range slices.Chunk(l.names, manyFiles) {
		for _, projector := range f.catalog.projectorsAmong(f.ggufs(l, batch)) {
			names = append(names, path.Base(projector.model.Path))
		}
	}
	return names, textBytes(names...), len(l.names), nil
}

func (f *storedFolder) ggufs(l *listing, names []string) (models []*Model) {
	for _, name := range names {
		if isNamedGGUF(name) {
			models = append(models, f.model(l, name))
		}
	}
	return models
}

// recentProjectors lets all the models that have the same candidates share one search.
// The folder is empty if they have none in common.
func (c *Catalog) recentProjectors(q question, folder string, models func() []*Model) []candidate {
	found, _ := surveyed(c, q, folder, func(*source.Set) (_ []candidate, bytes, files int, _ error) {
		all := models()
		found := c.projectorsAmong(all)
		return found, len(found) * answerOverhead, len(all), nil
	})
	return found
}

func (c *Catalog) projectorsAmong(models []*Model) []candidate {
	all := make([]candidate, len(models))
	_ = parallel.Each(len(models), parallelFiles, func(i int) error { // a file that fails is no projector
		all[i] = candidate{c.identifyFile(models[i].Path), models[i]}
		return nil
	})
	return slices.Clone(slices.DeleteFunc(all, func(c candidate) bool { return !c.isProjector }))
}

func (c *Catalog) identifyFile(path string) identity {
	c.examined.Add(1)
	return readOrZero(c, question{topic: "identity", path: path}, func(in source.Input) (identity, int, error) {
		if in.Size() == 0 {
			return identity{}, 0, nil
		}
		// What has a vocabulary is no projector, so most of a model's header need not be read.
		metadata, err := gguf.ScanKeys(in, func(key string) bool {
			return key == "tokenizer.ggml.tokens" && !namedLikeProjector(in.Name)
		})
		if source.IsTransient(err) {
			return identity{}, 0, err
		}
		id := identify(in.Name, metadata)
		return id, textBytes(id.stem, id.url, id.basename, id.organization), nil
	})
}
