package formats

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/gguf"
	"modelfs/formats/llmc"
	"modelfs/formats/nct"
	"modelfs/formats/safetensors"
	"modelfs/formats/tensor"
	"modelfs/internal/atomicfile"
)

// An Output is a format that can be written.
type Output struct {
	// Name is the [tensor.Container.Format] of what it writes.
	Name      string
	Extension string
	Write     tensor.Writer
}

var outputs = []Output{
	{gguf.Name, ".gguf", gguf.Write},
	{"safetensors", ".safetensors", safetensors.Write},
	{"nct", ".nct", nct.Write},
	{"llmc-tokens", ".bin", llmc.WriteTokens},
}

// OutputNames returns the names of the formats that can be written.
func OutputNames() (names []string) {
	for _, output := range outputs {
		names = append(names, output.Name)
	}
	return names
}

// OutputNamed returns the output of that name, if there is one.
func OutputNamed(name string) (Output, bool) {
	return findOutput(func(o Output) bool { return strings.EqualFold(o.Name, name) })
}

// OutputFor returns the output that a path's extension asks for, if there is one.
func OutputFor(path string) (Output, bool) {
	return findOutput(func(o Output) bool { return strings.EqualFold(o.Extension, filepath.Ext(path)) })
}

func findOutput(is func(Output) bool) (Output, bool) {
	if i := slices.IndexFunc(outputs, is); i >= 0 {
		return outputs[i], true
	}
	return Output{}, false
}

// SaveOptions adjust [Save].
type SaveOptions struct {
	// Replace lets the file take the place of an existing one, whose permissions it gets.
	Replace bool
	// Progress, if set, is told how many more bytes have been written.
	Progress func(bytes int64)
}

// Save writes a blob, such as a [tensor.Writer] returns, to path and waits until it is on the disk.
// Whatever happens, path is the whole new file or as it was. If a file is in the way, the error
// matches [io/fs.ErrExist].
func Save(ctx context.Context, path string, contents blob.Blob, options SaveOptions) error {
	file, err := atomicfile.Create(path, contents.Size(), options.Replace)
	if err == nil {
		defer file.Close()
		if err = blob.Copy(ctx, reporting{file, options.Progress}, contents); err == nil {
			err = file.Commit(func() error { return context.Cause(ctx) })
		}
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

type reporting struct {
	io.Writer
	progress func(bytes int64)
}

func (r reporting) Write(p []byte) (int, error) {
	n, err := r.Writer.Write(p)
	if r.progress != nil {
		r.progress(int64(n))
	}
	return n, err
}
