package source

import (
	"errors"
	"io"
	"io/fs"
	"time"

	"modelfs/formats/blob"
)

// A Storage holds files under slash-separated paths. It is safe for concurrent use.
//
// An error that matches [fs.ErrNotExist] says that there is no such file. A [Set] takes every other
// error, those of reads too, for the storage's own failure.
type Storage interface {
	// Stat describes what is at path now, following links.
	Stat(path string) (Stamp, error)
	// ReadDir returns what is in a folder, sorted by name.
	ReadDir(path string) ([]fs.DirEntry, error)
	// Open opens the version of a regular file that Stat described, or fails with [blob.ErrChanged].
	Open(path string, version Stamp) (File, error)
}

// A File is one version of a file: a read gives that version's bytes or [blob.ErrChanged].
// It may also be a [blob.Lender] and [blob.Sparse].
type File interface {
	blob.Blob
	// Remote reports whether reads may wait for something slower than a local disk.
	Remote() bool
	// Close releases the file as soon as the reads in progress end.
	Close()
}

// A Stamp describes one version of a file or folder. The zero Stamp stands for an absent one.
type Stamp struct {
	// Type is 0 for a regular file.
	Type     fs.FileMode
	Size     int64
	Modified time.Time
	// Version is a comparable value, such as an ETag, that changes whenever the contents do.
	// It is never nil for something that exists, and only its storage looks inside it.
	Version any
}

// IsDir reports whether the stamp is a folder's.
func (s Stamp) IsDir() bool { return s.Type.IsDir() }

// IsRegular reports whether the stamp is an ordinary file's: no folder, pipe, socket or device.
func (s Stamp) IsRegular() bool { return s.Version != nil && s.Type.IsRegular() }

// An Error is a failure of the storage, such as an EIO or a 503. It says nothing about the file.
type Error struct {
	// Path is empty if the file has none.
	Path string
	Err  error
}

func (e *Error) Error() string {
	if e.Path == "" {
		return e.Err.Error()
	}
	return e.Path + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// IsTransient reports whether an error comes from the storage or the moment rather than from a
// file's contents, so that it must not be reported or remembered as a fact about the file.
func IsTransient(err error) bool {
	_, failed := errors.AsType[*Error](err)
	return failed || errors.Is(err, blob.ErrChanged) || errors.Is(err, blob.ErrFault)
}

// storageError classifies what a storage answered about path: all but absence is an [*Error].
func storageError(path string, err error) error {
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return &Error{path, cause(err)}
}

// cause drops the path that a storage or package os has put before an error.
func cause(err error) error {
	switch named := err.(type) { //nolint:errorlint // a path further inside is part of the cause
	case *Error:
		return named.Err
	case *fs.PathError:
		return named.Err
	}
	return err
}

// Guard returns b with every failure to read it marked as an [*Error]. It is for a blob that does
// not come from a [Set].
func Guard(b blob.Blob) blob.Blob {
	if _, ok := b.(*guarded); ok {
		return b
	}
	return &guarded{Blob: b}
}

type guarded struct {
	blob.Blob
	path string
	// contents is the [blob.ContentID].
	contents string
}

func (g *guarded) ReadAt(p []byte, off int64) (int, error) {
	n, err := g.Blob.ReadAt(p, off)
	if err != nil && err != io.EOF { //nolint:errorlint // io.ReaderAt returns EOF itself, never wrapped
		err = &Error{g.path, cause(err)}
	}
	return n, err
}

func (g *guarded) FillFromPart(p []byte, off int64, part blob.Part) error {
	reader, ok := g.Blob.(blob.PartReader)
	if !ok {
		return blob.Fill(g, p, off)
	}
	if err := reader.FillFromPart(p, off, part); err != nil {
		return &Error{g.path, cause(err)}
	}
	return nil
}

func (g *guarded) ContentID() string { return g.contents }

func (g *guarded) Lend(off int64, n int) ([]byte, blob.Loan) {
	if lender, ok := g.Blob.(blob.Lender); ok {
		return lender.Lend(off, n)
	}
	return nil, nil
}

func (g *guarded) Holes(off, size int64) int64 { return blob.HolesIn(g.Blob, off, size) }
