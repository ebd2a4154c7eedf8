// Package tree is what a mount shows, as plain nodes that need no FUSE: folders of models, and in
// each model's directory its metadata and the views of its tensors. [FS] offers it as an [io/fs.FS].
//
// Nodes are small and hold nothing open, so the kernel may keep any number of them. A directory
// node follows its source as it changes. A file node is of one version: opening it gives that
// version for as long as the handle is open, or [ErrStale].
package tree

import (
	"errors"
	"io"
	"io/fs"
	"iter"
	"time"

	"modelfs/formats/blob"
	"modelfs/formats/edit"
	"modelfs/formats/source"
)

// ErrStale reports a file node whose source has changed. A new lookup finds the new version.
var ErrStale = errors.New("the source has changed")

// Options say how containers are shown.
type Options struct {
	// Views are the suffixes to list for each tensor, instead of its usual one. See [Views].
	Views []string
	// Steps are applied to each model after it is parsed.
	Steps edit.Edits
	// Sources, if set, are the absolute paths that the root was made of. Each directory then has a
	// [catalog.OriginName], so that a mount of the tree can stand for them.
	Sources []string
	// Watch starts [source.Set.Watch] for each model at once. It suits a process that lives long.
	Watch bool
	// Shared gives each node the owner and permissions that keep out whoever cannot read its
	// sources. Without it, everything belongs to this process's user and is readable by all.
	Shared bool
}

// Info describes a node.
type Info struct {
	Mode     fs.FileMode
	Size     int64
	ModTime  time.Time
	UID, GID uint32
	// Version differs between two nodes at one path whose contents may differ. It is 0 for directories.
	Version uint64
}

func newInfo(kind fs.FileMode, access source.Access, modTime time.Time) Info {
	return Info{Mode: kind | access.Perm(kind.IsDir()), ModTime: modTime, UID: access.UID, GID: access.GID}
}

// A Node is a [Dir], a [File] or a [Link].
type Node interface {
	Stat() Info
}

// A Dir is a directory.
type Dir interface {
	Node
	// Lookup also finds the views that are not listed. When there is no such name, the error
	// matches [fs.ErrNotExist] and says why.
	Lookup(name string) (Node, error)
	// List returns the entries, sorted by name.
	List() ([]Entry, error)
}

// A Glancer is a [Dir] in which most listed names cost next to nothing to look up.
type Glancer interface {
	// Glance yields the nodes of those names, each with its index, and passes over the others.
	Glance(names []string) iter.Seq2[int, Node]
}

// An Entry is a listed name.
type Entry struct {
	Name string
	// Type is [fs.ModeDir], [fs.ModeSymlink] or, for a file, 0.
	Type fs.FileMode
}

// A File is a regular file.
type File interface {
	Node
	Open() (Handle, error)
}

// A Handle is an open file. It keeps its source open until it is closed.
type Handle struct {
	blob.Blob
	io.Closer
	// Remote says that a source is not on a local disk, so it should be read in order and no
	// further than is asked.
	Remote bool
	// CheckRound is 0 unless the source has checksums. Those are added up as it is read, and anew each
	// time it is parsed. Bytes that were kept from another round must be read again to be checked.
	CheckRound uint64
}

// OpenLatest finds a node and, if it is a file, opens the very version that it found, finding it
// again while its source keeps changing. The handle is nil for a node of another kind.
func OpenLatest(find func() (Node, error)) (Node, *Handle, error) {
	const attempts = 100
	for range attempts {
		node, err := find()
		file, isFile := node.(File)
		if !isFile {
			return node, nil, err
		}
		handle, err := file.Open()
		if err == nil {
			return node, &handle, nil
		}
		if !errors.Is(err, ErrStale) {
			return nil, nil, err
		}
	}
	return nil, nil, ErrStale
}

// A Link is a relative symbolic link.
type Link interface {
	Node
	Target() string
}
