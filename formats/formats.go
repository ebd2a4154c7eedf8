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
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/shards"
	"modelfs/formats/pytorch"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// A Model is an open container together with its files.
type Model struct {
	*tensor.Container
	files *source.Set
}

// Open opens the model file at a path or a URL, with its shards and its grouped weights.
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
func Load(files *source.Set, path string) (*tensor.Container, error) { return load(files, path, Read) }

// LoadShard is [Load] for the one file alone, even if it is a shard of a larger model.
func LoadShard(files *source.Set, path string) (*tensor.Container, error) {
	return load(files, path, readShard)
}

// LoadRanks is [Load] with what is known of a training checkpoint from outside its folder.
func LoadRanks(files *source.Set, path string, evidence pytorch.Evidence) (*tensor.Container, error) {
	return load(files, path, func(in source.Input) (*tensor.Container, error) { return readWith(in, evidence) })
}

type reader func(source.Input) (*tensor.Container, error)

func load(files *source.Set, path string, read reader) (*tensor.Container, error) {
	path = files.Locate(path)
	in, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	c, err := read(in)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	c.Folder = folderOf(path)
	return c, nil
}

func folderOf(path string) string {
	if repository, revised, ok := strings.Cut(path, "@"); ok && strings.HasPrefix(path, "hf://") &&
		strings.Count(repository, "/") == strings.Count("hf://OWNER/NAME", "/") {
		_, below, _ := strings.Cut(revised, "/")
		path = repository + "/" + below // a model's name does not depend on how its revision is written
	}
	if strings.Contains(path, "://") {
		return path[:strings.LastIndexByte(path, '/')]
	}
	folder, _ := filepath.Abs(filepath.Dir(path)) // without a working directory it is unknown
	return folder
}

// Read parses a model from any source. Its errors do not name the input.
func Read(in source.Input) (*tensor.Container, error) { return readWith(in, pytorch.Evidence{}) }

func readWith(in source.Input, evidence pytorch.Evidence) (*tensor.Container, error) {
	in.Blob = source.Guard(in.Blob)
	if in.Siblings == nil {
		in.Siblings = source.Memory(nil)
	}
	c, err := parseWhole(in, evidence)
	if err != nil {
		return nil, err
	}
	c.File = in.Name
	return Group(c)
}

// parseWhole parses a file and the rest of its model, if it is a part of one.
func parseWhole(in source.Input, evidence pytorch.Evidence) (*tensor.Container, error) {
	if pytorch.IsRankFile(in.Name) {
		return pytorch.ParseRanks(in, evidence)
	}
	return shards.Whole(in, parse)
}

func readShard(in source.Input) (*tensor.Container, error) {
	format, err := Detect(in)
	if err != nil {
		return nil, err
	}
	if format.ParseShard != nil {
		format.Parse = format.ParseShard
	}
	c, err := format.parse(in)
	if err != nil {
		return nil, err
	}
	c.File, c.Partial = in.Name, true
	return Group(c)
}

// Group joins the stored tensors that together make one weight in c's format.
func Group(c *tensor.Container) (*tensor.Container, error) {
	if join := Of(c).Group; join != nil {
		return join(c)
	}
	return c, nil
}

// parse returns the tensors of one file, as stored.
func parse(in source.Input) (*tensor.Container, error) {
	format, err := Detect(in)
	if err != nil {
		return nil, err
	}
	return format.parse(in)
}

func (f Format) parse(in source.Input) (*tensor.Container, error) {
	c, err := f.Parse(in)
	if err == nil {
		c.Siblings = in.Siblings
	}
	return c, err
}

func parseIndex(in source.Input) (*tensor.Container, error) { return shards.Join(in, parse) }

// Detect tells a file's format from its first bytes. The error says what the file is instead, and
// wraps [tensor.ErrNotModel] unless it was meant to be a model.
func Detect(in source.Input) (Format, error) {
	head, err := blob.ReadUpTo(in.Blob, 0, tensor.HeadBytes)
	if err != nil {
		return Format{}, err
	}
	standIn := failedDownload(head)
	if standIn == nil {
		for _, format := range table {
			if ok, err := format.Sniff(in, head); ok || err != nil {
				return format, err
			}
		}
	}
	return Format{}, unrecognised(in.Name, head, standIn)
}
