package layout

import (
	"fmt"
	"maps"
	"slices"

	"modelfs/formats"
	"modelfs/formats/numpy"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// IsContainer cheaply reports whether a folder with these entries is a container in this layout.
// One that was meant to be, but is damaged, is one too, so that [Read] can say what is wrong.
func IsContainer(folder source.Store, names []string) bool {
	l := newListing(names)
	if l.hasIndex && (l.needsIndex || slices.Contains(names, ArraysName)) {
		return true
	}
	if len(l.byStem) > 0 && !slices.ContainsFunc(l.others, mayHoldModel) {
		return true
	}
	if !l.hasIndex {
		return false
	}
	// The name is common in model repositories, so here the contents decide.
	index, err := newReader(folder).index()
	return err == nil && index.tensors != nil
}

// Read reads such a folder. Its errors need not name it.
//
// The tensors are those of metadata.json in its order, then any further .npy files by name. Every
// entry must have one file and every tensor file an entry, so that nothing is lost unnoticed.
func Read(folder source.Store, names []string) (*tensor.Container, error) {
	r := newReader(folder)
	l := newListing(names)
	r.files = len(names)
	contents := &index{format: numpy.NPYName}
	if l.hasIndex {
		var err error
		contents, err = r.index()
		if err != nil {
			return nil, err
		}
	}
	c, err := r.container(contents, l)
	if err != nil {
		return nil, err
	}
	// A copy of the stored tensors means what they meant in their file.
	return formats.Group(c)
}

// A reader reads the files of one directory.
type reader struct {
	folder source.Store
	// jsonLeft is what remains of [maxJSONBytes].
	jsonLeft *int64
	// files is how many the model has.
	files int
	// isParts marks the directory of one tensor's parts, which has no such directories itself.
	isParts bool
}

func newReader(folder source.Store) reader {
	return reader{folder: folder, jsonLeft: new(int64(maxJSONBytes))}
}

func (r reader) container(index *index, l *listing) (*tensor.Container, error) {
	metadata, err := r.metadata(index)
	if err != nil {
		return nil, err
	}
	c := tensor.Container{Format: index.format, Version: index.version, Metadata: metadata, Siblings: r.folder}
	unclaimed := maps.Clone(l.byStem)
	entries := index.tensors
	for i, e := range entries {
		entries[i].file, err = l.fileOf(e)
		if err != nil {
			return nil, err
		}
		stem, _ := splitSuffix(entries[i].file)
		delete(unclaimed, stem)
	}
	for _, stem := range slices.Sorted(maps.Keys(unclaimed)) {
		e, err := l.entryFor(stem)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	for _, e := range entries {
		t, oddities, err := r.tensor(e)
		if err != nil {
			return nil, err
		}
		c.Tensors = append(c.Tensors, t)
		for _, oddity := range oddities {
			c.Oddities = append(c.Oddities, e.file+": "+oddity)
		}
	}
	for _, name := range l.others {
		c.Oddities = append(c.Oddities,
			fmt.Sprintf("%s is left out: it is not named like a tensor's file, such as NAME.npy or NAME.f32", name))
	}
	return tensor.NewContainer(c)
}
