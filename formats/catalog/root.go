package catalog

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"modelfs/formats"
	"modelfs/formats/layout"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// Root returns what some paths stand for together: the model or folder itself if there is one
// path, else a folder that holds each under its name. Equal names are told apart by as many of
// their parent folders as it takes.
func (c *Catalog) Root(paths ...string) (Entry, error) {
	if len(paths) == 1 {
		return c.named(paths[0], ".")
	}
	paths, places, err := c.place(paths)
	if err != nil {
		return Entry{}, err
	}
	root := newVirtualFolder("")
	var models []*Model
	key := strings.Join(paths, "\x00")
	for i, path := range paths {
		entry, err := c.named(path, places[i])
		if err != nil {
			return Entry{}, err
		}
		if entry.Model != nil && !entry.Model.IsDirectory {
			if err := c.refuseNonModel(path); err != nil {
				return Entry{}, err
			}
			models = append(models, entry.Model)
			entry.Model.pair = func(metadata meta.Map) (Pairing, bool) {
				candidates, _ := aboutFolder(c, "named projectors", key, func() ([]candidate, int, error) {
					found := c.projectorsAmong(models)
					return found, len(found) * factOverhead, nil
				})
				return choose(identify(filepath.Base(path), metadata), candidates)
			}
		}
		if !root.add(places[i], entry) {
			return Entry{}, fmt.Errorf("%s: its place in the mount, %s, is taken; name a folder that holds both instead", path, places[i])
		}
	}
	return Entry{Folder: root}, nil
}

func (c *Catalog) named(path, place string) (Entry, error) {
	if _, err := source.Absolute(path); err != nil {
		return Entry{}, err
	}
	resolved, stamp, err := c.Disk.Resolve(path)
	if err != nil {
		return Entry{}, fmt.Errorf("%s: %w", path, errors.Unwrap(err))
	}
	if stamp.IsDir() {
		if _, err := c.Disk.Stat(path + "/" + layout.IndexName); err == nil {
			if model := c.directory(path, place); model != nil {
				return Entry{Model: model}, nil
			}
		}
		return Entry{Folder: storeOrFolder{&diskFolder{catalog: c, path: path, resolved: resolved, place: place}}}, nil
	}
	if !stamp.IsRegular() {
		return Entry{}, c.refuseNonModel(path)
	}
	return Entry{Model: c.fileModel(path, place, c.shardsOf(path))}, nil
}

// refuseNonModel lets damaged models pass: among several, they show their error in the mount.
func (c *Catalog) refuseNonModel(path string) error {
	files := c.Disk.NewSet()
	defer files.Close()
	in, err := files.Peek(path)
	if err != nil {
		return err
	}
	if _, err := formats.Detect(in); errors.Is(err, tensor.ErrNotModel) && !formats.NamedLikeModel(path) {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// place drops the paths that repeat another or are its shards, and finds a place for the rest.
func (c *Catalog) place(paths []string) (kept, places []string, err error) {
	byAbsolute := map[string]string{}
	var absolutes []string
	for _, path := range paths {
		absolute, err := source.Absolute(path)
		if err != nil {
			return nil, nil, err
		}
		absolute = filepath.Clean(absolute)
		byAbsolute[absolute], absolutes = path, append(absolutes, absolute)
	}
	slices.Sort(absolutes)
	for _, absolute := range absolutes {
		if byAbsolute[absolute] == "" {
			continue
		}
		for _, shard := range c.shardsOf(absolute) {
			if shard != absolute {
				delete(byAbsolute, shard)
			}
		}
	}
	absolutes = slices.DeleteFunc(slices.Compact(absolutes), func(absolute string) bool { return byAbsolute[absolute] == "" })
	for _, absolute := range absolutes {
		kept, places = append(kept, byAbsolute[absolute]), append(places, shortestUniqueTail(absolute, absolutes))
	}
	return kept, places, nil
}

func shortestUniqueTail(path string, all []string) string {
	at := strings.LastIndexByte(path, '/')
	for at > 0 && slices.ContainsFunc(all, func(other string) bool { return other != path && strings.HasSuffix(other, path[at:]) }) {
		at = strings.LastIndexByte(path[:at], '/')
	}
	return path[at+1:]
}
