package shards

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/jsonheader"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

const (
	// maxShards is above the five digits that shard names are numbered with.
	maxShards = 100_000

	weightMapKey  = "weight_map"
	byteOrderMark = "\ufeff"
)

// SniffIndex trusts the name, so that a half-written index is a damaged model. Under another name, the
// weight map must begin within head.
func SniffIndex(in source.Input, head []byte) (bool, error) {
	if IsIndex(in.Name) {
		return true, nil
	}
	if !strings.HasSuffix(in.Name, ".json") || !bytes.Contains(head, []byte(weightMapKey)) {
		return false, nil
	}
	partial, _ := readIndex(blob.Bytes(head))
	return len(partial.places) > 0 && MayBeShard(path.Base(partial.places[0].file)), nil
}

// A place is an entry of weight_map.
type place struct{ tensor, file string }

// An index says which files make a model. One that is made up for a series has only files.
type index struct {
	// files are sorted by name if there are places.
	files    []string
	places   []place
	metadata meta.Map
}

// readIndex returns what it could read, even with an error.
func readIndex(file blob.Blob) (*index, error) {
	x := new(index)
	start, err := blob.ReadUpTo(file, 0, int64(len(byteOrderMark)))
	if err != nil {
		return x, err
	}
	if string(start) == byteOrderMark {
		skip := int64(len(start))
		file = blob.Slice(file, skip, file.Size()-skip)
	}
	dec, err := jsonheader.NewDecoder(file)
	if err != nil {
		return x, err
	}
	files := map[string]string{}
	err = dec.Document(func(key string) error {
		switch key {
		case "metadata":
			return dec.Metadata(&x.metadata)
		case weightMapKey:
			return dec.Object(func(name string) error { return x.readPlace(dec, name, files) })
		}
		return dec.SkipValue()
	})
	x.files = slices.Sorted(maps.Keys(files))
	if err == nil && len(x.places) == 0 {
		err = errors.New("the index lists no tensors: its weight_map is missing or empty")
	}
	return x, err
}

// readPlace keeps each file's name in files, so that all places in a file share one string.
func (x *index) readPlace(dec *jsonheader.Decoder, name string, files map[string]string) error {
	file, err := dec.Text()
	if err != nil {
		return fmt.Errorf("the shard of tensor %.100q: %w", name, err)
	}
	file = path.Clean(file)
	if _, known := files[file]; !known {
		files[file] = file
	}
	x.places = append(x.places, place{name, files[file]})
	if len(x.places) > tensor.MaxTensors || len(files) > maxShards {
		return fmt.Errorf("the index lists more than the limit of %d tensors or %d shards",
			tensor.MaxTensors, maxShards)
	}
	return nil
}
