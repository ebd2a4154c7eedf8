// Package imatrix reads the importance matrices that llama-imatrix writes, as GGUF or in the older
// .dat form. For each column of a weight, one holds the mean square of the inputs that it met.
package imatrix

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/gguf"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// A Matrix is an importance matrix. Its numbers stay in the file until they are asked for.
type Matrix struct {
	// Datasets name the texts that it was measured on.
	Datasets []string
	// Chunks is how many pieces of text there were, or 0 if that is not known.
	Chunks uint32

	entries map[string]*Entry
}

// An Entry is the importance of one tensor's columns. A stack of experts has a row for each.
type Entry struct {
	name string
	// sums and counts are F32. The sums are cut evenly among the counts, which divide them.
	sums, counts blob.Blob
}

// Load reads the file at path, which becomes one of files. An error names it.
func Load(files *source.Set, path string) (*Matrix, error) {
	in, err := files.Open(path)
	if err != nil {
		return nil, fmt.Errorf("the imatrix %w", err)
	}
	m, err := Read(in)
	if err != nil {
		return nil, fmt.Errorf("the imatrix %s: %w", path, err)
	}
	return m, nil
}

// Read parses an importance matrix of either form, telling which by content.
func Read(in source.Input) (*Matrix, error) {
	head, err := blob.ReadAll(blob.Slice(in.Blob, 0, min(in.Size(), tensor.HeadBytes)))
	if err != nil {
		return nil, err
	}
	read := readDat
	if isGGUF, _ := gguf.Sniff(in, head); isGGUF {
		read = readGGUF
	}
	m, err := read(in)
	if err == nil && m.Len() == 0 {
		return nil, errors.New("it has no entries; make it again with llama-imatrix")
	}
	return m, err
}

// Len returns the number of entries.
func (m *Matrix) Len() int { return len(m.entries) }

// Check refuses a model that m was not measured on, as far as names and shapes tell.
func (m *Matrix) Check(c *tensor.Container) error {
	for _, name := range slices.Sorted(maps.Keys(m.entries)) {
		t, ok := c.Tensor(name)
		// A model with tied embeddings has no head of its own.
		if !ok && !c.Partial && name != "output.weight" && !slices.Contains(c.Dropped, name) {
			return ofAnotherModel("an entry for tensor %.100q, which is not here", name)
		}
		if ok && !isEmbedding(t) && m.For(t) == nil {
			return ofAnotherModel("%d values for tensor %.100q, whose shape is %v",
				m.entries[name].sums.Size()/4, name, t.Shape)
		}
	}
	return nil
}

const remedy = "make one for this model with llama-imatrix"

func ofAnotherModel(format string, args ...any) error {
	return fmt.Errorf("the imatrix is of another model: it has %s; %s", fmt.Sprintf(format, args...), remedy)
}

// isEmbedding reports whether llama-quantize ignores an entry of the wrong size for t.
func isEmbedding(t *tensor.Tensor) bool {
	return t.Name == "token_embd.weight" || t.Name == "per_layer_token_embd.weight"
}

// For returns the entry that fits a tensor, or nil. The embeddings and the head usually have none.
// A nil Matrix has no entries.
func (m *Matrix) For(t *tensor.Tensor) *Entry {
	if m == nil || len(t.Shape) == 0 || t.Elements() == 0 {
		return nil
	}
	rows := int64(1)
	if len(t.Shape) > 1 {
		rows = t.Shape[len(t.Shape)-2]
	}
	if e := m.entries[t.Name]; e != nil && e.sums.Size()/4 == t.Elements()/rows {
		return e
	}
	return nil
}

// Read fills dst, which is as long as a row of the tensor, with the importance of each column of one
// expert. A plain matrix is expert 0. The values are finite and not negative.
func (e *Entry) Read(dst []float32, expert int64) error {
	first := expert * int64(len(dst))
	if err := blob.Fill(e.sums, codec.Bytes(dst), 4*first); err != nil {
		return err
	}
	perCount := e.sums.Size() / e.counts.Size()
	for len(dst) > 0 {
		var count [1]float32
		if err := blob.Fill(e.counts, codec.Bytes(count[:]), first/perCount*4); err != nil {
			return err
		}
		n := min(int64(len(dst)), perCount-first%perCount)
		if !average(dst[:n], count[0]) {
			return fmt.Errorf("the imatrix has NaN, Inf or a negative value for tensor %.100q; %s", e.name, remedy)
		}
		dst, first = dst[n:], first+n
	}
	return nil
}

// average turns sums into means, and reports whether all can be those of squares.
// The columns of an expert that met no input are all alike.
func average(sums []float32, count float32) (valid bool) {
	for i, sum := range sums {
		mean := float32(1)
		if count > 0 {
			mean = sum / count
		}
		if !(0 <= mean && mean <= math.MaxFloat32) {
			return false
		}
		sums[i] = mean
	}
	return true
}
