package readahead

import (
	"slices"
	"sync"
	"time"

	"modelfs/formats/blob"
)

const (
	// depth is how many chunks a stream keeps ahead of its reader.
	depth = 3
	// minRun is how much must be read in order first, so that reading a row decodes only the row.
	minRun = chunkBytes / 2
)

// A Stream follows the reads of one open file. It is safe for concurrent use.
type Stream struct {
	pool   *Pool
	file   blob.Blob
	thread uint32

	mu sync.Mutex
	// The latest reads covered runStart to runEnd without a gap.
	runStart, runEnd int64
	// ahead are consecutive chunks.
	ahead []*chunk
	// watch is set while the file is being read in order. It stops the stream if the reader has not
	// moved on from watchedEnd.
	watch      *time.Timer
	watchedEnd int64
}

// NewStream returns a stream of a file that the given thread has opened.
func (p *Pool) NewStream(file blob.Blob, thread uint32) *Stream {
	return &Stream{pool: p, file: file, thread: thread}
}

// Take notes a read of n bytes at off. If they were read ahead, it makes them the empty reply r,
// cut to the file's end, and reports true.
func (s *Stream) Take(r *Reply, off int64, n int) bool {
	end := min(off+int64(n), s.file.Size())
	if off >= end || n > chunkBytes {
		return false
	}
	r.chunks = s.advance(off, end)
	for i, c := range r.chunks {
		if c == nil {
			break
		}
		s.fill(c)
		c.filled.Wait()
		if !c.good {
			break
		}
		start := c.index * chunkBytes
		r.Parts[i] = c.data[off-start : min(end-start, chunkBytes)]
		off += int64(len(r.Parts[i]))
		if off == end {
			return true
		}
	}
	r.Release()
	return false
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
		spanned := int((end-1)/chunkBytes-off/chunkBytes) + 1
		for i, c := range s.ahead[:min(len(s.ahead), spanned)] {
			c.users.Add(1)
			found[i] = c
		}
	}
	s.dropBefore(end)
	if end-s.runStart < minRun {
		return found
	}
	if s.watch == nil {
		s.watch = time.AfterFunc(idleTime, s.stopIfIdle)
		s.watchedEnd = end
		s.pool.countReader(s.thread, 1)
	}
	if s.pool.hasSpareCore() {
		// A short run is more likely to end soon, so it earns less.
		s.startUpTo(min(end+min(end-s.runStart, depth*chunkBytes), s.file.Size()))
	}
	return found
}

func (s *Stream) startUpTo(reach int64) {
	next := (s.runEnd + chunkBytes - 1) / chunkBytes
	if len(s.ahead) > 0 {
		next = s.ahead[len(s.ahead)-1].index + 1
	}
	for ; next*chunkBytes < reach; next++ {
		c := s.pool.take(min(chunkBytes, s.file.Size()-next*chunkBytes))
		if c == nil {
			return
		}
		c.index, c.good = next, false
		c.claimed.Store(false)
		c.users.Add(1)
		c.filled.Add(1)
		s.ahead = append(s.ahead, c)
		go func() {
			s.fill(c)
			c.release()
		}()
	}
}

func (s *Stream) fill(c *chunk) {
	taken := c.claimed.Swap(true)
	if taken {
		return
	}
	defer func() {
		_ = recover() // the read that then falls back meets the same panic, where it is reported
		c.filled.Done()
	}()
	c.good = blob.Fill(s.file, c.data, c.index*chunkBytes) == nil
}

// dropBefore releases the chunks that hold nothing from off on.
func (s *Stream) dropBefore(off int64) {
	for len(s.ahead) > 0 && min((s.ahead[0].index+1)*chunkBytes, s.file.Size()) <= off {
		s.ahead[0].release()
		s.ahead = slices.Delete(s.ahead, 0, 1)
	}
}

func (s *Stream) stopIfIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watch == nil || s.runEnd == s.watchedEnd {
		s.stop()
		return
	}
	s.watchedEnd = s.runEnd
	s.watch.Reset(idleTime)
}

func (s *Stream) stop() {
	s.dropBefore(s.file.Size())
	if s.watch != nil {
		s.watch.Stop()
		s.watch = nil
		s.pool.countReader(s.thread, -1)
	}
}

// Close gives the stream's chunks back, each as soon as nothing else uses it.
func (s *Stream) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
}
