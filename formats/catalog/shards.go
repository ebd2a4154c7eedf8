package catalog

import (
	"path/filepath"

	"modelfs/formats/gguf"
	"modelfs/formats/internal/shards"
	"modelfs/formats/source"
)

// leaders maps each shard among the sorted names of f to the name that stands for its model.
func (f *storedFolder) leaders(names []string) map[string]string {
	if f.catalog.OneShard {
		return nil
	}
	leaders := shards.Leaders(names, func(index string) []string { return f.catalog.indexedBy(f.pathOf(index)) })
	// This goes by the shards that are there, since a name can claim 99,999.
	firsts := map[gguf.Shard]string{}
	for _, name := range names {
		split, ok := gguf.ParseShard(name)
		if !ok {
			continue
		}
		split.Number = 0
		if first, later := firsts[split]; later {
			leaders[name] = first
		} else {
			firsts[split] = name
		}
	}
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
	if shards.IsIndex(name) {
		return c.indexedBy(path)
	}
	files := c.NewSet()
	defer files.Close()
	return shards.Files(source.Input{Name: name, Siblings: files.Folder(folder + ".")})
}
