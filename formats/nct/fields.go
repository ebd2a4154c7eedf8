package nct

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"modelfs/formats/blob"
	"modelfs/formats/internal/scan"
	"modelfs/formats/meta"
)

// maxTextBytes bounds a string other than a name or a key.
const maxTextBytes = 64 << 20

// layerNames is in the order of the tags that a file stores.
var layerNames = [...]string{"AttentionQK", "AttentionVO", "FFN", "Normalization", "Embedding", "OutputHead"}

// A field is a scalar or a string of one of the format's records, which bincode stores in order.
type field struct {
	name string
	kind meta.Kind
}

const (
	countField = "num_centroids"
	dimField   = "centroid_dim"
)

// The runs of fields, under the crate's names, for reading and for writing.
var (
	codebookConfig = []field{
		{countField, meta.U64}, {dimField, meta.U64},
		{"index_bits", meta.U8}, {"product_quantization", meta.Bool}, {"pq_subspaces", meta.U64},
	}
	codebookStats = []field{
		{"id", meta.String}, {"mse", meta.F32}, {"iterations", meta.U64},
		{"usage_min", meta.F32}, {"usage_max", meta.F32}, {"usage_mean", meta.F32}, {"samples_seen", meta.U64},
	}
	codebookSetFields = []field{{"model_id", meta.String}, {"total_memory", meta.U64}}
	dtypeField        = field{"dtype", meta.String}
	tensorStats       = []field{
		{"mse", meta.F32}, {"psnr", meta.F32}, {"compression_ratio", meta.F32},
		{"original_size", meta.U64}, {"compressed_size", meta.U64},
	}
	modelFields = []field{
		{"model_id", meta.String}, {"original_size", meta.U64}, {"compressed_size", meta.U64},
		{"compression_ratio", meta.F32}, {"mean_quality", meta.F32},
		{"created_at", meta.U64}, {"encoder_version", meta.String},
	}
)

// The metadata keys that are not simply a field's name.
const (
	extraPrefix       = "extra."
	codebookSetPrefix = "codebooks."
	centroidsKey      = "centroids"
	layerKey          = "layer_type"
)

func codebookPrefix(layer int) string { return "codebook." + layerNames[layer] + "." }

func readFields(c *scan.Cursor, fields []field, into *meta.Map) {
	for _, f := range fields {
		into.Set(f.name, readValue(c, f))
	}
}

// maxAllTextBytes bounds the strings of a file together.
const maxAllTextBytes = 256 << 20

var errTooMuchText = fmt.Errorf("the strings are longer together than the limit of %d MiB", maxAllTextBytes>>20)

func readText(c *scan.Cursor, what string, limit int) string {
	text := c.String(what, c.U64(), limit)
	if c.TextBytes > maxAllTextBytes {
		c.Failf("%w", errTooMuchText)
	}
	return text
}

func readValue(c *scan.Cursor, f field) meta.Value {
	if f.kind == meta.String {
		return meta.Of(readText(c, f.name, maxTextBytes))
	}
	bits := c.Uint(f.kind.Size())
	if f.kind == meta.Bool && bits > 1 {
		c.Failf("%s at byte %d is %d, not 0 or 1", f.name, c.Offset()-1, bits)
	}
	return meta.FromBits(f.kind, bits)
}

// appendValue stores v as a field of that kind. Null stands for zero or the empty string.
func appendValue(dst []byte, kind meta.Kind, v meta.Value) ([]byte, error) {
	n, isInteger := v.Int()
	x, isNumber := v.Float()
	bits := v.Bits()
	switch {
	case v.Kind() == kind, v == meta.Value{}:
	case kind == meta.F32 && isNumber && math.IsInf(float64(float32(x)), 0) == math.IsInf(x, 0):
		bits = uint64(math.Float32bits(float32(x)))
	case kind.IsUnsigned() && isInteger && n >= 0 && meta.FromBits(kind, uint64(n)).Bits() == uint64(n):
		bits = uint64(n)
	default:
		shown, _ := v.Preview(40)
		return dst, fmt.Errorf("NCT stores it as %s, which cannot hold %s", kind, shown)
	}
	if kind != meta.String {
		return binary.LittleEndian.AppendUint64(dst, bits)[:len(dst)+kind.Size()], nil
	}
	text, _ := v.Text()
	switch {
	case !utf8.ValidString(text):
		return dst, errors.New("it is not UTF-8, which NCT requires")
	case len(text) > maxTextBytes:
		return dst, fmt.Errorf("it is longer than the limit of %d bytes", maxTextBytes)
	}
	return append(binary.LittleEndian.AppendUint64(dst, uint64(len(text))), text...), nil
}

// storedFloats pages the values of a codebook as a metadata array.
type storedFloats struct{ blob.Blob }

// Page implements [meta.Pager].
func (s storedFloats) Page(first, count int) ([]meta.Value, error) {
	stored, err := blob.ReadUpTo(s.Blob, 4*int64(first), 4*int64(count))
	values := make([]meta.Value, count)
	for i := range values {
		values[i] = meta.FromBits(meta.F32, uint64(binary.LittleEndian.Uint32(stored[4*i:])))
	}
	return values, err
}

// floatsOf returns an array of numbers as F32.
func floatsOf(v meta.Value) (blob.Blob, error) {
	list, ok := v.List()
	if !ok {
		return nil, errors.New("it is not an array")
	}
	if stored, ok := list.Pager().(storedFloats); ok {
		return stored.Blob, nil
	}
	var floats blob.Bytes
	for element, err := range list.All() {
		if err == nil {
			floats, err = appendValue(floats, meta.F32, element)
		}
		if err != nil {
			return nil, err
		}
	}
	return floats, nil
}
