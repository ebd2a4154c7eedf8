// Package safetensors reads and writes safetensors files. Package shards joins several into a model.
//
// It reads whatever the reference library does, and also files with gaps, trailing bytes or
// metadata that is not text, which it reports as oddities. Tensors never overlap, and account for
// at least half of a file.
package safetensors

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/diagnose"
	"modelfs/formats/internal/jsonheader"
	"modelfs/formats/internal/scan"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// Name is the [tensor.Container.Format] of a safetensors model.
const Name = "safetensors"

const (
	// Extension promises a file of this format.
	Extension   = ".safetensors"
	metadataKey = "__metadata__"
)

// bitsPerValue returns the width of one of the format's types, and 0 for any other word.
func bitsPerValue(dtype string) int64 {
	switch dtype {
	case "F4":
		return 4
	case "F6_E2M3", "F6_E3M2":
		return 6
	case "BOOL", "U8", "I8", "F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ", "F8_E8M0":
		return 8
	case "U16", "I16", "F16", "BF16":
		return 16
	case "U32", "I32", "F32":
		return 32
	case "U64", "I64", "F64", "C64":
		return 64
	}
	return 0
}

// Sniff asks for one of the format's own words as well, since others put a length before JSON too.
func Sniff(in source.Input, head []byte) (bool, error) {
	if !jsonheader.Starts(head) {
		return false, nil
	}
	json := head[jsonheader.LengthBytes:]
	return strings.HasSuffix(strings.ToLower(in.Name), Extension) || string(bytes.TrimSpace(json)) == "{}" ||
		bytes.Contains(json, []byte(`"data_offsets"`)) || bytes.Contains(json, []byte(`"`+metadataKey+`"`)), nil
}

// An extent is the place of a tensor that has bytes, counted from the end of the header.
type extent struct {
	name       string
	begin, end int64
}

type reader struct {
	*jsonheader.Decoder
	file      blob.Blob
	dataStart int64
	extents   []extent
	declared  scan.Table
}

// Parse reads the header of one safetensors file.
func Parse(in source.Input) (*tensor.Container, error) {
	dec, dataStart, err := jsonheader.Open(in)
	if err != nil {
		return nil, err
	}
	r := reader{Decoder: dec, file: in.Blob, dataStart: dataStart}
	c := tensor.Container{Format: Name}
	err = r.Document(func(key string) error {
		if key == metadataKey {
			return r.Metadata(&c.Metadata)
		}
		if len(c.Tensors) == tensor.MaxTensors {
			return fmt.Errorf("there are more tensors than the limit of %d", tensor.MaxTensors)
		}
		t, err := r.tensor(key)
		if err != nil {
			return fmt.Errorf("tensor %.100q: %w", key, err)
		}
		c.Tensors = append(c.Tensors, t)
		return nil
	})
	if err != nil {
		return nil, err
	}
	opened, err := tensor.NewContainer(c) // first, because a repeated name would pass for an overlap
	if err != nil {
		return nil, err
	}
	opened.Oddities, err = r.checkExtents()
	if err != nil {
		return nil, err
	}
	for key, value := range c.Metadata.All() {
		if value.Kind() != meta.String {
			opened.Oddities = append(opened.Oddities, fmt.Sprintf("metadata key %.100q is not a string", key))
		}
	}
	return opened, nil
}

func (r *reader) tensor(name string) (*tensor.Tensor, error) {
	var dtype string
	var shape []int64
	offsets := make([]int64, 0, 2)
	err := r.Record([]string{"dtype", "shape", "data_offsets"}, func(field string) (err error) {
		switch field {
		case "dtype":
			dtype, err = r.Text()
		case "shape":
			shape, err = r.Sizes(make([]int64, 0, 2))
		default:
			offsets, err = r.Sizes(offsets)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(offsets) != 2 || offsets[0] > offsets[1] {
		return nil, errors.New("its data_offsets are not a start and an end")
	}
	if err := r.declared.Add(name, len(shape)); err != nil {
		return nil, err
	}
	begin, end := offsets[0], offsets[1]
	elements, err := tensor.CheckShape(shape)
	if err != nil {
		return nil, err
	}
	bits := bitsPerValue(dtype)
	if want := elements * bits; bits != 0 && (want%8 != 0 || want/8 != end-begin) {
		return nil, fmt.Errorf("it has %d bytes, but shape %v in %s takes %.16g",
			end-begin, shape, dtype, float64(want)/8)
	}
	if r.dataStart+end > r.file.Size() {
		return nil, blob.Truncated("its data", r.dataStart+end, r.file.Size())
	}
	if end > begin {
		r.extents = append(r.extents, extent{name, begin, end})
	}
	raw := blob.Slice(r.file, r.dataStart+begin, end-begin)
	if bits == 0 {
		return tensor.Opaque(name, dtype, shape, raw, unknownTypeError(dtype)), nil
	}
	if typ, ok := codec.ByName(dtype); ok {
		return tensor.New(name, typ, shape, raw), nil
	}
	return tensor.Opaque(name, dtype, shape, raw, fmt.Errorf("the order of the bits in %s is not settled", dtype)), nil
}

// An unknownTypeError is worded only when it is shown, since a million tensors may each have one.
type unknownTypeError string

func (e unknownTypeError) Error() string {
	return fmt.Sprintf("%.40q is not a known safetensors type", string(e))
}

// checkExtents refuses overlaps, and weighs the bytes that belong to no tensor.
func (r *reader) checkExtents() (oddities []string, err error) {
	slices.SortFunc(r.extents, func(a, b extent) int { return cmp.Compare(a.begin, b.begin) })
	leftovers := diagnose.Leftovers{File: r.file, Starts: jsonheader.Starts}
	var previous extent
	var gaps diagnose.Repeated
	for _, e := range r.extents {
		if e.begin < previous.end {
			return nil, fmt.Errorf("tensor %.100q overlaps tensor %.100q", e.name, previous.name)
		}
		if gap := e.begin - previous.end; gap > 0 {
			gaps.Addf("a gap of %d bytes comes before tensor %.100q", gap, e.name)
			leftovers.Gap(gap)
		}
		previous = e
	}
	trailing, err := leftovers.Check(r.dataStart+previous.end, r.dataStart+previous.end)
	return append(gaps.Oddities("gaps"), trailing...), err
}
