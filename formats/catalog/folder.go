package catalog

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"modelfs/formats"
	"modelfs/formats/internal/shards"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/internal/mounttable"
	"modelfs/internal/parallel"
)

// parallelFiles is how many files are looked at at once. It hides the latency of remote storage.
const parallelFiles = 16

// A storedFolder mirrors a folder of the storage.
type storedFolder struct {
	catalog *Catalog
	parent  *storedFolder
	// path is as the user would write it; resolved has no links.
	path, resolved string
	// place is "" for a folder outside the root.
	place string
	// indexed is the parent's [listing.shardsBelow].
	indexed map[string]bool
}

func (f *storedFolder) Path() string { return f.path }

func (f *storedFolder) pathOf(name string) string {
	return strings.TrimSuffix(f.path, "/") + "/" + name
}

func (f *storedFolder) placeOf(name string) string {
	if f.place == "" {
		return ""
	}
	return path.Join(f.place, name)
}

func (f *storedFolder) Entries() ([]Entry, error) {
	l, err := f.listWhole()
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(l.names))
	err = parallel.Each(len(entries), parallelFiles, func(i int) error {
		entries[i] = f.entry(l, l.names[i])
		return nil
	})
	return slices.DeleteFunc(entries, func(e Entry) bool { return e.Name == "" }), err
}

func (f *storedFolder) Lookup(name string) (Entry, error) {
	l, err := f.list()
	if err != nil {
		return Entry{}, err
	}
	if l.mayShow(name) {
		if entry := f.entry(l, name); entry.Name != "" {
			return entry, nil
		}
	}
	return Entry{}, fs.ErrNotExist
}

const targetTopic = "target"

// A target is what a name in a folder leads to.
type target struct {
	resolved          string
	isFolder, isModel bool
}

// entry returns the zero Entry for a name that is left out.
func (f *storedFolder) entry(l *listing, name string) Entry {
	f.catalog.examined.Add(1)
	path := f.pathOf(name)
	for above := f; above != nil; above = above.parent {
		if above.indexed[path] {
			return Entry{}
		}
	}
	// The listing alone tells this much, even of a file that does not answer.
	found := target{source.Join(f.resolved, name), l.types[name].IsDir(), promisesModel(name)}
	if !found.isFolder {
		found = withTimeout(f.catalog, question{topic: targetTopic, path: path}, found, func() target {
			found := f.catalog.follow(path, l.types[name] == fs.ModeSymlink)
			// A first shard that is still blank must not hide the others.
			found.isModel = found.isModel || slices.ContainsFunc(l.shardsOf[name], func(shard string) bool {
				return f.catalog.follow(shard, false).isModel
			})
			return found
		})
	}
	if found.isFolder {
		return f.subfolder(l, name, found.resolved)
	}
	if !found.isModel {
		return Entry{}
	}
	model := f.model(l, name)
	model.pair = func(metadata meta.Map) (Pairing, bool) {
		return choose(identify(name, metadata), f.candidates(source.Dir(found.resolved)))
	}
	return Entry{Name: name, Model: model}
}

func (c *Catalog) follow(path string, isLink bool) target {
	resolved, stamp, err := c.resolve(path)
	switch {
	case err == nil:
		return target{resolved, stamp.IsDir(), stamp.IsRegular() && c.checkModel(path, stamp) == nil}
	case errors.Is(err, source.ErrFenced), errors.Is(err, syscall.ENAMETOOLONG) && !isLink:
		return target{}
	}
	isLink = isLink || c.isLink(path) // an outline does not say
	switch {
	case errors.Is(err, fs.ErrNotExist) && !isLink:
		return target{}
	case promisesModel(filepath.Base(path)):
		return target{isModel: true}
	}
	// A link into a closed folder may lead to models, so it is a folder that cannot be read.
	return target{isFolder: isLink && errors.Is(err, fs.ErrPermission)}
}

func (c *Catalog) isLink(path string) bool {
	if !c.isOnDisk(path) {
		return false
	}
	_, err := os.Readlink(path)
	return err == nil
}

// promisesModel reports whether a file of that name is a model, whatever it holds so far.
func promisesModel(name string) bool {
	name = source.FinalName(name)
	return formats.NamedLikeModel(name) || shards.IsWeights(name)
}

func (f *storedFolder) model(l *listing, name string) *Model {
	return f.catalog.fileModel(f.pathOf(name), f.placeOf(name), l.shardsOf[name])
}

// checkModel returns nil if a file is a model, be it a damaged one, and else what it is instead.
func (c *Catalog) checkModel(path string, stamp source.Stamp) error {
	if promisesModel(filepath.Base(path)) {
		return nil
	}
	type verdict struct{ refusal error }
	found, err := readOnce(c, question{topic: "model", path: path}, stamp, func(in source.Input) (verdict, int, error) {
		_, err := formats.Detect(in)
		switch {
		case source.IsTransient(err):
			return verdict{}, 0, err
		case err == nil || IsDamage(err):
			return verdict{}, 0, nil
		}
		return verdict{err}, textBytes(err.Error()), nil
	})
	return errors.Join(err, found.refusal)
}

func (f *storedFolder) subfolder(l *listing, name, resolved string) Entry {
	for above := f; above != nil; above = above.parent {
		if _, inside := relativeTo(resolved, above.resolved); inside {
			return Entry{} // a link back up would make the tree endless
		}
	}
	if f.catalog.isOnDisk(resolved) && entersOurMount(f.resolved, resolved) {
		return Entry{}
	}
	child := &storedFolder{f.catalog, f, f.pathOf(name), resolved, f.placeOf(name), l.shardsBelow}
	if f.catalog.isCopyOfMount(child.path) {
		return Entry{Name: name, Model: directoryModel(child.path, child.place)}
	}
	return child.entryOf(name)
}

// relativeTo returns the path below a folder, if it is that folder or lies in it.
func relativeTo(folder, path string) (string, bool) {
	relative, err := filepath.Rel(folder, path)
	return relative, err == nil && filepath.IsLocal(relative)
}

// entersOurMount reports whether the step from parent to folder leads into a modelfs mount.
func entersOurMount(parent, folder string) bool {
	device, _ := mounttable.DeviceOf(folder)
	if parentDevice, _ := mounttable.DeviceOf(parent); device == parentDevice {
		return false
	}
	_, ours := mounttable.OnDevice(device)
	return ours
}
