// Package readahead decodes the next chunks of a file on other cores while the kernel copies this
// one to the reader. With direct I/O the kernel sends one request at a time, so without it decoding
// and copying would take turns.
//
// It is an optimisation only: whenever it has no chunk to give, for want of budget or after a
// failure, the caller reads the range itself and gets the exact result.
package readahead

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"modelfs/formats/blob"
)

const (
	chunkBytes = 1 << 20
	// budgetChunks bounds the memory of all streams together.
	budgetChunks = 16
	// depth is how many chunks a stream keeps ahead of its reader.
	depth = 2
	// minRun is how much must be read in order first, so that reading a row decodes only the row.
	minRun = chunkBytes / 2
	// idleTime is how long a stream keeps its chunks when nobody reads.
	idleTime = 200 * time.Millisecond
)

// A Pool is the memory that streams share. The zero Pool is ready to use.
type Pool struct {
	inUse  atomic.Int32
	chunks sync.Pool
}

// A chunk is a stretch of a file that starts at a multiple of chunkBytes.
type chunk struct {
	pool  *Pool
	index int64
	data  []byte
	// claimed is set by whoever fills it: its goroutine or, if that has found no core yet, its reader.
	claimed atomic.Bool
	// filled is done once data and good are final.
	filled sync.WaitGroup
	good   bool
	// users counts the stream, the goroutine that fills it and each reply that shows it.
	users atomic.Int32
}

func (p *Pool) start(file blob.Blob, index int64) *chunk {
	if p.inUse.Add(1) > budgetChunks {
		p.inUse.Add(-1)
		return nil
	}
	c, _ := p.chunks.Get().(*chunk)
	if c == nil {
		c = &chunk{pool: p, data: make([]byte, chunkBytes)}
	}
	c.index, c.data, c.good = index, c.data[:min(chunkBytes, file.Size()-index*chunkBytes)], false
	c.users.Store(2)
	c.filled.Add(1)
	c.claimed.Store(false)
	go func() {
		c.fill(file)
		c.release()
	}()
	return c
}

func (c *chunk) fill(file blob.Blob) {
	if c.claimed.Swap(true) {
		return
	}
	defer func() {
		_ = recover() // the caller's own read meets the same panic, where it is reported
		c.filled.Done()
	}()
	c.good = blob.Fill(file, c.data, c.index*chunkBytes) == nil
}

func (c *chunk) release() {
	if c.users.Add(-1) == 0 {
		c.pool.inUse.Add(-1)
		c.pool.chunks.Put(c)
	}
}

// A Stream follows the reads of one open file. It is safe for concurrent use.
type Stream struct {
	pool *Pool
	file blob.Blob

	mu sync.Mutex
	// The latest reads covered runStart to runEnd without a gap.
	runStart, runEnd int64
	// ahead are consecutive chunks.
	ahead []*chunk
	// watch drops them if the reader has not moved on from watchedEnd.
	watch      *time.Timer
	watchedEnd int64
}

// NewStream returns a stream of file, which must be closed.
func (p *Pool) NewStream(file blob.Blob) *Stream { return &Stream{pool: p, file: file} }

// A Piece is bytes that lie in one chunk or two. They are valid until Release.
type Piece struct {
	Parts  [2][]byte
	chunks [2]*chunk
}

// Release gives the bytes back.
func (p *Piece) Release() {
	for _, c := range p.chunks {
		if c != nil {
			c.release()
		}
	}
}

// Take notes a read of n bytes at off, and returns them, cut to the file's end, if they were read ahead.
func (s *Stream) Take(off int64, n int) (piece Piece, ok bool) {
	end := min(off+int64(n), s.file.Size())
	if off >= end || n > chunkBytes {
		return Piece{}, false
	}
	piece.chunks = s.advance(off, end)
	for i, c := range piece.chunks {
		if c == nil {
			break
		}
		c.fill(s.file)
		if c.filled.Wait(); !c.good {
			break
		}
		start := c.index * chunkBytes
		piece.Parts[i] = c.data[off-start : min(end-start, chunkBytes)]
		if off += int64(len(piece.Parts[i])); off == end {
			return piece, true
		}
	}
	piece.Release()
	return Piece{}, false
}

// advance returns the chunks that hold off to end, as far as there are any, and starts the next.
func (s *Stream) advance(off, end int64) (found [2]*chunk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if off != s.runEnd {
		s.runStart = off
		s.dropBefore(s.file.Size())
	}
	s.runEnd = end
	if len(s.ahead) > 0 && s.ahead[0].index == off/chunkBytes {
		for i, c := range s.ahead[:min(len(s.ahead), int((end-1)/chunkBytes-off/chunkBytes)+1)] {
			c.users.Add(1)
			found[i] = c
		}
	}
	s.dropBefore(end)
	if end-s.runStart < minRun {
		return found
	}
	next := (end + chunkBytes - 1) / chunkBytes
	if len(s.ahead) > 0 {
		next = s.ahead[len(s.ahead)-1].index + 1
	}
	// A short run is more likely to end soon, so it earns less.
	reach := min(end+min(end-s.runStart, depth*chunkBytes), s.file.Size())
	for ; next*chunkBytes < reach; next++ {
		c := s.pool.start(s.file, next)
		if c == nil {
			break
		}
		s.ahead = append(s.ahead, c)
	}
	if s.watch == nil && len(s.ahead) > 0 {
		s.watch, s.watchedEnd = time.AfterFunc(idleTime, s.dropIfIdle), end
	}
	return found
}

// dropBefore releases the chunks that hold nothing from off on.
func (s *Stream) dropBefore(off int64) {
	for len(s.ahead) > 0 && min((s.ahead[0].index+1)*chunkBytes, s.file.Size()) <= off {
		s.ahead[0].release()
		s.ahead = slices.Delete(s.ahead, 0, 1)
	}
}

func (s *Stream) dropIfIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runEnd == s.watchedEnd || len(s.ahead) == 0 {
		s.dropBefore(s.file.Size())
		s.watch = nil
		return
	}
	s.watchedEnd = s.runEnd
	s.watch.Reset(idleTime)
}

// Close gives the stream's chunks back, each as soon as nothing else uses it.
func (s *Stream) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropBefore(s.file.Size())
	if s.watch != nil {
		s.watch.Stop() // or it would keep the file alive a little longer
	}
}
