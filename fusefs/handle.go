package fusefs

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"modelfs/fusefs/internal/readahead"
	"modelfs/fusefs/tree"
)

// A handle is one open file.
type handle struct {
	node *node
	file tree.Handle
	// ahead is nil in the page cache, where the kernel reads ahead by itself, and for remote storage,
	// whose client starts a new download for each read that comes out of order.
	ahead *readahead.Stream
	// lastFailure keeps a reader that retries from filling the log.
	lastFailure atomic.Pointer[string]
}

var (
	_ fs.FileReader   = (*handle)(nil)
	_ fs.FileReleaser = (*handle)(nil)
)

func (n *node) Open(ctx context.Context, _ uint32) (fs.FileHandle, uint32, syscall.Errno) {
	thread := callingThread(ctx)
	file, err := n.openFor(thread)
	if errors.Is(err, tree.ErrStale) {
		n.server.retries.expect(thread)
		return nil, 0, syscall.ESTALE
	}
	if err != nil {
		return nil, 0, n.errno("", err)
	}
	h := &handle{node: n, file: file}
	flags := uint32(fuse.FOPEN_NOFLUSH)
	if n.checkRound.Swap(file.CheckRound) == file.CheckRound {
		flags |= fuse.FOPEN_KEEP_CACHE
	}
	if n.server.policy.wantsDirect(thread, file.Size()) {
		flags |= fuse.FOPEN_DIRECT_IO
		if !file.Remote {
			h.ahead = n.server.chunks.NewStream(file.Blob, thread)
		}
	}
	return h, flags, 0
}

func (n *node) openFor(thread uint32) (tree.Handle, error) {
	kept := n.server.retries.finish(thread, n)
	if kept != nil {
		return *kept, nil
	}
	return n.shown().(tree.File).Open()
}

// Read ignores cancellation: any signal to the reader causes one, and a read is short.
func (h *handle) Read(_ context.Context, buffer []byte, off int64) (result fuse.ReadResult, _ syscall.Errno) {
	r := replies.Get().(*reply)
	defer func() {
		if result == nil { // after a panic too
			r.Done()
		}
	}()
	if h.ahead != nil && h.ahead.Take(&r.Reply, off, len(buffer)) {
		return r, 0
	}
	if err := h.node.server.chunks.Read(&r.Reply, h.file.Blob, buffer, off); err != nil {
		cause := err.Error()
		last := h.lastFailure.Swap(&cause)
		if last == nil || *last != cause {
			h.node.logFailure("", err)
		}
		return nil, syscall.EIO
	}
	return r, 0
}

func (h *handle) Release(context.Context) syscall.Errno {
	if h.ahead != nil {
		h.ahead.Close()
	}
	return fs.ToErrno(h.file.Close())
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
