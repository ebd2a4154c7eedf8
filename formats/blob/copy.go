package blob

import (
	"context"
	"io"
	"runtime"

	"golang.org/x/sync/errgroup"

	"modelfs/internal/parallel"
)

const (
	copyChunk = 1 << 20
	// maxCopyWorkers decode faster than any destination accepts.
	maxCopyWorkers = 8
)

// Copy writes all of b to w in order. Workers take turns at w, so that one decodes while another
// writes, and each writes from its own cache.
func Copy(ctx context.Context, w io.Writer, b Blob) error {
	chunks := (b.Size() + copyChunk - 1) / copyChunk
	workers := min(int64(runtime.GOMAXPROCS(0)), maxCopyWorkers, chunks)
	if workers == 0 {
		return nil
	}
	turns := make([]chan struct{}, workers)
	for i := range turns {
		turns[i] = make(chan struct{}, 1)
	}
	turns[0] <- struct{}{}
	group, ctx := errgroup.WithContext(ctx)
	for worker := range workers {
		work := func() error {
			for off := worker * copyChunk; off < b.Size(); off += workers * copyChunk {
				if err := copyInTurn(ctx, w, b, off, turns[worker]); err != nil {
					return err
				}
				turns[(worker+1)%workers] <- struct{}{}
			}
			return nil
		}
		group.Go(func() error { return parallel.Recovering(work) })
	}
	return group.Wait()
}

// copyInTurn reads the chunk at off at once, and writes it when its turn comes.
func copyInTurn(ctx context.Context, w io.Writer, b Blob, off int64, turn <-chan struct{}) error {
	return Borrow(func(in *Loans) error {
		// Not a loan: bytes are checked before they are written, and Linux writes several times
		// slower from a fresh mapping than from a buffer.
		chunk := in.Scratch(int(min(copyChunk, b.Size()-off)))
		if err := Fill(b, chunk, off); err != nil {
			return err
		}
		select {
		case <-turn:
			_, err := w.Write(chunk)
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
}
