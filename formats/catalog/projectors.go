package catalog

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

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
	return f.catalog.recentProjectors(question{"projectors", f.path, f.place}, func() (models []*Model) {
		l, err := f.list()
		if err != nil {
			return nil
		}
		for _, name := range l.names {
			if strings.EqualFold(filepath.Ext(name), ".gguf") {
				models = append(models, f.model(l, name))
			}
		}
		return models
	})
}

// recentProjectors lets all the models that have the same candidates share one search.
func (c *Catalog) recentProjectors(q question, models func() []*Model) []candidate {
	found, _ := cached(&c.answers, q, nil, func() ([]candidate, int, error) {
		found := c.projectorsAmong(models())
		return found, len(found) * answerOverhead, nil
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
