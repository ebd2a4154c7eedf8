package fusefs

import (
	"errors"
	iofs "io/fs"
	"log"
	"path"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"modelfs/fusefs/internal/readahead"
	"modelfs/fusefs/tree"
	"modelfs/internal/text"
)

// A fileSystem answers the kernel's requests. Its methods ignore go-fuse's cancellation, which any
// signal to the caller causes; package device lets go of a caller who wants to leave.
type fileSystem struct {
	fuse.RawFileSystem // answers ENOSYS

	kernel   notifier
	point    string
	log      *log.Logger
	policy   *ioPolicy
	inodes   *inodeTable
	files    handleTable[*handle]
	listings handleTable[*listing]
	retries  retries
	chunks   readahead.Pool
	// shared says that other users are admitted.
	shared bool
	// fileLookedUp is when the kernel last asked for a file by its name, in Unix nanoseconds.
	fileLookedUp atomic.Int64
}

// A notifier tells the kernel what it has not asked for.
type notifier interface {
	EntryNotify(parent uint64, name string) fuse.Status
	PruneNotify(nodes []uint64) fuse.Status
	InodeNotifyStoreCache(node uint64, offset int64, data []byte) fuse.Status
}

// Init is called before the first request.
func (f *fileSystem) Init(server *fuse.Server) {
	f.kernel = server
	f.policy.canMapDirect = canMapDirect(server.KernelSettings())
}

// A handleTable numbers what is open.
type handleTable[T any] struct {
	last atomic.Uint64
	open sync.Map
}

func (t *handleTable[T]) add(opened T) uint64 {
	number := t.last.Add(1)
	t.open.Store(number, opened)
	return number
}

func (t *handleTable[T]) get(number uint64) T {
	opened, _ := t.open.Load(number)
	return opened.(T)
}

func (t *handleTable[T]) remove(number uint64) T {
	opened, _ := t.open.LoadAndDelete(number)
	return opened.(T)
}

func (f *fileSystem) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	parent, shown := f.inodes.get(in.NodeId)
	dir := shown.(tree.Dir)
	var found tree.Node
	var opened *tree.Handle
	var err error
	if f.retries.isExpected(in.Pid) {
		found, opened, err = tree.OpenLatest(func() (tree.Node, error) { return dir.Lookup(name) })
	} else {
		found, err = dir.Lookup(name)
	}
	if err != nil {
		return f.status(parent, name, err)
	}
	child := f.enter(parent, name, found, nameTimeout, out)
	if child.kind.IsRegular() {
		f.fileLookedUp.Store(time.Now().UnixNano())
	}
	if opened != nil {
		f.retries.keep(in.Pid, child, opened)
	}
	return fuse.OK
}

// enter makes what was found at a name known to the kernel.
func (f *fileSystem) enter(parent *node, name string, found tree.Node, valid time.Duration, out *fuse.EntryOut) *node {
	info := found.Stat()
	child := f.inodes.noteLookup(parent, name, found, info)
	out.NodeId = child.id
	out.SetEntryTimeout(valid)
	out.SetAttrTimeout(valid)
	setAttr(&out.Attr, child, info)
	return child
}

func (f *fileSystem) Forget(id, lookups uint64) { f.inodes.forget(id, lookups) }

// dropName fails only if the name is gone already, or the kernel is too old.
func (f *fileSystem) dropName(n *node) {
	if n.kind.IsDir() {
		// Taking its name would break getcwd in it. This spares one that is in use, from Linux 6.18 on.
		f.kernel.PruneNotify([]uint64{n.id})
	} else {
		f.kernel.EntryNotify(n.parent.id, n.name)
	}
}

func (f *fileSystem) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	n, shown := f.inodes.get(in.NodeId)
	out.SetTimeout(nameTimeout)
	setAttr(&out.Attr, n, shown.Stat())
	return fuse.OK
}

func setAttr(out *fuse.Attr, n *node, info tree.Info) {
	out.Ino = n.number()
	out.Mode = typeBits(info.Mode) | uint32(info.Mode.Perm())
	out.Size = uint64(info.Size)
	// With fewer blocks than its size needs, tar -S takes a file for sparse.
	out.Blocks = (out.Size + 511) / 512
	out.Blksize = blockSize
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

func (f *fileSystem) Readlink(_ <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	_, shown := f.inodes.get(in.NodeId)
	return []byte(shown.(tree.Link).Target()), fuse.OK
}

func (*fileSystem) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	*out = fuse.StatfsOut{Bsize: blockSize, Frsize: 512, NameLen: 255}
	return fuse.OK
}

// Ioctl answers as any file does. Older kernels would pass ENOSYS on to isatty.
func (*fileSystem) Ioctl(<-chan struct{}, *fuse.IoctlIn, []byte, *fuse.IoctlOut, []byte) fuse.Status {
	return fuse.Status(syscall.ENOTTY)
}

// status translates a failure at the name below n, and logs the cause of an EIO.
func (f *fileSystem) status(n *node, name string, err error) fuse.Status {
	switch {
	case errors.Is(err, iofs.ErrNotExist), errors.Is(err, syscall.ENOTDIR): // a file has taken a folder's place
		return fuse.ENOENT
	case errors.Is(err, iofs.ErrPermission):
		return fuse.EACCES
	}
	f.logFailure(n, name, err)
	return fuse.EIO
}

func (f *fileSystem) logFailure(n *node, name string, err error) {
	f.log.Print(text.Printable(path.Join(f.point, n.path(), name) + ": " + err.Error()))
}
