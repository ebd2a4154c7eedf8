//go:build linux || darwin

package source

import (
	"bytes"
	"io/fs"
	"time"

	"modelfs/formats/blob"
	"modelfs/formats/source/internal/blockcache"
	"modelfs/formats/source/internal/fetch"
	"modelfs/formats/source/internal/remote"
)

// Network is the [Storage] of the Hugging Face Hub, of web servers and of S3. Its paths are URLs as
// [Locate] returns them. The environment gives its settings, and the whole process shares its
// connections, its memory and the commit that each revision has led to.
type Network struct {
	// Disk reads what the Hugging Face cache has.
	Disk *Disk
}

// Locate returns the one spelling of a URL, which holds no secret and so may be shown: a page of the
// Hub becomes hf://, and a password or a query stays behind in this process. It leaves alone what it
// has returned, and every other path.
func Locate(typed string) string {
	if !IsURL(typed) {
		return typed
	}
	return remote.Locate(typed)
}

// Pin returns a path that leads to the same commit of the Hub in any process. It leaves others alone.
func Pin(path string) string { return remote.Pin(path) }

// Stat implements [Storage].
func (Network) Stat(path string) (Stamp, error) {
	node, err := remote.Stat(path)
	if err != nil {
		return Stamp{}, storageError(path, &fs.PathError{Op: "stat", Path: path, Err: err})
	}
	return stampOf(node), nil
}

func stampOf(node *remote.Node) Stamp {
	stamp := Stamp{Size: node.Size, Modified: node.Modified, Version: urlVersion{node.Version, node.Private}}
	if node.IsDir {
		stamp.Type = fs.ModeDir
	}
	return stamp
}

// ReadDir implements [Storage].
func (Network) ReadDir(path string) ([]fs.DirEntry, error) {
	found, err := remote.List(path)
	entries := make([]fs.DirEntry, len(found))
	for i, entry := range found {
		entries[i] = urlEntry{entry}
	}
	return entries, storageError(path, err)
}

type urlEntry struct{ entry remote.Entry }

func (e urlEntry) Name() string             { return e.entry.Name }
func (e urlEntry) IsDir() bool              { return e.entry.IsDir }
func (e urlEntry) guessed() bool            { return e.entry.Guessed }
func (urlEntry) Info() (fs.FileInfo, error) { return nil, fs.ErrInvalid }

func (e urlEntry) Type() fs.FileMode {
	if e.IsDir() {
		return fs.ModeDir
	}
	return 0
}

// Open implements [Storage].
func (n Network) Open(path string, version Stamp) (File, error) {
	node, err := remote.Stat(path)
	switch {
	case err != nil:
		return nil, storageError(path, err)
	case stampOf(node).Version != version.Version:
		return nil, blob.ErrChanged
	case node.File == nil:
		return heldFile{bytes.NewReader(node.Contents), node}, nil
	}
	for _, local := range node.Copies {
		if stamp, _ := n.Disk.Stat(local); stamp.IsRegular() && stamp.Size == node.Size {
			if file, err := n.Disk.Open(local, stamp); err == nil {
				return file, nil
			}
		}
	}
	return farFile{node.File.Open()}, nil
}

// A heldFile was fetched whole. Its node counts for the memory that it takes.
type heldFile struct {
	*bytes.Reader
	node *remote.Node
}

func (heldFile) Remote() bool { return false }
func (heldFile) Close()       {}

// A farFile is fetched in blocks.
type farFile struct{ *fetch.Reader }

func (farFile) Remote() bool { return true }

func (f farFile) advise(advice Advice) {
	f.Whole.Store(advice.Whole)
	f.Once.Store(advice.Once)
}

// Fetching returns how many bytes this process has fetched, and how much longer a rate limit holds it up.
func Fetching() (bytes int64, wait time.Duration) { return remote.Received(), remote.LimitWait() }

// A Cache is the folder in which what was fetched is kept. Its methods are Used and Clear.
type Cache = blockcache.Cache

// OpenCache returns the cache that XDG_CACHE_HOME and MODELFS_CACHE_SIZE describe.
func OpenCache() (*Cache, error) { return blockcache.Open() }
