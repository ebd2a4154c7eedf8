//go:build linux || darwin

package formats

import (
	"context"
	"fmt"
	"io"

	"modelfs/formats/blob"
	"modelfs/internal/atomicfile"
)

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
