package catalog

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"modelfs/formats/gguf"
	"modelfs/formats/internal/shards"
	"modelfs/formats/pytorch"
	"modelfs/formats/source"
)

// leaders maps each shard among the sorted names of f to the name that stands for its model.
// files are those of the names that are no folders.
func (f *storedFolder) leaders(names, files []string) map[string]string {
	if f.catalog.OneShard {
		return nil
	}
	leaders := shards.Leaders(names, func(index string) []string { return f.catalog.indexedBy(f.pathOf(index)) })
	maps.Copy(leaders, shards.Firsts(names, func(name string) (gguf.Shard, bool) {
		split, ok := gguf.ParseShard(name)
		split.Number = 0
		return split, ok
	}))
	maps.Copy(leaders, pytorch.Leaders(files))
	return leaders
}

// indexedBy names the shards that an index lists.
func (c *Catalog) indexedBy(path string) []string {
	return readOrZero(c, question{topic: "shards", path: path}, func(in source.Input) ([]string, int, error) {
		names := shards.Files(in)
		return names, textBytes(names...), nil
	})
}

// shardsOf returns the shards of the model that path names, absent ones too, relative to its folder.
func (c *Catalog) shardsOf(path string) (names []string) {
	if c.OneShard {
		return nil
	}
	folder, name := filepath.Split(path)
	if split, ok := gguf.ParseShard(name); ok {
		for i := range split.Count {
			names = append(names, split.Name(i+1))
		}
		return names
	}
	if pytorch.IsRankFile(name) {
		return c.rankFilesOf(folder, name)
	}
	if shards.IsIndex(name) {
		return c.indexedBy(path)
	}
	files := c.NewSet()
	defer files.Close()
	return shards.Files(source.Input{Name: name, Siblings: files.Folder(folder + ".")})
}

// standIn returns the file that opens the whole of a named file's model. That is the file itself,
// unless it is a link that hides a shard's name, or is listed by an index that its name does not
// lead to, in its folder or the one above. target is the path without links.
func (c *Catalog) standIn(path, target string) string {
	if filepath.Base(target) != filepath.Base(path) && len(c.shardsOf(path)) == 0 && len(c.shardsOf(target)) > 1 {
		path = target
	}
	folder, name := filepath.Split(path)
	isOnWeb := source.IsURL(path) && strings.HasPrefix(path, "http") // where no folder can be listed
	if c.OneShard || !shards.MayBeShard(name) || isOnWeb {
		return path
	}
	resolved, _, _ := c.resolve(folder + ".")
	indexes := append(c.indexesOf(folder, name),
		c.indexesOf(source.Dir(resolved)+"/", filepath.Base(resolved)+"/"+name)...)
	leadsTo := func(index string) bool { return slices.Equal(c.indexedBy(index), c.shardsOf(path)) }
	if len(indexes) == 0 || slices.ContainsFunc(indexes, leadsTo) {
		return path
	}
	return indexes[0]
}

// indexesOf returns the paths of a folder's indexes that list a shard with others.
// The folder is empty or ends in a slash.
func (c *Catalog) indexesOf(folder, shard string) []string {
	q := question{topic: "indexes", path: folder}
	all, _ := surveyed(c, q, folder+".", func(*source.Set) (paths []string, bytes, files int, _ error) {
		entries, _ := c.storage().ReadDir(folder + ".") // a file can be read in a folder that cannot be listed
		paths = indexesAmong(folder, entries)
		return paths, textBytes(paths...), len(entries), nil
	})
	return slices.DeleteFunc(slices.Clone(all), func(index string) bool {
		files := c.indexedBy(index)
		return len(files) < 2 || !slices.Contains(files, shard)
	})
}
