package catalog

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"modelfs/formats/gguf"
	"modelfs/formats/source"
)

// candidates returns the projectors for a model in f whose file really lies in targetFolder:
// those of f, of each folder above it up to the root, and of targetFolder.
func (f *diskFolder) candidates(targetFolder string) (found []candidate) {
	root := f
	for above := f; above != nil; above = above.parent {
		found, root = append(found, above.projectors()...), above
	}
	if targetFolder == f.resolved {
		return found
	}
	target := &diskFolder{catalog: f.catalog, path: targetFolder, resolved: targetFolder}
	if relative, err := filepath.Rel(root.resolved, targetFolder); err == nil && filepath.IsLocal(relative) {
		target.place = path.Join(root.place, relative)
	}
	return append(found, target.projectors()...)
}

func (f *diskFolder) projectors() []candidate {
	found, _ := aboutFolder(f.catalog, "projectors", f.path+"\x00"+f.place, func() ([]candidate, int, error) {
		l, err := f.list()
		if err != nil {
			return nil, 0, err
		}
		var models []*Model
		for _, name := range l.names {
			if strings.EqualFold(filepath.Ext(name), ".gguf") {
				models = append(models, f.model(l, name))
			}
		}
		found := f.catalog.projectorsAmong(models)
		return found, len(found) * factOverhead, nil
	})
	return found
}

func (c *Catalog) projectorsAmong(models []*Model) []candidate {
	all := inParallel(models, func(m *Model) candidate { return candidate{c.identifyPatiently(m.Path), m} })
	return slices.Clone(slices.DeleteFunc(all, func(c candidate) bool { return !c.isProjector }))
}

// An inquiry is a look at one file that is under way, and may be stalled.
type inquiry struct {
	began  time.Time
	done   chan struct{}
	result identity
}

// identifyPatiently gives up on a file that does not answer, so that one stalled source does not
// keep the directories of its neighbours from being listed.
func (c *Catalog) identifyPatiently(path string) identity {
	if c.Patience == 0 {
		return c.identifyFile(path)
	}
	held, underWay := c.inquiries.LoadOrStore(path, &inquiry{began: time.Now(), done: make(chan struct{})})
	asked := held.(*inquiry)
	if !underWay {
		go func() {
			asked.result = c.identifyFile(path)
			c.inquiries.Delete(path)
			close(asked.done)
		}()
	}
	select {
	case <-asked.done:
		return asked.result
	case <-time.After(c.Patience - time.Since(asked.began)):
		return identity{}
	}
}

func (c *Catalog) identifyFile(path string) identity {
	stamp, _ := c.Disk.Stat(path)
	if !stamp.IsRegular() || stamp.Size == 0 {
		return identity{}
	}
	id, _ := aboutFile(c, "identity", path, stamp, func(in source.Input) (identity, int, error) {
		// What has a vocabulary is no projector, so most of a model's header need not be read.
		namedLikeProjector := strings.Contains(strings.ToLower(in.Name), "mmproj")
		metadata, err := gguf.ScanKeys(in, func(key string) bool { return key == "tokenizer.ggml.tokens" && !namedLikeProjector })
		if source.IsTransient(err) {
			return identity{}, 0, err
		}
		id := identify(in.Name, metadata)
		return id, textBytes([]string{id.stem, id.url, id.basename, id.organization}), nil
	})
	return id
}
