package readahead

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"modelfs/formats/blob"
)

const (
	// depth is how many chunks a stream keeps ahead of its reader.
	depth = 3
	// minRun is how much must be read in order first, so that reading a row decodes only the row.
	minRun = chunkBytes / 2
	// quickBytesPerNanosecond is about the speed at which the kernel copies a reply.
	quickBytesPerNanosecond = 10
)

// A Stream follows the reads of one open file. It is safe for concurrent use.
type Stream struct {
	pool   *Pool
	file   blob.Blob
	thread uint32
	// Filling has taken fillTime, in nanoseconds, for filledBytes.
	fillTime, filledBytes atomic.Int64

	mu sync.Mutex
	// The latest reads covered runStart to runEnd without a gap.
	runStart, runEnd int64
	lastRead         int64
	// ahead are consecutive chunks, of which the first holds the byte at runEnd.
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
// cut to the file's end, and reports true. The caller releases r in either case.
func (s *Stream) Take(r *Reply, off int64, n int) bool {
	end := min(off+int64(n), s.file.Size())
	if off >= end || n > chunkBytes {
		return false
	}
	r.stream = s
	r.chunks, r.next = s.advance(off, end)
	for i, c := range r.chunks {
		if c == nil {
			break
		}
		s.fill(c)
		c.filled.Wait()
		if !c.good {
			break
		}
		r.Parts[i] = c.data[off-c.start : min(end, c.end())-c.start]
		off += int64(len(r.Parts[i]))
		if off == end {
			return true
		}
	}
	r.releaseParts()
	return false
}

// advance returns the chunks that hold off to end, as far as there are any. It starts to fill those
// that follow, or returns the next for the caller to fill.
func (s *Stream) advance(off, end int64) (found [2]*chunk, next *chunk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if off != s.runEnd {
		s.runStart, s.lastRead = off, 0
		s.dropBefore(s.file.Size())
	}
	// The kernel cuts a read that is just too long for one request in two, so sizes may alternate.
	expected := cmp.Or(s.lastRead, end-off)
	s.runEnd, s.lastRead = end, end-off
	for i, c := range s.ahead[:min(len(s.ahead), len(found))] {
		if c.start < end {
			c.users.Add(1)
			found[i] = c
		}
	}
	s.dropBefore(end)
	if end-s.runStart < minRun {
		return found, nil
	}
	if s.watch == nil {
		s.watch = time.AfterFunc(idleTime, s.stopIfIdle)
		s.watchedEnd = end
		s.pool.countReader(s.thread, 1)
	}
	switch {
	case !s.pool.hasSpareCore():
	case s.isSlow():
		// A short run is more likely to end soon, so it earns less.
		s.startUpTo(end + min(end-s.runStart, depth*chunkBytes))
	case s.reach() < end+expected:
		next = s.extendTo(max(end+expected, s.reach()+minPooledRead))
	}
	return found, next
}

// isSlow reports whether decoding has taken longer than handing it to another core costs.
func (s *Stream) isSlow() bool {
	return s.fillTime.Load()*quickBytesPerNanosecond > s.filledBytes.Load()
}

// reach is where the chunks end.
func (s *Stream) reach() int64 {
	if len(s.ahead) == 0 {
		return s.runEnd
	}
	return s.ahead[len(s.ahead)-1].end()
}

// extendTo adds a chunk that the caller must fill and release. There is none at the end of the
// file or of the budget.
func (s *Stream) extendTo(end int64) *chunk {
	start := s.reach()
	if start == s.file.Size() {
		return nil
	}
	c := s.pool.take(min(end, s.file.Size()) - start)
	if c == nil {
		return nil
	}
	c.start, c.good = start, false
	c.claimed.Store(false)
	c.users.Add(1)
	c.filled.Add(1)
	s.ahead = append(s.ahead, c)
	return c
}

func (s *Stream) startUpTo(end int64) {
	for s.reach() < end {
		c := s.extendTo((s.reach()/chunkBytes + 1) * chunkBytes)
		if c == nil {
			return
		}
		go s.fillAndRelease(c)
	}
}

func (s *Stream) fillAndRelease(c *chunk) {
	s.fill(c)
	c.release()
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
	began := time.Now()
	c.good = blob.Fill(s.file, c.data, c.start) == nil
	s.fillTime.Add(int64(time.Since(began)))
	s.filledBytes.Add(int64(len(c.data)))
}

// dropBefore releases the chunks that hold nothing from off on.
func (s *Stream) dropBefore(off int64) {
	for len(s.ahead) > 0 && s.ahead[0].end() <= off {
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
