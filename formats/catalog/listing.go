package catalog

import (
	"io/fs"
	"slices"
	"strings"
)

// A listing is what the names in a folder tell, with the help of its shard indexes.
type listing struct {
	// names are those that may be shown, sorted.
	names []string
	// types holds the names that are not those of regular files.
	types map[string]fs.FileMode
	// shardsOf leads from a name to the paths of the other files that it stands for.
	shardsOf map[string][]string
	// shardsBelow holds the paths of the shards that its indexes have in subfolders.
	shardsBelow map[string]bool
}

func (l *listing) has(name string) bool {
	_, found := slices.BinarySearch(l.names, name)
	return found
}

func (f *storedFolder) list() (*listing, error) {
	return cached(&f.catalog.answers, question{topic: "listing", path: f.path}, nil, f.readListing)
}

func (f *storedFolder) readListing() (_ *listing, bytes int, _ error) {
	entries, err := f.catalog.storage().ReadDir(f.path)
	l := &listing{
		types:       map[string]fs.FileMode{},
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
	bytes = 2 * textBytes(l.names...)
	leaders := f.leaders(l.names)
	for shard := range leaders {
		if strings.Contains(shard, "/") {
			l.shardsBelow[f.pathOf(shard)] = true
			bytes += textBytes(f.path, shard)
		}
	}
	hasHubBlobs := f.hasHubBlobs(l)
	l.names = slices.DeleteFunc(l.names, func(name string) bool {
		leader, isShard := leaders[name]
		if isShard {
			l.shardsOf[leader] = append(l.shardsOf[leader], f.pathOf(name))
			bytes += textBytes(f.path, name)
		}
		return isShard || hasHubBlobs && name == "blobs"
	})
	return l, bytes, err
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
