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

	"modelfs/formats/blob"
	"modelfs/formats/internal/pagedtext"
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
	var e encoder
	metadata := newFieldSource(c.Metadata)
	tensors := e.tensorSection(c.Tensors)
	codebooks := e.codebookSection(metadata)
	last := e.metadataSection(metadata)
	if e.err != nil {
		return nil, e.err
	}

	e.pending = []byte(magic)
	e.number(version, 2)
	e.number(int64(len(c.Tensors)), 4)
	offset := int64(0)
	for _, size := range []int64{headerBytes, codebooks.Size(), tensors.Size(), last.Size()} {
		offset += size
		e.count(offset)
	}
	return blob.Concat(e.pending, codebooks, tensors, last), nil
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

// An encoder builds one section after another, field by field. The first failure sticks.
type encoder struct {
	parts   []blob.Blob
	pending blob.Bytes
	// books holds the one codebook of each layer type.
	books [len(layerNames)]*codebook
	err   error
}

func (e *encoder) failf(format string, args ...any) {
	e.err = cmp.Or(e.err, fmt.Errorf(format, args...))
}

func (e *encoder) number(n int64, size int) {
	e.pending = binary.LittleEndian.AppendUint64(e.pending, uint64(n))[:len(e.pending)+size]
}

func (e *encoder) count(n int64) { e.number(n, 8) }

func (e *encoder) stored(b blob.Blob) {
	e.parts = append(e.parts, e.pending, b)
	e.pending = nil
}

func (e *encoder) value(what, name string, kind meta.Kind, v meta.Value) {
	var err error
	e.pending, err = appendValue(e.pending, kind, v)
	if err != nil {
		e.failf("%s %.100q: %w", what, name, err)
	}
}

// fields stores the keys that are prefix and a field's name. An absent one has its default, or is zero.
func (e *encoder) fields(from fieldSource, prefix string, defaults map[string]meta.Value, fields ...field) {
	for _, f := range fields {
		v, ok := from.take(prefix + f.name)
		if !ok {
			v = defaults[f.name]
		}
		e.value("metadata key", prefix+f.name, f.kind, v)
	}
}

// endSection returns what was stored since the last call.
func (e *encoder) endSection() blob.Blob {
	section := blob.Concat(append(e.parts, e.pending)...)
	e.parts, e.pending = nil, nil
	return section
}

func (e *encoder) tensorSection(tensors []*tensor.Tensor) blob.Blob {
	e.count(int64(len(tensors)))
	for _, t := range tensors {
		if t.DType != DType || t.Parts == nil {
			e.failf("tensor %q is %s, but NCT holds only %s tensors, which modelfs does not encode",
				t.Name, cmp.Or(t.DType, "of an unknown type"), DType)
			break
		}
		if err := e.tensor(t); err != nil {
			e.err = fmt.Errorf("tensor %q: %w", t.Name, err)
			break
		}
	}
	return e.endSection()
}

func (e *encoder) tensor(t *tensor.Tensor) error {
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
	if err := e.addCodebook(layer, book); err != nil {
		return err
	}
	e.value("name", t.Name, meta.String, meta.Of(t.Name))
	e.count(int64(len(t.Shape)))
	for _, dim := range t.Shape {
		e.count(dim)
	}
	e.fields(metadata, "", map[string]meta.Value{dtypeField.name: meta.Of("float32")}, dtypeField)
	e.number(int64(layer), 4)
	e.stored(v.record())
	e.fields(metadata, "", nil, tensorStats...)
	for key := range t.Parts.Metadata.All() {
		if !metadata.taken[key] {
			return fmt.Errorf("NCT has no field for key %q in the metadata of its parts", key)
		}
	}
	return e.err
}

func (e *encoder) codebookSection(metadata fieldSource) blob.Blob {
	var count, memory int64
	for layer := range e.books {
		e.addUnusedCodebook(layer, metadata)
		book := e.books[layer]
		if book == nil {
			continue
		}
		prefix := codebookPrefix(layer)
		e.checkStated(metadata, prefix+countField, book, book.centroids)
		e.checkStated(metadata, prefix+dimField, book, book.dim)
		defaults := map[string]meta.Value{
			countField: meta.Of(book.centroids), dimField: meta.Of(book.dim),
			"index_bits": meta.Of(bits.Len64(uint64(max(book.centroids, 1) - 1))), "pq_subspaces": meta.Of(1),
		}
		e.number(int64(layer), 4)
		e.fields(metadata, prefix, defaults, codebookConfig...)
		e.count(book.centroids * book.dim)
		e.stored(book.values)
		e.fields(metadata, prefix, nil, codebookStats...)
		count++
		memory += book.values.Size()
	}
	e.fields(metadata, codebookSetPrefix, map[string]meta.Value{"total_memory": meta.Of(memory)}, codebookSetFields...)
	counted := e.endSection()
	e.count(count)
	e.stored(counted)
	return e.endSection()
}

func (e *encoder) metadataSection(from fieldSource) blob.Blob {
	e.fields(from, "", nil, modelFields...)
	extra, left := map[string]meta.Value{}, int64(maxAllTextBytes)
	for key, value := range from.metadata.All() {
		if from.taken[key] {
			continue
		}
		name := strings.TrimPrefix(key, extraPrefix)
		if _, clash := extra[name]; clash {
			e.failf("metadata keys %q and %q would both be the extra key %[1]q; unset one",
				name, extraPrefix+name)
		}
		if len(extraPrefix+name) > tensor.MaxNameBytes {
			e.failf("metadata key %.100q is too long to be an extra key", key)
		}
		text, err := pagedtext.AsText(value, min(left, maxTextBytes))
		if errors.Is(err, pagedtext.ErrTooLong) {
			err = fmt.Errorf("it is longer than the limit of %d bytes, or of %d for all strings",
				maxTextBytes, maxAllTextBytes)
		}
		if err != nil {
			e.failf("metadata key %.100q: %w", key, err)
			break
		}
		extra[name] = meta.Of(text)
		left -= int64(len(name) + len(text))
	}
	e.count(int64(len(extra)))
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		e.value("metadata key", name, meta.String, meta.Of(name))
		e.value("the value of metadata key", name, meta.String, extra[name])
	}
	return e.endSection()
}
