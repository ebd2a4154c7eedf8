package gguf

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/internal/scan"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/whole"
)

// A header is everything in one file before the data.
type header struct {
	in        source.Input
	version   int
	bigEndian bool
	metadata  meta.Map
	alignment int64
	table     []tableEntry
	// dataStart is tableEnd, rounded up to the alignment.
	tableEnd, dataStart int64
}

type tableEntry struct {
	name     string
	shape    []int64 // in NumPy order
	elements int64
	typeID   uint32
	offset   int64
	// next is the next larger offset in the table, or 0 for the last tensor.
	next int64
	// size is the stored length, once the type is settled.
	size int64
}

// A reader walks one file's header.
type reader struct {
	*scan.Cursor
	file blob.Blob
	// lengthSize is the width of counts and lengths: 4 in version 1, then 8.
	lengthSize int
	spent      budget
	declared   scan.Table
}

func newReader(file blob.Blob) *reader {
	return &reader{Cursor: scan.NewCursor(file, 0), file: file, lengthSize: 8}
}

func (r *reader) length() uint64 { return r.Uint(r.lengthSize) }

func (r *reader) count(what string, declared uint64, itemSize int, limit int64) int {
	n := r.Count(what, declared, int64(itemSize))
	if n > limit {
		r.Failf("%s is %d, more than the limit of %d", what, n, limit)
		return 0
	}
	return int(n)
}

func readHeader(in source.Input) (*header, error) {
	r := newReader(in.Blob)
	version, tensors, keys := r.preamble()
	metadata, err := r.keys(keys, func(string) bool { return false })
	if err != nil {
		return nil, err
	}
	h := &header{in: in, version: version, bigEndian: r.Order == binary.BigEndian, metadata: metadata}
	h.alignment, err = alignmentOf(metadata)
	if err != nil {
		return nil, err
	}
	h.table = make([]tableEntry, 0, tensors)
	for i := range tensors {
		entry := r.tableEntry()
		if err := r.Err(); err != nil {
			return nil, fmt.Errorf("tensor %d of %d, %.100q: %w", i+1, tensors, entry.name, err)
		}
		h.table = append(h.table, entry)
	}
	h.tableEnd = r.Offset()
	h.dataStart = whole.RoundUp(h.tableEnd, h.alignment)
	h.linkSuccessors()
	return h, nil
}

func (r *reader) preamble() (version, tensors, keys int) {
	if start := r.Bytes(len(magic)); string(start) != magic {
		r.Failf("not a GGUF file: it starts with %q", start)
	}
	declared := r.U32()
	if declared&0xffff == 0 {
		r.Order, declared = binary.BigEndian, bits.ReverseBytes32(declared)
	}
	if declared == 0 || declared > latestVersion {
		r.Failf("GGUF version %d is not supported, only 1 to %d are", declared, latestVersion)
	}
	if declared == 1 {
		r.lengthSize = 4
	}
	tensorCount, keyCount := r.length(), r.length()
	keys = r.count("the key count", keyCount, r.lengthSize+5, tensor.MaxKeys)
	tensors = r.count("the tensor count", tensorCount, r.lengthSize+16, tensor.MaxTensors)
	return int(declared), tensors, keys
}

// keys returns the metadata, or with an error as much of it as there was before.
func (r *reader) keys(count int, stop func(key string) bool) (metadata meta.Map, err error) {
	for i := range count {
		key := r.text("a key", tensor.MaxNameBytes)
		if stop(key) {
			break
		}
		value := r.value(r.kind(), 0)
		if err := r.Err(); err != nil {
			return metadata, fmt.Errorf("key %d of %d, %.100q: %w", i+1, count, key, err)
		}
		// Early versions of gguf-py could write a key twice.
		if earlier, repeated := metadata.Lookup(key); repeated {
			if same, _ := meta.Equal(earlier, value); !same {
				return metadata, fmt.Errorf("key %.100q appears twice, with different values", key)
			}
		}
		metadata.Set(key, value)
	}
	return metadata, r.Err()
}

func alignmentOf(metadata meta.Map) (int64, error) {
	value, ok := metadata.Lookup(alignmentKey)
	if !ok {
		return defaultAlignment, nil
	}
	alignment, ok := value.Int()
	if !ok {
		return 0, fmt.Errorf("%s is of type %.20s, but the alignment must be an integer", alignmentKey, value.Type())
	}
	if alignment <= 0 || alignment > math.MaxUint32 {
		return 0, fmt.Errorf("%s is %d, but the alignment must be a positive 32-bit number", alignmentKey, alignment)
	}
	return alignment, nil
}

func (r *reader) tableEntry() (e tableEntry) {
	e.name = r.text("its name", tensor.MaxNameBytes)
	e.shape = make([]int64, r.count("its rank", uint64(r.U32()), r.lengthSize, tensor.MaxRank))
	if err := r.declared.Add(e.name, len(e.shape)); err != nil {
		r.Failf("%w", err)
	}
	for i := range slices.Backward(e.shape) {
		e.shape[i] = int64(r.length())
	}
	e.typeID = r.U32()
	offset := r.U64()
	if offset > tensor.MaxElements {
		r.Failf("its offset, %d, is past the end of any file", offset)
	}
	e.offset = int64(offset)
	var err error
	e.elements, err = tensor.CheckShape(e.shape)
	if err != nil {
		r.Failf("%w", err)
	}
	return e
}

func (h *header) linkSuccessors() {
	offsets := make([]int64, len(h.table))
	for i, e := range h.table {
		offsets[i] = e.offset
	}
	slices.Sort(offsets)
	for i, e := range h.table {
		if at, _ := slices.BinarySearch(offsets, e.offset+1); at < len(offsets) {
			h.table[i].next = offsets[at]
		}
	}
}
