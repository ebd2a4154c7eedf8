// Package formats opens a model file of any supported format, telling the format by content.
//
//	model, err := formats.Open("model.gguf")
//	defer model.Close()
//	t, ok := model.Tensor("token_embd.weight")
//	values, err := t.As(codec.F32) // an io.ReaderAt that decodes what is asked for
//
// Opening reads headers only. The result is immutable and safe for concurrent use.
package formats

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/fermion"
	"modelfs/formats/gguf"
	"modelfs/formats/llmc"
	"modelfs/formats/nct"
	"modelfs/formats/numpy"
	"modelfs/formats/onnx"
	"modelfs/formats/pytorch"
	"modelfs/formats/safetensors"
	"modelfs/formats/shards"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// all lists the formats in the order they are tried: those with a magic number first.
func all() []tensor.Format {
	return []tensor.Format{
		gguf.Format,
		nct.Format,
		llmc.Format,
		numpy.NPY,
		pytorch.Format,
		numpy.NPZ,
		fermion.Format,
		safetensors.Format,
		shards.Format(readStored),
		onnx.Format,
	}
}

// A Model is an open container together with its files.
type Model struct {
	*tensor.Container
	files *source.Set
}

// Open opens the model file at path, with its shards and its grouped weights.
// An error names the file, and wraps [tensor.ErrNotModel] if the file is something else entirely.
func Open(path string) (*Model, error) {
	files := source.NewSet()
	c, err := Load(files, path)
	if err != nil {
		files.Close()
		return nil, err
	}
	return &Model{c, files}, nil
}

// Close releases the model's files. Its blobs cannot be read afterwards.
func (m *Model) Close() { m.files.Close() }

// Load is [Open] for a caller that owns the files.
func Load(files *source.Set, path string) (*tensor.Container, error) {
	in, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	c, err := Read(in)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// Read parses a model from any source. Its errors do not name the input.
func Read(in source.Input) (*tensor.Container, error) {
	format, c, err := parse(in)
	if err != nil || format.Group == nil {
		return c, err
	}
	return format.Group(c)
}

func readStored(in source.Input) (*tensor.Container, error) {
	_, c, err := parse(in)
	return c, err
}

func parse(in source.Input) (tensor.Format, *tensor.Container, error) {
	format, err := Detect(in)
	if err != nil {
		return format, nil, err
	}
	c, err := format.Open(in)
	if err == nil {
		c.Siblings = in.Siblings
	}
	return format, c, err
}

// Detect tells a file's format from its first bytes. The error says what the file is instead, and
// wraps [tensor.ErrNotModel] unless it was meant to be a model.
func Detect(in source.Input) (tensor.Format, error) {
	head, err := blob.ReadAll(blob.Slice(in.Blob, 0, min(in.Size(), tensor.HeadBytes)))
	if err != nil {
		return tensor.Format{}, err
	}
	standIn := failedDownload(head)
	if standIn == nil {
		for _, format := range all() {
			if ok, err := format.Sniff(in, head); ok || err != nil {
				return format, err
			}
		}
	}
	return tensor.Format{}, unrecognised(in.Name, head, standIn)
}

// NamedLikeModel reports whether a file's name promises a model.
func NamedLikeModel(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return shards.IsIndex(name) || slices.ContainsFunc(all(), func(f tensor.Format) bool { return slices.Contains(f.Extensions, extension) })
}
