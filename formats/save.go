//go:build linux || darwin

package formats

import (
	"context"
	"fmt"
	"io"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/internal/atomicfile"
)

// SaveOptions adjust [Save].
type SaveOptions struct {
	// Replace lets the file take the place of an existing one, whose owner, group, mode and access
	// control list it gets. Where the user cannot give it those, it admits fewer.
	Replace bool
	// Sources, if set, are the files that the contents come from. A new file is no more readable than they.
	Sources *source.Set
	// Progress, if set, is told how many more bytes have been written.
	Progress func(bytes int64)
}

// Save writes a blob, such as a [tensor.Writer] returns, to path and waits until it is on the disk.
// Whatever happens, path is the whole new file or as it was. If a file is in the way, the error
// matches [io/fs.ErrExist].
func Save(ctx context.Context, path string, contents blob.Blob, options SaveOptions) error {
	if err := save(ctx, path, contents, options); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func save(ctx context.Context, path string, contents blob.Blob, options SaveOptions) error {
	creation := atomicfile.Options{Replace: options.Replace}
	if options.Sources != nil {
		readers := options.Sources.Readers()
		creation.Private = !readers.Others
		if readers.Group {
			creation.Group = &readers.GID
		}
	}
	file, err := atomicfile.Create(path, contents.Size(), creation)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := blob.Copy(ctx, reporting{file, options.Progress}, contents); err != nil {
		return err
	}
	return file.Commit(func() error { return context.Cause(ctx) })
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
