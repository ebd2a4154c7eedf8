package gguf

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// The keys that llama-gguf-split gives every shard.
const (
	splitNumberKey  = "split.no"
	splitCountKey   = "split.count"
	splitTensorsKey = "split.tensors.count"
)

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
	var shards []*header
	tensors := 0
	for number := 1; number <= split.Count; number++ {
		shard := named
		if number != split.Number {
			var err error
			shard, err = readShard(named, split.Name(number))
			if err != nil {
				return nil, err
			}
		}
		index, _ := shard.metadata.Get(splitNumberKey).Int()
		if of, _ := shard.metadata.Get(splitCountKey).Int(); index+1 != int64(number) || of != count {
			return nil, fmt.Errorf("%s says that it is shard %d of %d, which its name contradicts",
				shard.in.Name, index+1, of)
		}
		tensors += len(shard.table)
		if tensors > tensor.MaxTensors {
			return nil, fmt.Errorf("the shards hold more than the limit of %d tensors", tensor.MaxTensors)
		}
		shards = append(shards, shard)
	}
	for _, shard := range shards {
		if declared, ok := shard.metadata.Get(splitTensorsKey).Int(); ok && declared != int64(tensors) {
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
