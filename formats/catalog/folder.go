package catalog

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"modelfs/formats"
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
		leaders := f.leaders(l.names)
		for _, shard := range slices.Sorted(maps.Keys(leaders)) {
			l.shardsOf[leaders[shard]] = append(l.shardsOf[leaders[shard]], f.pathOf(shard))
			bytes += len(f.path) + 2*len(shard)
		}
		// The Hugging Face cache shows each file of blobs under its real name in snapshots.
		hasBlobs := l.folders["blobs"] && (l.folders["snapshots"] || f.hasSharedBlobs())
		l.names = slices.DeleteFunc(l.names, func(name string) bool {
			return leaders[name] != "" || hasBlobs && name == "blobs"
		})
		return l, bytes, err
	})
}

// isBookkeeping knows what only looks like models: macOS leaves a ._ companion beside each file,
// .git holds a second copy of each, and the Hugging Face cache keeps an empty file in .no_exist
// for each one that a repository lacks.
func isBookkeeping(name string) bool {
	return strings.HasPrefix(name, "._") || name == ".git" || name == ".no_exist"
}

// hasSharedBlobs reports whether blobs is the store that all repositories of a Hugging Face cache link to.
func (f *diskFolder) hasSharedBlobs() bool {
	_, err := f.catalog.Disk.Stat(f.pathOf("blobs/.huggingface-shared-blobs"))
	return err == nil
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
	return f.catalog.fileModel(f.pathOf(name), f.placeOf(name), l.shardsOf[name])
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
