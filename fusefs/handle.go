package fusefs

import (
	"errors"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"modelfs/formats/blob"
	"modelfs/fusefs/internal/device"
	"modelfs/fusefs/internal/readahead"
	"modelfs/fusefs/tree"
	"modelfs/internal/parallel"
)

// A handle is one open file.
type handle struct {
	node *node
	file tree.Handle
	// ahead is nil in the page cache, where the kernel reads ahead by itself, and for remote storage,
	// whose client starts a new download for each read that comes out of order.
	ahead *readahead.Stream
	// isFiller says that it counts in its node's fillers.
	isFiller atomic.Bool
	// lastFailure keeps a reader that retries from filling the log.
	lastFailure atomic.Pointer[string]
}

func (f *fileSystem) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	n, shown := f.inodes.get(in.NodeId)
	file, err := f.openFor(in.Pid, n, shown.(tree.File))
	if errors.Is(err, tree.ErrStale) {
		f.retries.expect(in.Pid)
		return fuse.Status(syscall.ESTALE)
	}
	if err != nil {
		return f.status(n, "", err)
	}
	h := &handle{node: n, file: file}
	out.OpenFlags = fuse.FOPEN_NOFLUSH
	if n.checkRound.Swap(file.CheckRound) == file.CheckRound {
		out.OpenFlags |= fuse.FOPEN_KEEP_CACHE
	}
	// To map a direct file, the kernel first drops its pages. It waits for those that another reader
	// has asked of a stalled source, and no signal ends that wait.
	if n.fillers.Load() == 0 && f.policy.wantsDirect(in.Pid, file.Size()) {
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO
		if !file.Remote {
			h.ahead = f.chunks.NewStream(file.Blob, in.Pid)
		}
	} else if file.Size() <= maxCachedFile && !file.Remote && out.OpenFlags&fuse.FOPEN_KEEP_CACHE != 0 {
		f.prefill(n, file)
	}
	out.Fh = f.files.add(h)
	return fuse.OK
}

var smallFiles = sync.Pool{New: func() any { return new([maxCachedFile]byte) }}

// prefill puts a small file into the page cache at its first open, which saves the request to read
// it. After a failure that request comes, and reports it.
func (f *fileSystem) prefill(n *node, file blob.Blob) {
	again := n.prefilled.Swap(true)
	if again {
		return
	}
	buffer := smallFiles.Get().(*[maxCachedFile]byte)
	defer smallFiles.Put(buffer)
	contents := buffer[:file.Size()]
	if parallel.Recovering(func() error { return blob.Fill(file, contents, 0) }) == nil {
		f.kernel.InodeNotifyStoreCache(n.id, 0, contents)
	}
}

func (f *fileSystem) openFor(thread uint32, n *node, file tree.File) (tree.Handle, error) {
	kept := f.retries.finish(thread, n)
	if kept != nil {
		return *kept, nil
	}
	return file.Open()
}

func (f *fileSystem) Read(_ <-chan struct{}, in *fuse.ReadIn, buffer []byte) (result fuse.ReadResult, _ fuse.Status) {
	h, off := f.files.get(in.Fh), int64(in.Offset)
	r := replies.Get().(*reply)
	defer func() {
		if result == nil { // after a panic too
			r.Done()
		}
	}()
	if h.ahead != nil && h.ahead.Take(&r.Reply, off, len(buffer)) {
		return r, fuse.OK
	}
	chunks := &f.chunks
	if h.file.Remote {
		chunks = nil // stalled reads would keep them from everybody else
		h.noteFill(in)
	}
	if err := chunks.Read(&r.Reply, h.file.Blob, buffer, off); err != nil {
		cause := err.Error()
		last := h.lastFailure.Swap(&cause)
		if last == nil || *last != cause {
			f.logFailure(h.node, "", err)
		}
		return nil, fuse.EIO
	}
	return r, fuse.OK
}

// noteFill counts the file among its node's fillers if a read is for the page cache.
func (h *handle) noteFill(in *fuse.ReadIn) {
	if device.FillsCache(in) && h.isFiller.CompareAndSwap(false, true) {
		h.node.fillers.Add(1)
	}
}

func (f *fileSystem) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	h := f.files.remove(in.Fh)
	if h.ahead != nil {
		h.ahead.Close()
	}
	if h.isFiller.Load() {
		h.node.fillers.Add(-1)
	}
	h.file.Close()
}

// A reply sends bytes from where they were decoded, and gives them back once they are sent.
type reply struct{ readahead.Reply }

var replies = sync.Pool{New: func() any { return new(reply) }}

func (r *reply) Size() int { return len(r.Parts[0]) + len(r.Parts[1]) }

// Slices is what go-fuse prefers to Bytes, and passes to writev.
func (r *reply) Slices() ([][]byte, fuse.Status) { return r.Parts[:], fuse.OK }

func (r *reply) Bytes(buffer []byte) ([]byte, fuse.Status) {
	return append(append(buffer[:0], r.Parts[0]...), r.Parts[1]...), fuse.OK
}

func (r *reply) Done() {
	r.Release()
	replies.Put(r)
}
