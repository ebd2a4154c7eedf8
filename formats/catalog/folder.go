package catalog

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"modelfs/formats"
	"modelfs/formats/gguf"
	"modelfs/formats/internal/shards"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// MountType is the file system type of a modelfs mount. Folders leave such mounts out.
const MountType = "fuse.modelfs"

// parallelFiles is how many files are looked at at once. It hides the latency of remote storage.
const parallelFiles = 16

// A diskFolder mirrors a folder on disk.
type diskFolder struct {
	catalog *Catalog
	parent  *diskFolder
	// path is as the user would write it; resolved has no links.
	path, resolved string
	// place is the path below the root: "." for the root itself, "" for a folder outside it.
	place string
}

func (f *diskFolder) Path() string { return f.path }

func (f *diskFolder) pathOf(name string) string { return strings.TrimSuffix(f.path, "/") + "/" + name }

func (f *diskFolder) placeOf(name string) string {
	if f.place == "" {
		return ""
	}
	return path.Join(f.place, name)
}

// A listing is what the names in a folder tell, with the help of its shard indexes.
type listing struct {
	// names are those that may be shown, sorted.
	names   []string
	folders map[string]bool
	// shardsOf leads from a name to the files that it stands for.
	shardsOf map[string][]string
}

func (l *listing) has(name string) bool {
	_, found := slices.BinarySearch(l.names, name)
	return found
}

func (f *diskFolder) list() (*listing, error) {
	return aboutFolder(f.catalog, "listing", f.path, func() (*listing, int, error) {
		entries, err := f.catalog.Disk.ReadDir(f.path)
		l := &listing{folders: map[string]bool{}, shardsOf: map[string][]string{}}
		for _, entry := range entries {
			if name := entry.Name(); !isBookkeeping(name) {
				l.names = append(l.names, name)
				if entry.IsDir() {
					l.folders[name] = true
				}
			}
		}
		bytes := 2 * textBytes(l.names)
		covered := map[string]bool{}
		// The Hugging Face cache shows each file of blobs under its real name in snapshots.
		covered["blobs"] = l.folders["blobs"] && l.folders["snapshots"]
		splits := splitsAmong(l.names)
		for _, name := range l.names {
			if covered[name] {
				continue
			}
			for _, shard := range slices.Concat(splits[name], f.catalog.indexedBy(f.pathOf(name))) {
				covered[shard] = shard != name
				l.shardsOf[name] = append(l.shardsOf[name], f.pathOf(shard))
			}
			bytes += textBytes(l.shardsOf[name])
		}
		l.names = slices.DeleteFunc(l.names, func(name string) bool { return covered[name] })
		return l, bytes, err
	})
}

// isBookkeeping knows what only looks like models: macOS leaves a ._ companion beside each file,
// .git holds a second copy of each, and the Hugging Face cache keeps an empty file in .no_exist
// for each one that a repository lacks.
func isBookkeeping(name string) bool {
	return strings.HasPrefix(name, "._") || name == ".git" || name == ".no_exist"
}

// splitsAmong returns the shards of each split GGUF among sorted paths, by the first of them.
// It takes those that are there, since a name can claim 99,999.
func splitsAmong(paths []string) map[string][]string {
	firsts, splits := map[gguf.Shard]string{}, map[string][]string{}
	for _, path := range paths {
		if split, ok := gguf.ParseShard(path); ok {
			split.Number = 0
			first := cmp.Or(firsts[split], path)
			firsts[split], splits[first] = first, append(splits[first], path)
		}
	}
	return splits
}

// shardsOf names the files beside path that belong to its model, absent ones too.
func (c *Catalog) shardsOf(path string) []string {
	split, ok := gguf.ParseShard(filepath.Base(path))
	if !ok {
		return c.indexedBy(path)
	}
	names := make([]string, split.Count)
	for i := range names {
		names[i] = split.Name(i + 1)
	}
	return names
}

// indexedBy names the shards that path lists, if it is an index.
func (c *Catalog) indexedBy(path string) []string {
	if !shards.IsIndex(filepath.Base(path)) {
		return nil
	}
	stamp, _ := c.Disk.Stat(path)
	names, _ := aboutFile(c, "shards", path, stamp, func(in source.Input) ([]string, int, error) {
		names := shards.Files(in)
		return names, textBytes(names), nil
	})
	return names
}

func (f *diskFolder) Entries() ([]Entry, error) {
	l, err := f.list()
	if err != nil {
		return nil, err
	}
	entries := inParallel(l.names, func(name string) Entry { return f.entry(l, name) })
	return slices.DeleteFunc(entries, func(e Entry) bool { return e.Name == "" }), nil
}

func inParallel[T, R any](items []T, f func(T) R) []R {
	results := make([]R, len(items))
	var group errgroup.Group
	group.SetLimit(parallelFiles)
	for i, item := range items {
		group.Go(func() error {
			results[i] = f(item)
			return nil
		})
	}
	_ = group.Wait() // nothing fails
	return results
}

func (f *diskFolder) Lookup(name string) (Entry, error) {
	l, err := f.list()
	if err != nil {
		return Entry{}, err
	}
	if l.has(name) {
		if entry := f.entry(l, name); entry.Name != "" {
			return entry, nil
		}
	}
	return Entry{}, fs.ErrNotExist
}

// entry returns the zero Entry for a name that is left out.
func (f *diskFolder) entry(l *listing, name string) Entry {
	if l.folders[name] {
		return f.subfolder(name, filepath.Join(f.resolved, name))
	}
	resolved, stamp, err := f.catalog.Disk.Resolve(f.pathOf(name))
	switch {
	case stamp.IsDir():
		return f.subfolder(name, resolved)
	case stamp.IsRegular() && f.catalog.isModel(f.pathOf(name), stamp):
	case errors.Is(err, fs.ErrPermission) && formats.NamedLikeModel(name):
	default:
		return Entry{}
	}
	model := f.model(l, name)
	model.pair = func(metadata meta.Map) (Pairing, bool) {
		return choose(identify(name, metadata), f.candidates(filepath.Dir(resolved)))
	}
	return Entry{Name: name, Model: model}
}

func (f *diskFolder) model(l *listing, name string) *Model {
	return &Model{Path: f.pathOf(name), Place: f.placeOf(name), others: l.shardsOf[name]}
}

// isModel reports whether a regular file is a model, be it a damaged one.
func (c *Catalog) isModel(path string, stamp source.Stamp) bool {
	is, err := aboutFile(c, "model", path, stamp, func(in source.Input) (bool, int, error) {
		_, err := formats.Detect(in)
		if source.IsTransient(err) {
			return false, 0, err
		}
		return !errors.Is(err, tensor.ErrNotModel) || formats.NamedLikeModel(path), 0, nil
	})
	return is || err != nil && formats.NamedLikeModel(path)
}

func (f *diskFolder) subfolder(name, resolved string) Entry {
	for above := f; above != nil; above = above.parent {
		if contains(resolved, above.resolved) {
			return Entry{} // a link back up would make the tree endless
		}
	}
	if isMountOfOurs(resolved, f.resolved) {
		return Entry{}
	}
	child := &diskFolder{catalog: f.catalog, parent: f, path: f.pathOf(name), resolved: resolved, place: f.placeOf(name)}
	return Entry{Name: name, Folder: storeOrFolder{child}}
}

func contains(folder, path string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

// isMountOfOurs reports whether a folder reached from parent is on a modelfs mount, this one or another.
func isMountOfOurs(folder, parent string) bool {
	device, _ := source.DeviceOf(folder)
	if parentDevice, _ := source.DeviceOf(parent); device == parentDevice {
		return false
	}
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter(MountType))
	return slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool {
		return unix.Mkdev(uint32(m.Major), uint32(m.Minor)) == device
	})
}
