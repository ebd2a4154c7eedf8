package imatrix

import (
	"errors"
	"fmt"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/gguf"
	"modelfs/formats/internal/scan"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

const (
	sumsSuffix   = ".in_sum2"
	countsSuffix = ".counts"
)

func readGGUF(in source.Input) (*Matrix, error) {
	c, err := gguf.ParseAlone(in)
	if err != nil {
		return nil, err
	}
	chunks, hasChunks := c.Metadata.Get("imatrix.chunk_count").Int()
	datasets, hasDatasets := c.Metadata.Get("imatrix.datasets").List()
	if !hasChunks || !hasDatasets {
		return nil, errors.New("it lacks imatrix.datasets or imatrix.chunk_count, so llama-imatrix did not write it")
	}
	m := &Matrix{Chunks: uint32(max(int32(chunks), 0)), entries: map[string]*Entry{}}
	for dataset, err := range datasets.All() {
		if err != nil {
			return nil, err
		}
		name, _ := dataset.Text()
		m.Datasets = append(m.Datasets, name)
	}
	for _, t := range c.Tensors {
		name, isPart := strings.CutSuffix(t.Name, sumsSuffix)
		if !isPart {
			name, isPart = strings.CutSuffix(t.Name, countsSuffix)
		}
		if isPart && m.entries[name] == nil {
			m.entries[name], err = pairedEntry(c, name)
		}
		if err != nil {
			return nil, err
		}
	}
	return m, nil
}

func pairedEntry(c *tensor.Container, name string) (*Entry, error) {
	sums, hasSums := c.Tensor(name + sumsSuffix)
	counts, hasCounts := c.Tensor(name + countsSuffix)
	if !hasSums || !hasCounts || len(sums.Shape) == 0 || sums.Elements() == 0 ||
		counts.Elements() != sums.Elements()/sums.Shape[len(sums.Shape)-1] {
		return nil, fmt.Errorf("the sums and counts for tensor %.100q do not match", name)
	}
	e := &Entry{name: name}
	var err error
	e.sums, err = sums.As(codec.F32)
	if err == nil {
		e.counts, err = counts.As(codec.F32)
	}
	return e, err
}

// readDat reads the old form, which has no magic number: a count of entries; for each a name, the
// number of calls and the sums; and perhaps the number of chunks and the dataset's name.
func readDat(in source.Input) (*Matrix, error) {
	const smallestEntry = 16
	r := scan.NewCursor(in.Blob, 0)
	m := &Matrix{entries: map[string]*Entry{}}
	count := r.Count("the number of entries", uint64(r.U32()), smallestEntry)
	if count > tensor.MaxTensors {
		r.Failf("%d entries are more than the limit of %d", count, tensor.MaxTensors)
	}
	for ; count > 0 && r.Err() == nil; count-- {
		name := r.String("a name", uint64(r.U32()), tensor.MaxNameBytes)
		calls := float32(max(int32(r.U32()), 1))
		sums := r.Slice(4 * int64(r.U32()))
		if sums.Size() == 0 || m.entries[name] != nil {
			r.Failf("the entry for tensor %.100q is empty or repeated", name)
		}
		m.entries[name] = &Entry{name, sums, blob.Bytes(codec.Bytes([]float32{calls}))}
	}
	if r.Err() == nil && r.Left() > 0 {
		m.Chunks = uint32(max(int32(r.U32()), 0))
		m.Datasets = []string{r.String("the dataset's name", uint64(r.U32()), tensor.MaxNameBytes)}
	}
	if err := r.Err(); err != nil {
		return nil, fmt.Errorf("it is neither a GGUF file nor a whole .dat file of llama-imatrix: %w", err)
	}
	return m, nil
}
