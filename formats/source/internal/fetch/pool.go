package fetch

import (
	"container/list"
	"sync"
	"time"

	"github.com/edsrzf/mmap-go"
)

// The pool's sizes, in blocks.
const (
	// reserve is never taken for reading ahead.
	reserve = 64
	// poolBlocks make 74 MiB.
	poolBlocks = maxWindow + maxRequest + reserve
	// keptSpent blocks stay for another read, such as of a header, before new memory is touched.
	keptSpent = 128
)

// idleTime is how long a block waits for its first reader, and the pool for any.
const idleTime = 10 * time.Second

type block struct {
	file  *File
	index int64
	// data, stored and err are settled once ready is closed.
	data   []byte
	stored bool
	err    error
	ready  chan struct{}

	onHeap bool
	// served counts the bytes that were read from it.
	served int
	users  int
	// queue is where it has waited, since when, while it has no users.
	queue   *list.List
	element *list.Element
	since   time.Time
}

// isSpent allows for the padding between tensors.
func (b *block) isSpent() bool { return b.served > 0 && b.served >= len(b.data)-1024 }

// A memory holds the blocks of all files. It lies outside the heap, where it would double the garbage.
type memory struct {
	mu     sync.Mutex
	region mmap.MMap
	free   [][]byte
	// The blocks without users, oldest first. Those in the first three are given up in that order:
	// a spent one is hardly wanted again, a stored one is cheap to get back, and a begun one is not.
	spent, stored, begun, unread list.List
	// paces has the folders that were read since the pool was last idle.
	paces map[string]*pace

	sweeper *time.Timer
	wasUsed bool
}

var pool memory

// wake notes a read.
func (m *memory) wake() {
	m.wasUsed = true
	if m.sweeper != nil {
		return
	}
	m.sweeper = time.AfterFunc(idleTime, m.sweep)
	m.paces = map[string]*pace{}
	m.region, _ = mmap.MapRegion(nil, poolBlocks*BlockBytes, mmap.COPY, mmap.ANON, 0) // else the heap serves
	for end := len(m.region); end > 0; end -= BlockBytes {
		m.free = append(m.free, m.region[end-BlockBytes:end:end])
	}
}

// sweep gives the memory back once nobody reads.
func (m *memory) sweep() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.wasUsed {
		for _, queue := range []*list.List{&m.spent, &m.stored, &m.begun, &m.unread} {
			for queue.Len() > 0 {
				m.evictOldest(queue)
			}
		}
	}
	if m.wasUsed || len(m.free)*BlockBytes < len(m.region) {
		m.wasUsed = false
		m.sweeper.Reset(idleTime)
		return
	}
	_ = m.region.Unmap() // fails only if there is none
	m.region, m.free, m.sweeper = nil, nil, nil
}

// allot gives a block its buffer.
func (m *memory) allot(b *block, size int64) {
	if m.spent.Len() > keptSpent {
		m.evictOldest(&m.spent)
	}
	for _, queue := range []*list.List{&m.spent, &m.stored, &m.begun} {
		for len(m.free) == 0 && queue.Len() > 0 {
			m.evictOldest(queue)
		}
	}
	if len(m.free) == 0 {
		b.data, b.onHeap = make([]byte, size), true
		return
	}
	last := len(m.free) - 1
	b.data, m.free = m.free[last][:size], m.free[:last]
}

// hasRoom reports whether so many blocks may be read ahead.
func (m *memory) hasRoom(blocks int64) bool {
	for m.unread.Len() > 0 && time.Since(m.unread.Front().Value.(*block).since) > idleTime {
		m.evictOldest(&m.unread)
	}
	return int64(len(m.free)+m.spent.Len()+m.stored.Len()+m.begun.Len()) >= blocks+reserve
}

func (m *memory) evictOldest(queue *list.List) {
	b := queue.Remove(queue.Front()).(*block)
	delete(b.file.blocks, b.index)
	m.reclaim(b)
}

func (m *memory) reclaim(b *block) {
	if !b.onHeap {
		m.free = append(m.free, b.data[:BlockBytes])
	}
}

func (m *memory) hold(b *block) {
	if b.users == 0 {
		b.queue.Remove(b.element)
	}
	b.users++
}

func (m *memory) release(b *block) {
	b.users--
	switch {
	case b.users > 0:
		return
	case b.err != nil:
		m.reclaim(b)
		return
	case b.isSpent():
		b.queue = &m.spent
	case b.stored:
		b.queue = &m.stored
	case b.served > 0:
		b.queue = &m.begun
	default:
		b.queue = &m.unread
	}
	b.element, b.since = b.queue.PushBack(b), time.Now()
}
