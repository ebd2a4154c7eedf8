// Package shards reads a model that a Hugging Face index spreads over several files.
//
// The index alone says which tensors exist and where each is; whatever else a shard holds is
// ignored. A shard is never an index itself, so opening cannot recurse.
package shards

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// parallelOpens hides the latency of network storage.
const parallelOpens = 8

type opener = func(source.Input) (*tensor.Container, error)

// Join reads the model of an index; open parses one shard of any format.
// The container has the format of its shards.
func Join(in source.Input, open opener) (*tensor.Container, error) {
	index, err := readIndex(in)
	if err != nil {
		return nil, err
	}
	files := index.sortedFiles()
	shards, err := openAll(in.Siblings, files, open)
	if err != nil {
		return nil, err
	}
	c := tensor.Container{Format: shards[0].Format, Version: shards[0].Version}
	byFile := make(map[string]*tensor.Container, len(files))
	for i, shard := range shards {
		if shard.Format != c.Format {
			return nil, fmt.Errorf("shard %q is %s, but %q is %s", files[i], shard.Format, files[0], c.Format)
		}
		byFile[files[i]] = shard
		for key, value := range shard.Metadata.All() {
			if _, earlier := c.Metadata.Lookup(key); !earlier {
				c.Metadata.Set(key, value)
			}
		}
		for _, oddity := range shard.Oddities {
			c.Oddities = append(c.Oddities, fmt.Sprintf("shard %q: %s", files[i], oddity))
		}
	}
	for key, value := range index.metadata.All() {
		c.Metadata.Set(key, value)
	}
	for _, place := range index.places {
		t, ok := byFile[place.file].Tensor(place.tensor)
		if !ok {
			return nil, fmt.Errorf("tensor %.100q is not in shard %q, where the index puts it", place.tensor, place.file)
		}
		c.Tensors = append(c.Tensors, t)
	}
	return tensor.NewContainer(c)
}

// openAll fails with the error of the first file that has one, however the opens interleave.
func openAll(folder source.Store, files []string, open opener) ([]*tensor.Container, error) {
	shards, errs := make([]*tensor.Container, len(files)), make([]error, len(files))
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(parallelOpens)
	for i := 0; i < len(files) && failed.Err() == nil; i++ {
		group.Go(func() error {
			shards[i], errs[i] = openShard(folder, files[i], open)
			return errs[i]
		})
	}
	if group.Wait() != nil {
		return nil, cmp.Or(errs...)
	}
	return shards, nil
}

func openShard(folder source.Store, file string, open opener) (*tensor.Container, error) {
	in, err := folder.Open(file)
	if err != nil {
		return nil, fmt.Errorf("a shard cannot be opened: %w", err)
	}
	head, err := readStart(in, tensor.HeadBytes)
	if err != nil {
		return nil, fmt.Errorf("shard %q: %w", file, err)
	}
	if isIndex, _ := SniffIndex(in, head); isIndex {
		return nil, fmt.Errorf("shard %q is itself an index", file)
	}
	shard, err := open(in)
	if errors.Is(err, tensor.ErrNotModel) {
		err = errors.New(err.Error()) // the index is a damaged model, and must not pass for some other file
	}
	if err != nil {
		return nil, fmt.Errorf("shard %q: %w", file, err)
	}
	return shard, nil
}

// Whole parses a file and, if it is a shard, the rest of its model.
func Whole(in source.Input, open opener) (*tensor.Container, error) { return open(in) }
