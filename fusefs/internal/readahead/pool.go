// Package readahead prepares the replies to a mount's reads. With direct I/O the kernel sends one
// request at a time, so decoding, copying and waking the reader would otherwise take turns. A file
// that is quick to decode has its next reply prepared while the reader wakes up, by whoever sent
// the last. One that is slow has its next chunks decoded on other cores.
//
// It changes only when and where bytes are decoded. Without a chunk to give, for want of budget or
// after a failure, it reads exactly the range that was asked for.
package readahead

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"modelfs/internal/hugepages"
)

const (
	chunkBytes = 1 << 20
	// budgetChunks bounds the memory of all streams together.
	budgetChunks = 16
	// idleTime is how long a stream keeps its chunks, and the pool its memory, when nobody reads.
	idleTime = 200 * time.Millisecond
)

// A Pool is the memory that streams share. The zero Pool is ready to use.
//
// The memory is in huge pages where the system has them. The kernel pins a reply 4 KiB at a time,
// and walking small pages for that costs about a tenth of the whole read.
type Pool struct {
	mu sync.Mutex
	// unmap is nil while the pool has no memory.
	unmap func()
	// free is a stack, so that the next chunk is the one most likely to be in a cache.
	free []*chunk
	// used says that a chunk was taken since the latest look for idleness.
	used bool
	// readers counts, for each thread, its streams that are being read in order.
	readers map[uint32]int
}

// A chunk is a buffer of the pool. While it is read ahead, it holds a stretch of a file.
type chunk struct {
	pool *Pool
	data []byte
	// users counts the stream, the one that is meant to fill it and each reply that shows it.
	users atomic.Int32

	start int64
	// claimed is set by whoever fills it: the one that was meant to or, if that is late, its reader.
	claimed atomic.Bool
	// filled is done once data and good are final.
	filled sync.WaitGroup
	good   bool
}

// take returns a chunk of size bytes with one user, or nil if the budget is spent.
func (p *Pool) take(size int64) *chunk {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unmap == nil {
		p.mapArena()
	}
	if len(p.free) == 0 {
		return nil
	}
	c := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	p.used = true
	c.data = c.data[:size]
	c.users.Store(1)
	return c
}

func (c *chunk) end() int64 { return c.start + int64(len(c.data)) }

func (c *chunk) release() {
	left := c.users.Add(-1)
	if left == 0 {
		c.pool.mu.Lock()
		defer c.pool.mu.Unlock()
		c.pool.free = append(c.pool.free, c)
	}
}

func (p *Pool) mapArena() {
	arena, unmap := hugepages.Map(budgetChunks * chunkBytes)
	for i := budgetChunks; i > 0; i-- {
		p.free = append(p.free, &chunk{pool: p, data: arena[(i-1)*chunkBytes:][:0:chunkBytes]})
	}
	p.unmap = unmap
	time.AfterFunc(idleTime, p.unmapIfIdle)
}

func (p *Pool) unmapIfIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.used || len(p.free) < budgetChunks {
		p.used = false
		time.AfterFunc(idleTime, p.unmapIfIdle)
		return
	}
	p.unmap()
	p.unmap, p.free = nil, nil
}

// countReader adds a stream to a thread's count, or takes one off.
func (p *Pool) countReader(thread uint32, change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.readers == nil {
		p.readers = map[uint32]int{}
	}
	p.readers[thread] += change
	if p.readers[thread] == 0 {
		delete(p.readers, thread)
	}
}

// hasSpareCore reports whether reading ahead can help. Each reader keeps one core busy, and with
// none to spare a chunk would only go cold before it is sent.
func (p *Pool) hasSpareCore() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.readers) < cores()
}

var cores = sync.OnceValue(func() int { return runtime.GOMAXPROCS(0) })
