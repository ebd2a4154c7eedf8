package gguf

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"

	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/internal/parallel"
)

// The keys that llama-gguf-split gives every shard.
const (
	splitNumberKey  = "split.no"
	splitCountKey   = "split.count"
	splitTensorsKey = "split.tensors.count"
)

// parallelShards hides the latency of network storage.
const parallelShards = 16

// A Shard is a file name of the form PREFIX-00002-of-00003.gguf.
type Shard struct {
	Prefix string
	// Number counts from 1.
	Number, Count int
}

const shardSuffix = "-%05d-of-%05d.gguf"

// ParseShard reads the name, or the path, of one file of a split model.
func ParseShard(name string) (s Shard, ok bool) {
	cut := len(name) - len("-00000-of-00000.gguf")
	if cut < 0 || !strings.HasPrefix(name[cut+len("-00000"):], "-of-") { // most names, without the cost of a scan
		return Shard{}, false
	}
	s.Prefix = name[:cut]
	_, err := fmt.Sscanf(name[cut:], shardSuffix, &s.Number, &s.Count)
	return s, err == nil && 1 <= s.Number && s.Number <= s.Count && s.Name(s.Number) == name
}

// Name returns the name of the model's shard with that number.
func (s Shard) Name(number int) string { return s.Prefix + fmt.Sprintf(shardSuffix, number, s.Count) }

// isShard is false for what llama-gguf-split has merged, which keeps the keys with a count of 0.
func isShard(metadata meta.Map) bool {
	count, _ := metadata.Get(splitCountKey).Int()
	return count > 1
}

// wholeMetadata returns the first shard's metadata without the keys that describe that one file.
func wholeMetadata(first meta.Map) meta.Map {
	if !isShard(first) {
		return first
	}
	whole := first.Clone()
	for _, key := range []string{splitNumberKey, splitCountKey, splitTensorsKey} {
		whole.Delete(key)
	}
	return whole
}

// gatherShards returns the headers of the whole model of which named is one file, in order.
func gatherShards(named *header) ([]*header, error) {
	if !isShard(named.metadata) {
		return []*header{named}, nil
	}
	count, _ := named.metadata.Get(splitCountKey).Int()
	split, ok := ParseShard(named.in.Name)
	if !ok || int64(split.Count) != count {
		return nil, fmt.Errorf("it is one shard of %d, but the others are missing or cannot be found: "+
			"the names must end like %s", count, Shard{Count: int(count)}.Name(1))
	}
	shards := make([]*header, split.Count)
	shards[split.Number-1] = named
	var total atomic.Int64
	err := parallel.Each(split.Count, parallelShards, func(i int) (err error) {
		if shards[i] == nil {
			shards[i], err = readShard(named, split.Name(i+1))
		}
		if err != nil {
			return err
		}
		index, _ := shards[i].metadata.Get(splitNumberKey).Int()
		if of, _ := shards[i].metadata.Get(splitCountKey).Int(); index != int64(i) || of != count {
			return fmt.Errorf("%s says that it is shard %d of %d, which its name contradicts",
				shards[i].in.Name, index+1, of)
		}
		if total.Add(int64(len(shards[i].table))) > tensor.MaxTensors {
			return fmt.Errorf("the shards hold more than the limit of %d tensors", tensor.MaxTensors)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	tensors := total.Load()
	for _, shard := range shards {
		if declared, ok := shard.metadata.Get(splitTensorsKey).Int(); ok && declared != tensors {
			return nil, fmt.Errorf("the shards hold %d tensors, but %s expects %d: they are not of one model",
				tensors, shard.in.Name, declared)
		}
	}
	return shards, nil
}

func readShard(beside *header, name string) (*header, error) {
	in, err := beside.in.Siblings.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("shard %s is missing; put all the shards in one folder", name)
	}
	if err != nil {
		return nil, fmt.Errorf("shard %w", err)
	}
	shard, err := readHeader(in)
	if err != nil {
		return nil, fmt.Errorf("shard %s: %w", name, err)
	}
	return shard, nil
}

// blame names the shard in an error, unless it is the file that the caller names anyway.
func (h *header) blame(err error, named *header) error {
	if !isShard(h.metadata) || h == named {
		return err
	}
	return fmt.Errorf("shard %s: %w", h.in.Name, err)
}
