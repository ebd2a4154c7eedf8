package fusefs

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"modelfs/fusefs/tree"
	"modelfs/internal/readahead"
)

// A handle is one open file.
type handle struct {
	node *node
	file tree.Handle
	// ahead is nil in the page cache, where the kernel reads ahead by itself.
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
	file, kept := n.server.retries.finish(thread, n)
	if !kept {
		var err error
		if file, err = n.shown().(tree.File).Open(); errors.Is(err, tree.ErrStale) {
			n.server.retries.expect(thread)
			return nil, 0, syscall.ESTALE
		} else if err != nil {
			return nil, 0, n.errno("", err)
		}
	}
	h, flags := &handle{node: n, file: file}, uint32(fuse.FOPEN_NOFLUSH|fuse.FOPEN_KEEP_CACHE)
	if n.server.policy.wantsDirect(thread, file.Size()) {
		h.ahead, flags = n.server.chunks.NewStream(file.Blob), flags|fuse.FOPEN_DIRECT_IO
	}
	return h, flags, 0
}

// Read decodes straight into the reply, or replies with what was decoded ahead. It ignores cancellation: any signal to the reader causes
// one, and a read is short.
func (h *handle) Read(_ context.Context, reply []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	if h.ahead != nil {
		if piece, ok := h.ahead.Take(off, len(reply)); ok {
			return newPieceReply(piece), 0
		}
	}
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

func (h *handle) Release(context.Context) syscall.Errno {
	if h.ahead != nil {
		h.ahead.Close()
	}
	return fs.ToErrno(h.file.Close())
}

// A pieceReply sends bytes from where they were decoded, and gives them back once they are sent.
type pieceReply struct{ piece readahead.Piece }

var pieceReplies = sync.Pool{New: func() any { return new(pieceReply) }}

func newPieceReply(piece readahead.Piece) *pieceReply {
	reply := pieceReplies.Get().(*pieceReply)
	reply.piece = piece
	return reply
}

func (r *pieceReply) Size() int { return len(r.piece.Parts[0]) + len(r.piece.Parts[1]) }

// Slices is what go-fuse prefers to Bytes, and passes to writev.
func (r *pieceReply) Slices() ([][]byte, fuse.Status) { return r.piece.Parts[:], fuse.OK }

func (r *pieceReply) Bytes(buffer []byte) ([]byte, fuse.Status) {
	return append(append(buffer[:0], r.piece.Parts[0]...), r.piece.Parts[1]...), fuse.OK
}

func (r *pieceReply) Done() {
	r.piece.Release()
	*r = pieceReply{}
	pieceReplies.Put(r)
}
