package catalog

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"modelfs/formats/internal/shards"
	"modelfs/formats/pytorch"
	"modelfs/formats/source"
)

// A listing is what the names in a folder tell, with the help of its shard indexes.
type listing struct {
	// names are those that may be shown, sorted.
	names []string
	// types holds the names that are not those of regular files.
	types map[string]fs.FileMode
	// hidden holds the names that others stand for.
	hidden map[string]bool
	// shardsOf leads from a name to the paths of the other files that it stands for.
	shardsOf map[string][]string
	// shardsBelow holds the paths of the shards that its indexes have in subfolders.
	shardsBelow map[string]bool
	// checkpoint is the name that stands for the weights of a training run, if one does.
	checkpoint string
	// isOutline says that names and types hold only what matters to the other files.
	isOutline bool
	// lacksGGUFs says that an outline has only those GGUF files that are named like projectors.
	lacksGGUFs bool
}

func (l *listing) has(name string) bool {
	_, found := slices.BinarySearch(l.names, name)
	return found
}

// mayShow reports whether a name can be an entry. Past an outline, only the storage knows.
func (l *listing) mayShow(name string) bool {
	if !l.isOutline {
		return l.has(name)
	}
	isName := fs.ValidPath(strings.ToValidUTF8(name, "?")) && name != "." && !strings.Contains(name, "/")
	return isName && !l.hidden[name] && !isBookkeeping(name)
}

func isNamedGGUF(name string) bool { return strings.EqualFold(filepath.Ext(name), ".gguf") }

// outline returns what is worth keeping of a large listing.
func (l listing) outline() *listing {
	var kept []string
	for _, name := range l.names {
		if isNamedGGUF(name) || name == ollamaBlobs || slices.Contains(manifestTrees, name) {
			kept = append(kept, name)
		}
	}
	l.lacksGGUFs = len(kept) > manyFiles
	if l.lacksGGUFs {
		kept = slices.DeleteFunc(kept, func(name string) bool { return isNamedGGUF(name) && !namedLikeProjector(name) })
	}
	l.names, l.types, l.isOutline = slices.Clone(kept), nil, true
	return &l
}

func (l *listing) bytes() int {
	bytes := 2 * textBytes(l.names...)
	for _, paths := range l.shardsOf {
		bytes += 2 * textBytes(paths...)
	}
	for path := range l.shardsBelow {
		bytes += textBytes(path)
	}
	return bytes
}

// list returns a recent listing, which for a large folder is an outline.
func (f *storedFolder) list() (*listing, error) {
	q := question{topic: "listing", path: f.path}
	return surveyed(f.catalog, q, f.path, func(signs *source.Set) (_ *listing, bytes, files int, _ error) {
		entries, err := f.catalog.storage().ReadDir(f.path)
		if len(entries) <= manyFiles {
			l := f.newListing(entries)
			return l, l.bytes(), len(entries), err
		}
		const maxSigns = 16
		indexes := indexesAmong(f.pathOf(""), entries)
		for _, index := range indexes[:min(len(indexes), maxSigns)] {
			_, _ = signs.Stat(index) // writing it does not move the folder's time
		}
		l := f.newListing(entries).outline()
		return l, l.bytes(), len(entries), err
	})
}

// listWhole returns a recent listing that is no outline.
func (f *storedFolder) listWhole() (*listing, error) {
	l, err := f.list()
	if err != nil || !l.isOutline {
		return l, err
	}
	entries, err := f.catalog.storage().ReadDir(f.path)
	return f.newListing(entries), err
}

func indexesAmong(prefix string, entries []fs.DirEntry) (paths []string) {
	for _, entry := range entries {
		if shards.IsIndex(entry.Name()) {
			paths = append(paths, prefix+entry.Name())
		}
	}
	return paths
}

func (f *storedFolder) newListing(entries []fs.DirEntry) *listing {
	l := &listing{
		names:       make([]string, 0, len(entries)),
		types:       map[string]fs.FileMode{},
		hidden:      map[string]bool{},
		shardsOf:    map[string][]string{},
		shardsBelow: map[string]bool{},
	}
	for _, entry := range entries {
		if isBookkeeping(entry.Name()) {
			continue
		}
		l.names = append(l.names, entry.Name())
		if !entry.Type().IsRegular() {
			l.types[entry.Name()] = entry.Type()
		}
	}
	files := slices.DeleteFunc(slices.Clone(l.names), func(name string) bool { return l.types[name].IsDir() })
	l.checkpoint = pytorch.MainCheckpoint(files)
	leaders := f.leaders(l.names, files)
	for shard := range leaders {
		if strings.Contains(shard, "/") {
			l.shardsBelow[f.pathOf(shard)] = true
		}
	}
	l.hidden["blobs"] = f.hasHubBlobs(l)
	l.names = slices.DeleteFunc(l.names, func(name string) bool {
		if leader, isShard := leaders[name]; isShard {
			l.shardsOf[leader] = append(l.shardsOf[leader], f.pathOf(name))
			l.hidden[name] = true
		}
		return l.hidden[name]
	})
	return l
}

// isBookkeeping knows what only looks like models: macOS leaves a ._ companion beside each file,
// .git holds a second copy of each, and the Hugging Face cache keeps an empty file in .no_exist
// for each one that a repository lacks. A disk's lost+found is closed to all but root.
func isBookkeeping(name string) bool {
	return strings.HasPrefix(name, "._") || name == ".git" || name == ".no_exist" || name == "lost+found"
}

// hasHubBlobs reports whether blobs is a store of the Hugging Face cache, whose files snapshots show
// under their real names. There is one for each repository, and one that all repositories share.
func (f *storedFolder) hasHubBlobs(l *listing) bool {
	return l.types["blobs"].IsDir() &&
		(l.types["snapshots"].IsDir() || f.catalog.exists(f.pathOf("blobs/.huggingface-shared-blobs")))
}
