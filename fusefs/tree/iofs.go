package tree

import (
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
func (f FS) find(op, name string, followLast bool) (Node, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	var node Node = f.Root
	here := "."
	for rest := strings.TrimPrefix(name+"/", "./"); rest != ""; {
		dir, ok := node.(Dir)
		if !ok {
			return nil, &fs.PathError{Op: op, Path: name, Err: syscall.ENOTDIR}
		}
		var step string
		var err error
		step, rest, _ = strings.Cut(rest, "/")
		if node, err = dir.Lookup(step); err != nil {
			return nil, &fs.PathError{Op: op, Path: name, Err: err}
		}
		if link, ok := node.(Link); ok && (rest != "" || followLast) {
			return f.find(op, path.Join(here, link.Target(), rest), followLast)
		}
		here = path.Join(here, step)
	}
	return node, nil
}

// OpenBlob opens a regular file.
func (f FS) OpenBlob(name string) (Handle, error) {
	node, err := f.find("open", name, true)
	if err != nil {
		return Handle{}, err
	}
	return open(node, name)
}

func open(node Node, name string) (handle Handle, err error) {
	err = syscall.EISDIR
	if file, ok := node.(File); ok {
		handle, err = file.Open()
	}
	if err != nil {
		return Handle{}, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return handle, nil
}

// Open implements [fs.FS].
func (f FS) Open(name string) (fs.File, error) {
	node, err := f.find("open", name, true)
	if err != nil {
		return nil, err
	}
	info := fileInfo{path.Base(name), node.Stat()}
	if dir, ok := node.(Dir); ok {
		return &openDir{fileInfo: info, dir: dir}, nil
	}
	handle, err := open(node, name)
	if err != nil {
		return nil, err
	}
	return openFile{blob.Reader(handle.Blob), handle.Closer, info}, nil
}

func (f FS) stat(op, name string, followLast bool) (fs.FileInfo, error) {
	node, err := f.find(op, name, followLast)
	if err != nil {
		return nil, err
	}
	return fileInfo{path.Base(name), node.Stat()}, nil
}

// Stat implements [fs.StatFS].
func (f FS) Stat(name string) (fs.FileInfo, error) { return f.stat("stat", name, true) }

// Lstat implements [fs.ReadLinkFS].
func (f FS) Lstat(name string) (fs.FileInfo, error) { return f.stat("lstat", name, false) }

// ReadLink implements [fs.ReadLinkFS].
func (f FS) ReadLink(name string) (string, error) {
	node, err := f.find("readlink", name, false)
	if err != nil {
		return "", err
	}
	if link, ok := node.(Link); ok {
		return link.Target(), nil
	}
	return "", &fs.PathError{Op: "readlink", Path: name, Err: fs.ErrInvalid}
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
		if d.left, err = d.dir.List(); err != nil {
			return nil, &fs.PathError{Op: "readdir", Path: d.name, Err: err}
		}
		d.listed = true
	}
	if n > 0 && len(d.left) == 0 {
		return nil, io.EOF
	}
	for len(d.left) > 0 && (n <= 0 || len(entries) < n) {
		entries, d.left = append(entries, dirEntry{d.dir, d.left[0]}), d.left[1:]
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
