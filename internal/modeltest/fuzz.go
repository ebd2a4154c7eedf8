package modeltest

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"testing"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/layout"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// Read parses data as a file of that name, with the given files beside it.
func Read(name string, data []byte, siblings source.Memory) (*tensor.Container, error) {
	folder := source.Memory{}
	maps.Copy(folder, siblings)
	folder[name] = data
	in, err := folder.Open(name)
	if err != nil {
		return nil, err
	}
	return formats.Read(in)
}

// Fuzz feeds a parser files of that name, starting from those that match the pattern and from
// whatever was added to f before, and exercises the ones that open.
func Fuzz(f *testing.F, name, seedPattern string, siblings source.Memory) {
	seeds, err := filepath.Glob(seedPattern)
	if len(seeds) == 0 {
		f.Fatalf("no seed matches %s: %v", seedPattern, err)
	}
	for _, seed := range seeds {
		f.Add(ReadFile(f, seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := Read(name, data, siblings); err == nil {
			Exercise(t, c)
		}
	})
}

// Exercise reads what a container offers, within bounds. A read may fail, since some damage shows
// only then, but none may panic, and metadata.json must be JSON.
func Exercise(t testing.TB, c *tensor.Container) {
	const maxTensors, maxIndexBytes = 64, 1 << 20
	index, err := layout.Index(c, func(t *tensor.Tensor) string { return layout.Stem(t.Name) })
	if err == nil && index.Size() < maxIndexBytes {
		if text, err := blob.ReadAll(index); err != nil || !json.Valid(text) {
			t.Fatalf("metadata.json is not valid (error: %v):\n%s", err, text)
		}
	}
	for _, value := range c.Metadata.All() {
		if _, err := value.Preview(80); err != nil {
			t.Fatalf("metadata that was accepted cannot be read: %v", err)
		}
	}
	for _, each := range c.Tensors[:min(len(c.Tensors), maxTensors)] {
		readEnds(each.Raw)
		if values, err := each.Values(); err == nil {
			readEnds(values.Blob)
		}
		if narrowed, err := each.As(codec.BF16); err == nil {
			readEnds(narrowed)
		}
		if parts := each.Components(); parts != nil {
			Exercise(t, parts)
		}
	}
}

func readEnds(b blob.Blob) {
	buffer := make([]byte, min(b.Size(), 8<<10))
	for _, off := range []int64{0, b.Size() / 3, b.Size() - int64(len(buffer))} {
		_, _ = b.ReadAt(buffer, off)
	}
}
