package tree

import (
	"hash/maphash"
	"io/fs"

	"modelfs/formats/blob"
	"modelfs/formats/catalog"
)

// showsOrigin reports whether a name in any directory is that of its origin.
func (t *Tree) showsOrigin(name string) bool {
	return name == catalog.OriginName && t.options.Sources != nil
}

// origin returns the file by which commands get from a model or a folder to its source. It needs no
// parsing, so a damaged model has one too.
func (t *Tree) origin(entry catalog.Entry, place string, dir Info) (Node, error) {
	text, err := t.catalog.Origin(entry, place, t.options.Sources, t.options.Steps)
	if err != nil {
		return nil, err
	}
	return t.originFile(text, dir), nil
}

func (d *modelDir) origin() (Node, error) {
	dir := d.Stat()
	if d.path != "." {
		return d.tree.originFile(nil, dir), nil
	}
	// The steps hold each @FILE's text and other files' paths. Only loading tells who may read those.
	if steps := d.tree.options.Steps; len(steps.Set) > 0 || len(steps.Take) > 0 || steps.Imatrix.Path != "" {
		l := d.tree.models.acquire(d.model)
		defer l.release()
		dir = newInfo(fs.ModeDir, d.tree.access(l), dir.ModTime)
	}
	return d.tree.origin(catalog.Entry{Model: d.model}, d.place, dir)
}

// originFile admits those whom its directory admits.
func (t *Tree) originFile(text []byte, dir Info) Node {
	const searchBits = 0o111
	info := Info{Mode: dir.Mode.Perm() &^ searchBits, ModTime: t.started, UID: dir.UID, GID: dir.GID}
	info.Size = int64(len(text))
	info.Version = maphash.Bytes(versionSeed, text)
	return heldFile{info, blob.Bytes(text)}
}
