// Package shards reads a safetensors or PyTorch checkpoint that is spread over several files, and
// knows the names that Hugging Face's libraries give such files.
//
// The files are those that an index lists or, without one, those of a numbered series. The model
// is all their tensors, as transformers loads them. A shard is never an index itself, so opening
// cannot recurse.
package shards

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/parallel"
)

// parallelOpens hides the latency of network storage.
const parallelOpens = 32

// A parser reads one file of any format, alone.
type parser = func(source.Input) (*tensor.Container, error)

// Whole parses a file and, if it is a shard, the rest of its model.
func Whole(in source.Input, parse parser) (*tensor.Container, error) {
	x, err := indexOfShard(in)
	if err != nil {
		return nil, err
	}
	if x == nil {
		return parse(in)
	}
	c, err := x.join(in, parse)
	if err != nil && !source.IsTransient(err) {
		return nil, fmt.Errorf("%w (--one-shard opens one file alone)", err)
	}
	return c, err
}

// Join reads the model of an index. The container has the format of its shards.
func Join(in source.Input, parse parser) (*tensor.Container, error) {
	x, err := readIndex(in)
	if err != nil {
		return nil, err
	}
	c, err := x.join(in, parse)
	if !errors.As(err, new(missingError)) {
		return c, err
	}
	successor, listErr := openSuccessor(in, x)
	if errors.Is(listErr, fs.ErrNotExist) {
		return nil, err
	}
	if listErr != nil {
		return nil, listErr
	}
	return Whole(successor, parse)
}

// join reads the files of an index, which lie beside named or include it.
func (x *index) join(named source.Input, parse parser) (*tensor.Container, error) {
	shards, err := x.parseShards(named, parse)
	if err != nil {
		return nil, err
	}
	c := tensor.Container{Format: shards[0].Format, Version: shards[0].Version, Siblings: named.Siblings}
	for i, shard := range shards {
		if shard.Format != c.Format {
			return nil, fmt.Errorf("shard %q is %s, but %q is %s", x.files[i], shard.Format, x.files[0], c.Format)
		}
		for key, value := range shard.Metadata.All() {
			if _, earlier := c.Metadata.Lookup(key); !earlier {
				c.Metadata.Set(key, value)
			}
		}
		for _, oddity := range shard.Oddities {
			c.Oddities = append(c.Oddities, fmt.Sprintf("shard %q: %s", x.files[i], oddity))
		}
	}
	for key, value := range x.metadata.All() {
		c.Metadata.Set(key, value)
	}
	c.Tensors, err = x.tensors(shards)
	if err != nil {
		return nil, err
	}
	return tensor.NewContainer(c)
}

// tensors returns those that the index lists, in its order, and then the others in the shards.
func (x *index) tensors(shards []*tensor.Container) (tensors []*tensor.Tensor, _ error) {
	tensors = make([]*tensor.Tensor, 0, len(x.places))
	listed := make(map[string]bool, len(x.places))
	for _, place := range x.places {
		at, _ := slices.BinarySearch(x.files, place.file)
		t, ok := shards[at].Tensor(place.tensor)
		if !ok {
			return nil, fmt.Errorf("tensor %.100q is not in shard %q, where the index puts it",
				place.tensor, place.file)
		}
		listed[t.Name] = true
		tensors = append(tensors, t)
	}
	unlistedIn := map[string]string{}
	for i, shard := range shards {
		for _, t := range shard.Tensors {
			if listed[t.Name] {
				continue
			}
			if other, twice := unlistedIn[t.Name]; twice {
				return nil, fmt.Errorf("tensor %.100q is in both %q and %q, and no index says which is the model's",
					t.Name, other, x.files[i])
			}
			unlistedIn[t.Name] = x.files[i]
			tensors = append(tensors, t)
		}
	}
	return tensors, nil
}

func (x *index) parseShards(named source.Input, parse parser) ([]*tensor.Container, error) {
	shards := make([]*tensor.Container, len(x.files))
	err := parallel.Each(len(x.files), parallelOpens, func(i int) error {
		in, err := openBeside(named, x.files[i])
		if errors.Is(err, fs.ErrNotExist) {
			return missingError{}
		}
		if err != nil {
			return fmt.Errorf("a shard cannot be opened: %w", err)
		}
		shards[i], err = parseShard(in, parse)
		if err != nil {
			return fmt.Errorf("shard %q: %w", x.files[i], err)
		}
		return nil
	})
	if errors.As(err, new(missingError)) {
		return nil, x.missing(named)
	}
	return shards, err
}

// openBeside does not need the store to hold named itself, which may have come from anywhere.
func openBeside(named source.Input, name string) (source.Input, error) {
	if name == named.Name {
		return named, nil
	}
	return named.Siblings.Open(name)
}

func parseShard(in source.Input, parse parser) (*tensor.Container, error) {
	head, err := blob.ReadUpTo(in, 0, tensor.HeadBytes)
	if err != nil {
		return nil, err
	}
	if isIndex, _ := SniffIndex(in, head); isIndex {
		return nil, errors.New("it is itself an index")
	}
	shard, err := parse(in)
	if errors.Is(err, tensor.ErrNotModel) {
		return nil, errors.New(err.Error()) // the whole is a damaged model, and must not pass for some other file
	}
	return shard, err
}

// A missingError names absent shards.
type missingError []string

func (e missingError) Error() string {
	if len(e) == 1 {
		return fmt.Sprintf("shard %s is missing; put all the shards in one folder", e[0])
	}
	return fmt.Sprintf("shards %s are missing; put all the shards in one folder", strings.Join(e, ", "))
}

// Is keeps a missing shard an absent file for callers who ask.
func (missingError) Is(target error) bool { return target == fs.ErrNotExist }

// missing names the first few absent files: a name can claim 99,999.
func (x *index) missing(named source.Input) (absent missingError) {
	const most = 5
	for _, file := range x.files {
		if _, err := openBeside(named, file); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if len(absent) == most {
			return append(absent, "and more")
		}
		absent = append(absent, file)
	}
	return absent
}
