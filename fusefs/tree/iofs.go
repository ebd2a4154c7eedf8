package tree

import (
	"cmp"
	"io"
	"io/fs"
	"path"
	"strings"
	"syscall"
	"time"

	"modelfs/formats/blob"
)

// FS offers a tree as an [fs.FS]. Its files also implement [io.ReaderAt] and [io.Seeker].
type FS struct{ Root Dir }

var (
	_ fs.StatFS     = FS{}
	_ fs.ReadLinkFS = FS{}
)

// find returns the node at name. Links lead to models, never to links, so none can loop.
func (f FS) find(name string, followLast bool) (Node, error) {
	if !fs.ValidPath(name) {
		return nil, fs.ErrInvalid
	}
	var node Node = f.Root
	if name == "." {
		return node, nil
	}
	steps := strings.Split(name, "/")
	for i, step := range steps {
		dir, ok := node.(Dir)
		if !ok {
			return nil, syscall.ENOTDIR
		}
		var err error
		node, err = dir.Lookup(step)
		if err != nil {
			return nil, err
		}
		if link, ok := node.(Link); ok && (i < len(steps)-1 || followLast) {
			steps[i] = link.Target()
			return f.find(path.Join(steps...), followLast)
		}
	}
	return node, nil
}

// open returns no handle for a directory.
func (f FS) open(name string) (Node, *Handle, error) {
	node, handle, err := OpenLatest(func() (Node, error) { return f.find(name, true) })
	if err != nil {
		return nil, nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return node, handle, nil
}

// OpenBlob opens a regular file.
func (f FS) OpenBlob(name string) (Handle, error) {
	_, handle, err := f.open(name)
	if err != nil {
		return Handle{}, err
	}
	if handle == nil {
		return Handle{}, &fs.PathError{Op: "open", Path: name, Err: syscall.EISDIR}
	}
	return *handle, nil
}

// Open implements [fs.FS].
func (f FS) Open(name string) (fs.File, error) {
	node, handle, err := f.open(name)
	if err != nil {
		return nil, err
	}
	info := fileInfo{path.Base(name), node.Stat()}
	if handle == nil {
		return &openDir{fileInfo: info, dir: node.(Dir)}, nil
	}
	return openFile{blob.Reader(handle.Blob), handle.Closer, info}, nil
}

func (f FS) stat(op, name string, followLast bool) (fs.FileInfo, error) {
	node, err := f.find(name, followLast)
	if err != nil {
		return nil, &fs.PathError{Op: op, Path: name, Err: err}
	}
	return fileInfo{path.Base(name), node.Stat()}, nil
}

// Stat implements [fs.StatFS].
func (f FS) Stat(name string) (fs.FileInfo, error) { return f.stat("stat", name, true) }

// Lstat implements [fs.ReadLinkFS].
func (f FS) Lstat(name string) (fs.FileInfo, error) { return f.stat("lstat", name, false) }

// ReadLink implements [fs.ReadLinkFS].
func (f FS) ReadLink(name string) (string, error) {
	node, err := f.find(name, false)
	if link, ok := node.(Link); ok {
		return link.Target(), nil
	}
	return "", &fs.PathError{Op: "readlink", Path: name, Err: cmp.Or(err, fs.ErrInvalid)}
}

type fileInfo struct {
	name string
	info Info
}

func (i fileInfo) Name() string       { return i.name }
func (i fileInfo) Size() int64        { return i.info.Size }
func (i fileInfo) Mode() fs.FileMode  { return i.info.Mode }
func (i fileInfo) ModTime() time.Time { return i.info.ModTime }
func (i fileInfo) IsDir() bool        { return i.info.Mode.IsDir() }
func (i fileInfo) Sys() any           { return i.info }

type openFile struct {
	*io.SectionReader
	io.Closer
	info fileInfo
}

func (f openFile) Stat() (fs.FileInfo, error) { return f.info, nil }

type openDir struct {
	fileInfo
	dir    Dir
	listed bool
	left   []Entry
}

func (d *openDir) Stat() (fs.FileInfo, error) { return d.fileInfo, nil }
func (d *openDir) Close() error               { return nil }

func (d *openDir) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: d.name, Err: syscall.EISDIR}
}

func (d *openDir) ReadDir(n int) (entries []fs.DirEntry, err error) {
	if !d.listed {
		d.left, err = d.dir.List()
		if err != nil {
			return nil, &fs.PathError{Op: "readdir", Path: d.name, Err: err}
		}
		d.listed = true
	}
	if n > 0 && len(d.left) == 0 {
		return nil, io.EOF
	}
	for len(d.left) > 0 && (n <= 0 || len(entries) < n) {
		entries = append(entries, dirEntry{d.dir, d.left[0]})
		d.left = d.left[1:]
	}
	return entries, nil
}

type dirEntry struct {
	dir   Dir
	entry Entry
}

func (e dirEntry) Name() string               { return e.entry.Name }
func (e dirEntry) IsDir() bool                { return e.entry.Type.IsDir() }
func (e dirEntry) Type() fs.FileMode          { return e.entry.Type }
func (e dirEntry) Info() (fs.FileInfo, error) { return FS{e.dir}.Lstat(e.entry.Name) }
