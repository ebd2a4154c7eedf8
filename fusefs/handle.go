package fusefs

import (
	"context"
	"io"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"modelfs/fusefs/tree"
)

// A handle is one open file.
type handle struct {
	node *node
	file tree.Handle
	// habit is nil unless the reader's request sizes can be seen and matter.
	habit *habit
	// lastFailure keeps a reader that retries from filling the log.
	lastFailure atomic.Pointer[string]
}

var (
	_ fs.FileReader   = (*handle)(nil)
	_ fs.FileReleaser = (*handle)(nil)
)

func (n *node) Open(ctx context.Context, _ uint32) (fs.FileHandle, uint32, syscall.Errno) {
	file, err := n.shown().(tree.File).Open()
	if err != nil {
		return nil, 0, n.errno("", err)
	}
	caller, _ := fuse.FromContext(ctx)
	direct, habit := n.server.policy.choose(caller.Pid, file.Size())
	flags := uint32(fuse.FOPEN_NOFLUSH | fuse.FOPEN_KEEP_CACHE)
	if direct {
		flags |= fuse.FOPEN_DIRECT_IO
	}
	return &handle{node: n, file: file, habit: habit}, flags, 0
}

// Read decodes straight into the reply. It ignores cancellation: any signal to the reader causes
// one, and a read is short.
func (h *handle) Read(_ context.Context, reply []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	h.habit.observe(off, len(reply))
	n, err := h.file.ReadAt(reply, off)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a source that ended early
		cause := err.Error()
		if last := h.lastFailure.Swap(&cause); last == nil || *last != cause {
			h.node.logFailure("", err)
		}
		return nil, syscall.EIO
	}
	return fuse.ReadResultData(reply[:n]), 0
}

func (h *handle) Release(context.Context) syscall.Errno { return fs.ToErrno(h.file.Close()) }
