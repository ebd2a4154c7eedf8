package shards

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"modelfs/formats/source"
)

// Files returns the names of the shards of the model that in is the index or a shard of, absent
// ones too. It returns nothing for any other file, and for an index that cannot be read.
// Of a shard, it needs only the name and the siblings.
func Files(in source.Input) []string {
	x, err := indexOfShard(in)
	if IsIndex(in.Name) {
		x, err = readIndex(in)
	}
	if x == nil || err != nil {
		return nil
	}
	return x.files
}

// indexOfShard returns the index that lists a file with others, or else one made up for its
// numbered series. It returns nil for a file that is a whole model.
func indexOfShard(in source.Input) (*index, error) {
	if !MayBeShard(in.Name) {
		return nil, nil
	}
	c, _ := checkpointOf(in.Name)
	s, numbered := seriesOf(in.Name)
	for _, name := range c.indexNames() {
		x, err := consultIndex(in.Siblings, name)
		if err == nil && len(x.files) > 1 && slices.Contains(x.files, in.Name) {
			_, err = in.Siblings.Open(name) // it is one of the model's files after all
			return x, err
		}
		// A damaged index matters only to a file whose name shows that it belongs to it.
		its, _ := checkpointOf(name)
		isDamaged := err != nil && !errors.Is(err, fs.ErrNotExist)
		if source.IsTransient(err) || isDamaged && numbered && its == c {
			return nil, err
		}
	}
	if !numbered {
		return nil, nil
	}
	files, err := s.files(in)
	if err != nil || len(files) < 2 {
		return nil, err
	}
	return &index{files: files}, nil
}

func consultIndex(folder source.Store, name string) (x *index, err error) {
	err = source.Consult(folder, name, func(in source.Input) (err error) {
		x, err = readIndex(in)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
	return x, err
}

// files returns the names of the series that named belongs to. Most count from 1. Of those that
// count from 0, some end before their count and some, like gpt-oss, with it. The former cannot be
// told from the latter without its last file, so they are refused.
func (s series) files(named source.Input) (files []string, failure error) {
	exists := func(number, digits int) bool {
		_, err := openBeside(named, s.name(number, digits))
		if source.IsTransient(err) {
			failure = err
		}
		return !errors.Is(err, fs.ErrNotExist)
	}
	digits := len(named.Name) - len(s.prefix) - len(s.suffix)
	if named.Name[len(s.prefix)] != '0' && !exists(1, digits) {
		digits = 0 // 10-of-12 does not show whether it follows 09 or 9
	}
	first := 1
	if exists(0, digits) {
		first = 0
		if !exists(s.count, digits) && failure == nil {
			return nil, fmt.Errorf("the shards count from 0, so without their index nothing tells whether %s "+
				"is missing; add it or the index, or number them from 1 (--one-shard opens one file alone)",
				s.name(s.count, digits))
		}
	}
	for number := first; number <= s.count; number++ {
		files = append(files, s.name(number, digits))
	}
	return files, failure
}

// openSuccessor opens the file that has taken the place of a stale index, or gives [fs.ErrNotExist].
func openSuccessor(in source.Input, x *index) (source.Input, error) {
	names, err := source.Names(in.Siblings)
	if err != nil {
		return source.Input{}, err
	}
	name, ok := successor(in.Name, x.files, names)
	if !ok {
		return source.Input{}, fs.ErrNotExist
	}
	return in.Siblings.Open(name)
}

// successor tells whether an index is stale: none of its files is among the sorted names of its
// folder, which holds the same checkpoint in one file or in one other series. A quantizer leaves
// that behind when it copies the original's JSON files. The result is the first such file.
func successor(indexName string, files, names []string) (name string, ok bool) {
	for _, file := range files {
		top, _, _ := strings.Cut(file, "/")
		if _, present := slices.BinarySearch(names, top); present {
			return "", false
		}
	}
	own, _ := checkpointOf(indexName)
	firsts := firstOfEachSeries(slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		c, ok := checkpointOf(name)
		return !ok || c != own || IsIndex(name)
	}))
	if len(firsts) != 1 {
		return "", false
	}
	return firsts[0], true
}

// firstOfEachSeries drops from sorted names each numbered one that follows another of its series.
func firstOfEachSeries(names []string) []string {
	firsts := Firsts(names, seriesOf)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return firsts[name] != "" })
}

// Firsts maps each name that follows another of its series to the first of them. It goes by the
// names that are there, since one can claim 99,999.
func Firsts[S comparable](names []string, seriesOf func(name string) (S, bool)) map[string]string {
	byName, bySeries := map[string]string{}, map[S]string{}
	for _, name := range names {
		s, numbered := seriesOf(name)
		if !numbered {
			continue
		}
		if first, later := bySeries[s]; later {
			byName[name] = first
		} else {
			bySeries[s] = name
		}
	}
	return byName
}

// Leaders sorts out the sorted names of a folder, so that each model can be shown once. It maps
// each shard to the name that stands for its model: its index, or else the first of its series.
// A stale index counts as a shard of its successor. filesOf returns the [Files] of an index.
func Leaders(names []string, filesOf func(index string) []string) map[string]string {
	leaders := map[string]string{}
	for _, name := range names {
		if !IsIndex(name) {
			continue
		}
		files := filesOf(name)
		if first, stale := successor(name, files, names); stale && len(files) > 0 {
			leaders[name] = first
			continue
		}
		for _, file := range files {
			if !IsIndex(file) {
				leaders[file] = name
			}
		}
	}
	unlisted := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return leaders[name] != "" })
	maps.Copy(leaders, Firsts(unlisted, seriesOf))
	return leaders
}
