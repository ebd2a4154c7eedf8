package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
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
	sources, err := c.distinct(paths)
	if err != nil {
		return Entry{}, err
	}
	root := newVirtualFolder("")
	var files []*Model
	projectors := question{topic: "named projectors", path: strings.Join(paths, "\x00")}
	absolutes := slices.Sorted(maps.Keys(sources))
	tails := countTails(absolutes)
	for _, absolute := range absolutes {
		path, place := sources[absolute], shortestUniqueTail(absolute, tails)
		entry, err := c.named(path, place)
		if err != nil {
			return Entry{}, err
		}
		if model := entry.Model; model != nil && !model.IsDirectory {
			if err := c.refuseNonModel(model); err != nil {
				return Entry{}, err
			}
			files = append(files, model)
			model.pair = func(metadata meta.Map) (Pairing, bool) {
				candidates := c.recentProjectors(projectors, "", func() []*Model { return files })
				return choose(identify(filepath.Base(model.Path), metadata), candidates)
			}
		}
		if !root.add(place, entry) {
			return Entry{}, fmt.Errorf(
				"%s: its place in the mount, %s, is taken; name a folder that holds both instead", path, place)
		}
	}
	return Entry{Folder: root}, nil
}

// named returns what one path that the user gave stands for.
func (c *Catalog) named(path, place string) (Entry, error) {
	path = c.locate(path)
	if _, err := source.Absolute(path); err != nil {
		return Entry{}, err
	}
	resolved, stamp, err := c.resolve(path)
	if err != nil {
		return Entry{}, fmt.Errorf("%s: %w%s", path, cmp.Or(errors.Unwrap(err), err), c.hubHint(path))
	}
	if stamp.IsDir() {
		entry, ok, err := c.mounted(path, resolved, place)
		if ok || err != nil {
			return entry, err
		}
		if c.exists(path + "/" + layout.IndexName) {
			if model := c.directory(path, place); model != nil {
				return Entry{Model: model}, nil
			}
		}
		folder := &storedFolder{catalog: c, path: path, resolved: resolved, place: place}
		return folder.entryOf(""), nil
	}
	if !stamp.IsRegular() {
		files := c.NewSet()
		defer files.Close()
		_, err := files.Open(path) // it says why this cannot be read
		return Entry{}, err
	}
	path = c.standIn(path, resolved)
	model := c.fileModel(path, place, nil)
	folder, _ := filepath.Split(path)
	for _, shard := range c.shardsOf(path) {
		model.others = append(model.others, folder+shard)
	}
	return Entry{Model: model}, nil
}

// refuseNonModel lets damaged models pass: among several, they show their error in the mount.
func (c *Catalog) refuseNonModel(m *Model) error {
	if m.mounted != nil {
		return nil
	}
	stamp, _ := c.storage().Stat(m.Path)
	err := c.checkModel(m.Path, stamp)
	if errors.Is(err, tensor.ErrNotModel) {
		return fmt.Errorf("%s: %w", m.Path, err)
	}
	return err
}

// distinct returns paths by their absolute form, without those that repeat another or are its shards.
func (c *Catalog) distinct(paths []string) (map[string]string, error) {
	byAbsolute := map[string]string{}
	for _, path := range paths {
		absolute, err := source.Absolute(path)
		if err != nil {
			return nil, err
		}
		byAbsolute[filepath.Clean("/"+absolute)] = c.locate(path) // a URL counts as /hf:/OWNER/NAME
	}
	for _, absolute := range slices.Sorted(maps.Keys(byAbsolute)) {
		path, kept := byAbsolute[absolute]
		if !kept {
			continue
		}
		for _, shard := range c.shardsOf(path) {
			if shard != filepath.Base(path) {
				delete(byAbsolute, filepath.Join(filepath.Dir(absolute), shard))
			}
		}
	}
	return byAbsolute, nil
}

// countTails returns how many of some absolute paths end with each run of names, slash first.
func countTails(paths []string) map[string]int {
	counts := map[string]int{}
	for _, path := range paths {
		for at := range len(path) {
			if path[at] == '/' {
				counts[path[at:]]++
			}
		}
	}
	return counts
}

// shortestUniqueTail returns as few of a path's last names as no other of those counted ends with.
func shortestUniqueTail(path string, tails map[string]int) string {
	at := strings.LastIndexByte(path, '/')
	for at > 0 && tails[path[at:]] > 1 {
		at = strings.LastIndexByte(path[:at], '/')
	}
	return path[at+1:]
}

// hubHint ends the message about a missing path that looks like the OWNER/NAME of a model on the Hub.
func (c *Catalog) hubHint(path string) string {
	owner, name, _ := strings.Cut(path, "/")
	if owner == "" || name == "" || strings.Contains(name, "/") || formats.NamedLikeModel(name) || c.exists(owner) {
		return ""
	}
	return "; for a model on the Hub, write hf://" + path
}
