package fusefs

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"hash/fnv"
	iofs "io/fs"
	"path"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"modelfs/fusefs/tree"
	"modelfs/internal/text"
)

const rootInode = 1

// A node is one inode: a directory, or one version of a file or link.
type node struct {
	fs.Inode
	server *Server
	// latest is from the latest lookup, which may have found other permissions.
	latest atomic.Pointer[tree.Node]
	// checkRound is that of the latest open. See [tree.Handle].
	checkRound atomic.Uint64
	// inTable is guarded by the inode table's lock.
	inTable *list.Element
}

var (
	_ fs.NodeLookuper    = (*node)(nil)
	_ fs.NodeGetattrer   = (*node)(nil)
	_ fs.NodeReaddirer   = (*node)(nil)
	_ fs.NodeReadlinker  = (*node)(nil)
	_ fs.NodeOpener      = (*node)(nil)
	_ fs.NodeStatfser    = (*node)(nil)
	_ fs.NodeOnForgetter = (*node)(nil)
)

func (s *Server) newNode(shown tree.Node) *node {
	n := &node{server: s}
	n.latest.Store(&shown)
	return n
}

func (n *node) shown() tree.Node { return *n.latest.Load() }

func (n *node) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	dir, thread := n.shown().(tree.Dir), callingThread(ctx)
	var found tree.Node
	var opened *tree.Handle
	var err error
	if n.server.retries.isExpected(thread) {
		found, opened, err = tree.OpenLatest(func() (tree.Node, error) { return dir.Lookup(name) })
	} else {
		found, err = dir.Lookup(name)
	}
	if err != nil {
		return nil, n.errno(name, err)
	}
	info := found.Stat()
	setAttr(&out.Attr, info)
	child := n.child(ctx, name, found, info)
	if !child.IsDir() {
		n.server.inodes.noteLookup(child)
	}
	if opened != nil {
		n.server.retries.keep(thread, child, opened)
	}
	return &child.Inode, 0
}

func callingThread(ctx context.Context) uint32 {
	caller, _ := fuse.FromContext(ctx)
	return caller.Pid
}

// child returns the inode that a name already has if it is of the version found, else a new one.
func (n *node) child(ctx context.Context, name string, found tree.Node, info tree.Info) *node {
	if known := n.GetChild(name); known != nil && known.Mode() == typeBits(info.Mode) {
		child := known.Operations().(*node)
		if known.IsDir() || child.shown().Stat().Version == info.Version {
			child.latest.Store(&found)
			return child
		}
	}
	// go-fuse takes nodes with equal StableAttr for one. The generation keeps them apart whatever
	// the hash does, while the number stays the same for a name across the kernel's forgetting it.
	id := fs.StableAttr{Mode: typeBits(info.Mode), Ino: n.childNumber(name), Gen: n.server.inodes.generation.Add(1)}
	child := n.server.newNode(found)
	n.NewInode(ctx, child, id)
	return child
}

func (n *node) OnForget() { n.server.inodes.forget(n) }

func (n *node) childNumber(name string) uint64 {
	const prime = 0x100000001b3
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return max((n.StableAttr().Ino*prime^hash.Sum64())>>1, rootInode+1)
}

func (n *node) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	setAttr(&out.Attr, n.shown().Stat())
	return 0
}

func setAttr(out *fuse.Attr, info tree.Info) {
	out.Mode = typeBits(info.Mode) | uint32(info.Mode.Perm())
	out.Size = uint64(info.Size)
	// With fewer blocks than its size needs, tar -S takes a file for sparse.
	out.Blocks = (out.Size + 511) / 512
	out.Blksize = maxRead
	out.Nlink = 1
	out.Owner = fuse.Owner{Uid: info.UID, Gid: info.GID}
	out.SetTimes(&info.ModTime, &info.ModTime, &info.ModTime)
}

func typeBits(mode iofs.FileMode) uint32 {
	switch mode.Type() {
	case iofs.ModeDir:
		return syscall.S_IFDIR
	case iofs.ModeSymlink:
		return syscall.S_IFLNK
	}
	return syscall.S_IFREG
}

func (n *node) Readdir(context.Context) (fs.DirStream, syscall.Errno) {
	listed, err := n.shown().(tree.Dir).List()
	if err != nil {
		return nil, n.errno("", err)
	}
	_, parent := n.Parent()
	entries := append(make([]fuse.DirEntry, 0, len(listed)+2),
		fuse.DirEntry{Name: ".", Mode: syscall.S_IFDIR, Ino: n.StableAttr().Ino},
		fuse.DirEntry{Name: "..", Mode: syscall.S_IFDIR, Ino: cmp.Or(parent, &n.Inode).StableAttr().Ino})
	for _, entry := range listed {
		entries = append(entries, fuse.DirEntry{
			Name: entry.Name,
			Mode: typeBits(entry.Type),
			Ino:  n.childNumber(entry.Name),
		})
	}
	return fs.NewListDirStream(entries), 0
}

func (n *node) Readlink(context.Context) ([]byte, syscall.Errno) {
	return []byte(n.shown().(tree.Link).Target()), 0
}

func (n *node) Statfs(_ context.Context, out *fuse.StatfsOut) syscall.Errno {
	*out = fuse.StatfsOut{Bsize: maxRead, Frsize: 512, NameLen: 255}
	return 0
}

// errno translates a failure at the name below n, and logs the cause of an EIO.
func (n *node) errno(name string, err error) syscall.Errno {
	switch {
	case errors.Is(err, iofs.ErrNotExist), errors.Is(err, syscall.ENOTDIR): // a file has taken a folder's place
		return syscall.ENOENT
	case errors.Is(err, iofs.ErrPermission):
		return syscall.EACCES
	}
	n.logFailure(name, err)
	return syscall.EIO
}

func (n *node) logFailure(name string, err error) {
	n.server.log.Print(text.Printable(path.Join(n.server.point, n.Path(n.Root()), name) + ": " + err.Error()))
}
