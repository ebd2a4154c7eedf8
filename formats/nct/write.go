package nct

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"

	"modelfs/formats/blob"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// Write is the [tensor.Writer] of NCT. It stores tensors that are already NCT_VQ and quantizes none.
//
// A file has one codebook for each layer type, so tensors of one type must agree on it; where they
// do not share one in memory, the codebooks are read and compared. Metadata keys fill the fields
// that they were read from, and all others become extra keys.
func Write(c *tensor.Container) (blob.Blob, error) {
	if len(c.Tensors) == 0 && c.Format != Name {
		return nil, errors.New("there are no tensors to store")
	}
	tensors, books, err := tensorSection(c.Tensors)
	if err != nil {
		return nil, err
	}
	metadata := newFieldSource(c.Metadata)
	codebooks, err := codebookSection(books, metadata)
	if err != nil {
		return nil, err
	}
	last, err := metadataSection(metadata)
	if err != nil {
		return nil, err
	}
	header := binary.LittleEndian.AppendUint16([]byte(magic), version)
	header = binary.LittleEndian.AppendUint32(header, uint32(len(c.Tensors)))
	offset := int64(0)
	for _, size := range []int64{headerBytes, codebooks.Size(), tensors.Size(), last.Size()} {
		offset += size
		header = binary.LittleEndian.AppendUint64(header, uint64(offset))
	}
	return blob.Concat(blob.Bytes(header), codebooks, tensors, last), nil
}

// A fieldSource hands out metadata to fields, and knows which keys are left over.
type fieldSource struct {
	metadata meta.Map
	taken    map[string]bool
}

func newFieldSource(metadata meta.Map) fieldSource { return fieldSource{metadata, map[string]bool{}} }

func (s fieldSource) take(key string) (meta.Value, bool) {
	s.taken[key] = true
	return s.metadata.Lookup(key)
}

// A section is built field by field. The first failure sticks.
type section struct {
	parts   []blob.Blob
	pending blob.Bytes
	err     error
}

func (s *section) count(n int64) { s.pending = binary.LittleEndian.AppendUint64(s.pending, uint64(n)) }

func (s *section) layer(layer int) {
	s.pending = binary.LittleEndian.AppendUint32(s.pending, uint32(layer))
}

func (s *section) stored(b blob.Blob) {
	s.parts = append(s.parts, s.pending, b)
	s.pending = nil
}

func (s *section) value(what, name string, kind meta.Kind, v meta.Value) {
	var err error
	s.pending, err = appendValue(s.pending, kind, v)
	if err != nil {
		s.err = cmp.Or(s.err, fmt.Errorf("%s %.100q: %w", what, name, err))
	}
}

// fields stores the keys that are prefix and a field's name. An absent one has its default, or is zero.
func (s *section) fields(from fieldSource, prefix string, defaults map[string]meta.Value, fields ...field) {
	for _, f := range fields {
		v, ok := from.take(prefix + f.name)
		if !ok {
			v = defaults[f.name]
		}
		s.value("metadata key", prefix+f.name, f.kind, v)
	}
}

func (s *section) finish() (blob.Blob, error) {
	return blob.Concat(append(s.parts, s.pending)...), s.err
}

func tensorSection(tensors []*tensor.Tensor) (blob.Blob, *codebookSet, error) {
	var s section
	books := &codebookSet{}
	s.count(int64(len(tensors)))
	for _, t := range tensors {
		if t.DType != DType || t.Parts == nil {
			return nil, nil, fmt.Errorf("tensor %q is %s, but NCT holds only %s tensors, and modelfs does not quantize",
				t.Name, cmp.Or(t.DType, "of an unknown type"), DType)
		}
		if err := s.tensor(t, books); err != nil {
			return nil, nil, fmt.Errorf("tensor %q: %w", t.Name, err)
		}
	}
	stored, err := s.finish()
	return stored, books, err
}

func (s *section) tensor(t *tensor.Tensor, books *codebookSet) error {
	v, err := newVectors(t.Name, t.Shape, t.Parts)
	if err != nil {
		return err
	}
	metadata := newFieldSource(t.Parts.Metadata)
	metadata.take(layerKey)
	layer := slices.Index(layerNames[:], t.Parts.Metadata.Text(layerKey))
	if layer < 0 {
		return fmt.Errorf("%s in the metadata of its parts must be one of %s",
			layerKey, strings.Join(layerNames[:], ", "))
	}
	part, _ := t.Parts.Tensor(codebookPart)
	book := &codebook{v.codebook, v.centroids, v.dim, part, fmt.Sprintf("tensor %q", t.Name)}
	if err := books.add(layer, book); err != nil {
		return err
	}
	s.value("name", t.Name, meta.String, meta.Of(t.Name))
	s.count(int64(len(t.Shape)))
	for _, dim := range t.Shape {
		s.count(dim)
	}
	s.fields(metadata, "", map[string]meta.Value{dtypeField.name: meta.Of("float32")}, dtypeField)
	s.layer(layer)
	s.stored(v.record())
	s.fields(metadata, "", nil, tensorStats...)
	for key := range t.Parts.Metadata.All() {
		if !metadata.taken[key] {
			return fmt.Errorf("NCT has no field for key %q in the metadata of its parts", key)
		}
	}
	return s.err
}

func codebookSection(books *codebookSet, metadata fieldSource) (blob.Blob, error) {
	var s section
	var count, memory int64
	for layer := range books {
		if err := books.describe(layer, metadata); err != nil {
			return nil, err
		}
		book := books[layer]
		if book == nil {
			continue
		}
		defaults := map[string]meta.Value{
			countField: meta.Of(book.centroids), dimField: meta.Of(book.dim),
			"index_bits": meta.Of(bits.Len64(uint64(max(book.centroids, 1) - 1))), "pq_subspaces": meta.Of(1),
		}
		s.layer(layer)
		s.fields(metadata, codebookPrefix(layer), defaults, codebookConfig...)
		s.count(book.centroids * book.dim)
		s.stored(book.values)
		s.fields(metadata, codebookPrefix(layer), nil, codebookStats...)
		count++
		memory += book.values.Size()
	}
	s.fields(metadata, codebookSetPrefix, map[string]meta.Value{"total_memory": meta.Of(memory)}, codebookSetFields...)
	stored, err := s.finish()
	return blob.Concat(blob.Bytes(binary.LittleEndian.AppendUint64(nil, uint64(count))), stored), err
}

func metadataSection(from fieldSource) (blob.Blob, error) {
	var s section
	s.fields(from, "", nil, modelFields...)
	extra := map[string]meta.Value{}
	for key, value := range from.metadata.All() {
		if from.taken[key] {
			continue
		}
		name := strings.TrimPrefix(key, extraPrefix)
		if _, clash := extra[name]; clash {
			return nil, fmt.Errorf("metadata keys %q and %q would both be the extra key %[1]q; unset one",
				name, extraPrefix+name)
		}
		if len(extraPrefix+name) > tensor.MaxNameBytes {
			return nil, fmt.Errorf("metadata key %.100q is too long to be an extra key", key)
		}
		if text, ok := value.Text(); !ok || !utf8.ValidString(text) {
			json, err := value.AppendJSON(nil)
			if err != nil {
				return nil, fmt.Errorf("metadata key %q: %w", key, err)
			}
			value = meta.Of(string(json))
		}
		extra[name] = value
	}
	s.count(int64(len(extra)))
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		s.value("metadata key", name, meta.String, meta.Of(name))
		s.value("the value of metadata key", name, meta.String, extra[name])
	}
	return s.finish()
}
