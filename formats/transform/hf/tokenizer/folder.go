package tokenizer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"

	"modelfs/formats/blob"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/source"
	"modelfs/formats/transform/hf/checkpoint"
	"modelfs/internal/text"
)

const (
	// maxFileBytes bounds a file with a vocabulary. Gemma's tokenizer.json has 33 MB.
	maxFileBytes = 256 << 20
	// maxSmallBytes bounds any other.
	maxSmallBytes = 16 << 20
)

// A folder reads the files of a checkpoint, any of which may be absent. The first failure sticks.
type folder struct {
	store source.Store
	err   error
}

// fail notes what is wrong with a file, if anything is.
func (f *folder) fail(name string, err error) {
	if f.err == nil && err != nil {
		f.err = fmt.Errorf("%s: %w", text.Printable(name), err)
	}
}

// open returns nil for a file that is absent, and after a failure.
func (f *folder) open(name string, limit int64) blob.Blob {
	if f.err != nil {
		return nil
	}
	in, err := f.store.Open(name)
	if err == nil {
		err = checkpoint.CheckLink(name, in.Target())
	}
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			f.err = err
		}
		return nil
	}
	start, err := blob.ReadUpTo(in.Blob, 0, 64)
	switch {
	case in.Size() > limit:
		err = fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
	case bytes.HasPrefix(start, []byte("version https://git-lfs")):
		err = errors.New("it is a Git LFS pointer: run git lfs pull")
	}
	if err != nil {
		f.fail(name, err)
		return nil
	}
	return in.Blob
}

func (f *folder) has(name string) bool { return f.open(name, maxFileBytes) != nil }

func (f *folder) bytes(name string, limit int64) (contents []byte, found bool) {
	file := f.open(name, limit)
	if file == nil {
		return nil, false
	}
	contents, err := blob.ReadAll(file)
	f.fail(name, err)
	return contents, err == nil
}

func (f *folder) settings(name string) hfconfig.Settings {
	saved, found := f.bytes(name, maxSmallBytes)
	if !found {
		return nil
	}
	settings, err := hfconfig.Parse(text.FromEditor(saved))
	f.fail(name, err)
	return settings
}

// parse has read go through a file with a vocabulary, and reports whether that was there and sound.
func (f *folder) parse(name string, read func(blob.Blob) error) bool {
	file := f.open(name, maxFileBytes)
	if file == nil {
		return false
	}
	f.fail(name, read(file))
	return f.err == nil
}

// streamLines calls read for each line that is not blank, without the space around it.
func (f *folder) streamLines(name string, read func(line []byte) error) bool {
	return f.parse(name, func(file blob.Blob) error {
		lines := bufio.NewScanner(bufio.NewReaderSize(text.EditorReader(blob.Reader(file)), 64<<10))
		for lines.Scan() {
			if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
				if err := read(line); err != nil {
					return err
				}
			}
		}
		return lines.Err()
	})
}
