// Package nct reads and writes NCT, the vector-quantized container of the haagenti-neural crate.
//
// A tensor is indices into the codebook of its layer type, with optional residuals. Everything that
// a file stores is shown, in the metadata or in the tensors' parts, so [Write] needs nothing else.
// Indices are not scanned at open: one that is outside its codebook fails the reads that touch it.
package nct

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/scan"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

const (
	// Name is the [tensor.Container.Format] of an NCT model.
	Name = "nct"
	// DType is the [tensor.Tensor.DType] of all its tensors.
	DType = "NCT_VQ"

	magic       = "NCT\x00"
	version     = 1
	headerBytes = 42
)

// Sniff reports whether a file is an NCT file.
func Sniff(_ source.Input, head []byte) (bool, error) {
	return bytes.HasPrefix(head, []byte(magic)), nil
}

// A reader walks the three sections, each with a cursor of its own that ends where the section does.
type reader struct {
	*scan.Cursor
	container   tensor.Container
	tensorCount uint32
	codebooks   [len(layerNames)]*storedCodebook
	// closing is the fields that end the codebook section.
	closing meta.Map
}

type storedCodebook struct {
	centroids *tensor.Tensor
	fields    meta.Map
	used      bool
}

// Parse reads the sections of an NCT file.
func Parse(in source.Input) (*tensor.Container, error) {
	r := &reader{Cursor: scan.NewCursor(in.Blob, 0), container: tensor.Container{Format: Name, Version: version}}
	bounds, err := r.header(in.Size())
	if err != nil {
		return nil, err
	}
	sections := []struct {
		name string
		read func()
	}{
		{"codebook", r.codebookSection},
		{"tensor", r.tensorSection},
		{"metadata", r.metadataSection},
	}
	for i, section := range sections {
		earlier := r.TextBytes
		r.Cursor = scan.NewCursor(blob.Slice(in.Blob, 0, bounds[i+1]), bounds[i])
		r.TextBytes = earlier
		section.read()
		if r.Err() != nil {
			return nil, fmt.Errorf("%s section: %w", section.name, r.Err())
		}
		if r.Left() > 0 {
			oddity := fmt.Sprintf("%d unused bytes end the %s section", r.Left(), section.name)
			r.container.Oddities = append(r.container.Oddities, oddity)
		}
	}
	r.describeCodebooks()
	return tensor.NewContainer(r.container)
}

// header returns where each section starts and where the last one ends.
func (r *reader) header(size int64) (bounds [4]int64, err error) {
	if size < headerBytes {
		return bounds, blob.Truncated("the header", headerBytes, size)
	}
	r.Skip(int64(len(magic)))
	v := r.U16()
	if v != version {
		r.Failf("version %d of NCT is not supported, only %d", v, version)
	}
	r.tensorCount = r.U32()
	for i := range bounds {
		bounds[i] = int64(min(r.U64(), math.MaxInt64))
	}
	switch end := bounds[len(bounds)-1]; {
	case r.Err() != nil:
		err = r.Err()
	case bounds[0] != headerBytes || !slices.IsSorted(bounds[:]):
		err = fmt.Errorf("the header's offsets %v do not rise from %d", bounds, headerBytes)
	case size < end:
		err = blob.Truncated("the last section", end, size)
	case size > end:
		err = fmt.Errorf("%d trailing bytes follow the last section", size-end)
	}
	return bounds, err
}

func (r *reader) layer() int {
	layer := r.U32()
	if layer >= uint32(len(layerNames)) {
		r.Failf("layer type %d at byte %d is unknown", layer, r.Offset()-4)
		return 0
	}
	return int(layer)
}

// list skips a list of numbers and returns it as a tensor.
func (r *reader) list(name string, typ *codec.Type) *tensor.Tensor {
	count := r.Count("the length of the "+name, r.U64(), typ.Size(1))
	return tensor.New(name, typ, []int64{count}, r.Slice(typ.Size(count)))
}

func (r *reader) codebookSection() {
	for left := r.U64(); left > 0 && r.Err() == nil; left-- {
		layer, book := r.layer(), &storedCodebook{}
		if r.codebooks[layer] != nil {
			r.Failf("there are two codebooks for %s", layerNames[layer])
		}
		readFields(r.Cursor, codebookConfig, &book.fields)
		book.centroids = r.list(codebookPart, codec.F32)
		readFields(r.Cursor, codebookStats, &book.fields)
		count, dim := book.fields.Get(countField).Bits(), book.fields.Get(dimField).Bits()
		values := uint64(book.centroids.Elements())
		if dim == 0 || dim > tensor.MaxElements || values%dim != 0 || values/dim != count {
			r.Failf("the codebook for %s has %d values, which are not %d centroids of %d",
				layerNames[layer], values, count, dim)
		}
		book.centroids.Shape = []int64{int64(count), int64(dim)}
		r.codebooks[layer] = book
	}
	readFields(r.Cursor, codebookSetFields, &r.closing)
}

func (r *reader) tensorSection() {
	count := r.U64()
	switch {
	case count != uint64(r.tensorCount):
		r.Failf("it lists %d tensors, but the header counts %d", count, r.tensorCount)
	case count > tensor.MaxTensors:
		r.Failf("%d tensors are more than the limit of %d", count, tensor.MaxTensors)
	}
	for left := r.tensorCount; left > 0 && r.Err() == nil; left-- {
		r.tensor()
	}
}

func (r *reader) tensor() {
	name := readText(r.Cursor, "a tensor's name", tensor.MaxNameBytes)
	rank := r.U64()
	if rank > tensor.MaxRank {
		r.Failf("tensor %.100q has rank %d, above the limit of %d", name, rank, tensor.MaxRank)
		return
	}
	shape := make([]int64, rank)
	for i := range shape {
		shape[i] = int64(r.U64())
	}
	parts := tensor.Container{Format: Name, Version: version}
	originalType := readValue(r.Cursor, dtypeField)
	layer := r.layer()
	parts.Metadata.Set(layerKey, meta.Of(layerNames[layer]))
	parts.Metadata.Set(dtypeField.name, originalType)
	parts.Tensors = append(parts.Tensors, r.list(indicesPart, codec.U16))
	hasResiduals, _ := readValue(r.Cursor, field{"the residuals' flag", meta.Bool}).Bool()
	if hasResiduals {
		parts.Tensors = append(parts.Tensors, r.list(residualsPart, codec.I8))
	}
	scale := tensor.New(scalePart, codec.F32, nil, blob.Bytes(bytes.Clone(r.Bytes(4))))
	readFields(r.Cursor, tensorStats, &parts.Metadata)
	book := r.codebooks[layer]
	if book == nil {
		r.Failf("tensor %.100q needs a codebook for %s, and the file has none", name, layerNames[layer])
	}
	if r.Err() != nil {
		return
	}
	book.used = true
	parts.Tensors = append(parts.Tensors, scale, book.centroids)
	var t *tensor.Tensor
	checked, err := tensor.NewContainer(parts)
	if err == nil {
		t, err = FromParts(name, shape, checked)
	}
	if err != nil {
		r.Failf("%w", err)
	}
	r.container.Tensors = append(r.container.Tensors, t)
}

func (r *reader) metadataSection() {
	readFields(r.Cursor, modelFields, &r.container.Metadata)
	pairs := r.U64()
	if pairs > tensor.MaxKeys {
		r.Failf("%d extra keys are more than the limit of %d", pairs, tensor.MaxKeys)
	}
	for ; pairs > 0 && r.Err() == nil; pairs-- {
		key := extraPrefix + readText(r.Cursor, "an extra key", tensor.MaxNameBytes-len(extraPrefix))
		r.container.Metadata.Set(key, readValue(r.Cursor, field{key, meta.String}))
	}
}

// describeCodebooks adds the codebooks to the metadata, in an order that the file's does not affect.
func (r *reader) describeCodebooks() {
	metadata := &r.container.Metadata
	for key, value := range r.closing.All() {
		metadata.Set(codebookSetPrefix+key, value)
	}
	for layer, book := range r.codebooks {
		if book == nil {
			continue
		}
		for key, value := range book.fields.All() {
			metadata.Set(codebookPrefix(layer)+key, value)
		}
		if !book.used { // no tensor has it among its parts
			values := meta.LazyArray(meta.F32, int(book.centroids.Elements()), storedFloats{book.centroids.Raw})
			metadata.Set(codebookPrefix(layer)+centroidsKey, values)
		}
	}
}
