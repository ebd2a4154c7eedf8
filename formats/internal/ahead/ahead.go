// Package ahead joins blobs, some of which are costly to compute, into a file that keeps every core
// busy for a single reader.
//
// Once reads follow one another, the costly parts are computed in chunks, before they are asked
// for. A small read elsewhere computes only what it covers.
package ahead

import (
	"runtime"
	"slices"
	"sync"

	"modelfs/formats/blob"
	"modelfs/formats/internal/cache"
	"modelfs/internal/parallel"
)

const (
	chunkBytes = 256 << 10
	// maxWindow is the most chunks that are computed ahead of the readers.
	maxWindow = 64
)

// Costly is a blob that is slow to compute, and is computed Granule bytes at a time.
type Costly struct {
	blob.Blob
	Granule int
}

// Concat is [blob.Concat] that computes the [Costly] parts ahead of their reader.
func Concat(parts ...blob.Blob) blob.Blob {
	f := &file{Blob: blob.Concat(parts...), owner: cache.NewOwner()}
	var start int64
	for _, part := range parts {
		if costly, ok := part.(Costly); ok && part.Size() > 0 {
			step := chunkBytes
			if costly.Granule < chunkBytes {
				step -= chunkBytes % costly.Granule
			}
			f.costly = append(f.costly, stretch{span{start, start + part.Size()}, int64(step)})
		}
		start += part.Size()
	}
	if len(f.costly) == 0 {
		return f.Blob
	}
	return f
}

type file struct {
	blob.Blob
	costly []stretch
	owner  cache.Owner
}

type span struct{ start, end int64 }

// A stretch is a costly part, cut into chunks of step bytes so that no granule lies in two.
type stretch struct {
	span
	step int64
}

// nextChunk returns the first chunk that ends after off, or an empty one at the end of the file.
func (f *file) nextChunk(off int64) span {
	i, _ := slices.BinarySearchFunc(f.costly, off, func(s stretch, off int64) int {
		if s.end <= off {
			return -1
		}
		return 1
	})
	if i == len(f.costly) {
		return span{f.Size(), f.Size()}
	}
	s := f.costly[i]
	start := s.start + max(off-s.start, 0)/s.step*s.step
	return span{start, min(start+s.step, s.end)}
}

func (f *file) ReadAt(p []byte, off int64) (int, error) {
	p, end := blob.Clip(p, off, f.Size())
	if len(p) == 0 {
		return 0, end
	}
	read := span{off, off + int64(len(p))}
	reader, continues := shared().streams.follow(f.owner, read)
	inChunks := continues || len(p) >= chunkBytes
	for rest := p; len(rest) > 0; {
		chunk := f.nextChunk(off)
		n := min(int64(len(rest)), chunk.end-off)
		if off < chunk.start {
			n = min(n, chunk.start-off)
		}
		if inChunks {
			f.schedule(reader, shared().streams.claim(reader, off+n, read.end))
		}
		found := false
		var err error
		if inChunks && off >= chunk.start {
			found, err = f.load(chunk, rest[:n], off)
		}
		if !found && err == nil { // not worth a chunk, or every buffer is in use
			err = blob.Fill(f.Blob, rest[:n], off)
		}
		if err != nil {
			return 0, err
		}
		rest, off = rest[n:], off+n
	}
	return len(p), end
}

// load fills dst from the file's byte off, which is in chunk, computing that unless it is at hand.
func (f *file) load(chunk span, dst []byte, off int64) (found bool, _ error) {
	key := cache.Key{Owner: f.owner, Index: chunk.start}
	return shared().chunks.Load(key, dst, int(off-chunk.start), func(buffer []byte) error {
		return blob.Fill(f.Blob, buffer[:chunk.end-chunk.start], chunk.start)
	})
}

// schedule has the workers compute the chunks that start in a span.
func (f *file) schedule(reader *stream, s span) {
	for chunk := f.nextChunk(s.start); chunk.start < min(s.end, f.Size()); chunk = f.nextChunk(chunk.end) {
		if chunk.start < s.start {
			continue
		}
		work := func() error {
			if shared().streams.hasLeft(reader, chunk) {
				return nil
			}
			_, err := f.load(chunk, nil, chunk.start)
			return err
		}
		select {
		case shared().queue <- work:
		default: // the workers are behind, or wait for a stalled source; the reader will do it
		}
	}
}

// A pool is the workers and the memory of all files together: at most 48 MiB.
type pool struct {
	chunks  *cache.Cache
	queue   chan func() error
	streams streams
}

var shared = sync.OnceValue(func() *pool {
	cores := runtime.GOMAXPROCS(0)
	window := min(16*cores, maxWindow)
	p := &pool{
		chunks:  cache.New(3*window, chunkBytes), // a chunk must outlast a window of those that were read
		queue:   make(chan func() error, 2*window),
		streams: streams{window: int64(window) * chunkBytes},
	}
	for range min(cores, maxWindow) {
		go func() {
			for work := range p.queue {
				_ = parallel.Recovering(work) // a reader that comes to this chunk meets the failure itself
				runtime.Gosched()             // requests must not wait behind the whole queue
			}
		}()
	}
	return p
})
