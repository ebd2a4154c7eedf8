// Package cache keeps, for the whole process, bytes that are costly to compute again: what was
// inflated from a compressed member, and bands of transposed arrays.
//
// All of it together stays within one budget. Each kind has its own share, so that a stream of one
// cannot push out another. Buffers are made on first use and then reused. Nothing ever
// waits for room, so computing one entry may read others.
package cache

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"modelfs/internal/hugepages"
	"modelfs/internal/once"
)

// The size of an entry of each kind.
const (
	BandBytes   = 32 << 20
	PageBytes   = 128 << 10
	WindowBytes = 32 << 10
	// inflaterBytes covers an inflater's history, tables, input buffer and copy of the window.
	inflaterBytes = 192 << 10
)

// budget is the most memory that is kept between reads.
const budget = 80 << 20

const (
	bands = 2
	pages = 88
	// Inflaters is how many may be kept idle. Package archive holds them.
	Inflaters = 8
	windows   = (budget - bands*BandBytes - pages*PageBytes - Inflaters*inflaterBytes) / WindowBytes
)

var (
	// Bands holds stretches of strided arrays in row-major order.
	Bands = Cache{capacity: bands, entryBytes: BandBytes, idleTime: 5 * time.Second}
	// Pages holds inflated data.
	Pages = Cache{capacity: pages, entryBytes: PageBytes}
	// Windows holds the history that an inflater needs to restart in mid-stream.
	Windows = Cache{capacity: windows, entryBytes: WindowBytes}
)

// An Owner stands for a blob in keys, without keeping it alive.
type Owner uint64

var lastOwner atomic.Uint64

// NewOwner returns an owner that is unlike all others.
func NewOwner() Owner { return Owner(lastOwner.Add(1)) }

// A Key names an entry, whose contents never change.
type Key struct {
	Owner Owner
	Index int64
	// Bytes, unless 0, is the size of an entry that is usually read through once. Its buffer is spare
	// after that, and until then is kept for as long as its reader keeps coming back.
	Bytes int64
}

// A Cache holds a few entries of one size and replaces the least recently used.
// No library's would do: an entry's buffer is reused, so it must stay while it is being read.
type Cache struct {
	capacity, entryBytes int
	// idleTime, unless 0, is how long large buffers are kept when nobody reads any of them.
	idleTime time.Duration

	mu sync.Mutex
	// entries has the least recently used first.
	entries []*entry
	// unmaps give the buffers back, and idle calls them.
	unmaps []func()
	idle   *time.Timer
}

// New returns a cache of at most capacity entries, with a budget of its own.
func New(capacity, entryBytes int) *Cache { return &Cache{capacity: capacity, entryBytes: entryBytes} }

type entry struct {
	key    Key
	users  atomic.Int32
	buffer []byte
	filled once.Value[[]byte]
	served atomic.Int64 // bytes
	// cost is how long the entry took to compute.
	cost time.Duration
	// wantedUntil is set by each read of a key that has Bytes.
	wantedUntil atomic.Pointer[time.Time]
}

func (e *entry) isIdle() bool { return e.users.Load() == 0 }

func (e *entry) isSpent() bool {
	return e.key.Bytes > 0 && e.served.Load() >= e.key.Bytes && e.isIdle()
}

// patience is how long a half-read entry waits for its next read, in multiples of its cost. Without
// it, more readers than buffers would replace each other's entries at every read.
const patience = 3

func (e *entry) isAbandoned() bool {
	until := e.wantedUntil.Load()
	return e.isIdle() && (until == nil || !time.Now().Before(*until))
}

// A FillFunc computes an entry at the start of a buffer.
type FillFunc func(buffer []byte) error

var errAbsent = errors.New("not in the cache")

// Get fills dst from byte off of an entry, and reports whether the entry was there.
func (c *Cache) Get(key Key, dst []byte, off int) bool {
	noBuffer := func() []byte { return nil }
	found, _ := c.acquire(key, noBuffer).read(dst, off, func([]byte) error { return errAbsent })
	return found
}

// Put keeps a copy of data, if there is room.
func (c *Cache) Put(key Key, data []byte) {
	_, _ = c.Load(key, nil, 0, func(buffer []byte) error {
		copy(buffer, data)
		return nil
	})
}

// Load is [Cache.Get] that has fill compute an absent entry, once however many callers want it.
// It reports false if fill fails or if every buffer is in use.
func (c *Cache) Load(key Key, dst []byte, off int, fill FillFunc) (bool, error) {
	return c.acquire(key, c.anyBuffer).read(dst, off, fill)
}

// Prepare computes an entry that will probably be wanted, if a buffer is spare. After a failure it is absent.
func (c *Cache) Prepare(key Key, fill FillFunc) {
	_, _ = c.acquire(key, c.spareBuffer).read(nil, 0, fill)
}

// read ends the use of an entry, which may be nil.
func (e *entry) read(dst []byte, off int, fill FillFunc) (bool, error) {
	if e == nil {
		return false, nil
	}
	defer e.users.Add(-1)
	data, err := e.filled.Get(func() ([]byte, error) {
		start := time.Now()
		err := fill(e.buffer)
		e.cost = time.Since(start)
		return e.buffer, err
	})
	if err != nil {
		return false, err
	}
	copy(dst, data[off:])
	if e.key.Bytes > 0 {
		e.served.Add(int64(len(dst)))
		wantedUntil := time.Now().Add(patience * e.cost)
		e.wantedUntil.Store(&wantedUntil)
	}
	return true, nil
}

// acquire begins a use of a key's entry. It returns nil if there is none, and findBuffer gives no room for one.
func (c *Cache) acquire(key Key, findBuffer func() []byte) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.take(func(e *entry) bool { return e.key == key })
	if e == nil {
		buffer := findBuffer()
		if buffer == nil {
			return nil
		}
		e = &entry{key: key, buffer: buffer}
	}
	e.users.Add(1)
	c.entries = append(c.entries, e)
	if c.idle != nil {
		c.idle.Reset(c.idleTime)
	}
	return e
}

// anyBuffer returns a spare buffer, or else that of the least recently used entry that is abandoned.
func (c *Cache) anyBuffer() []byte {
	if spare := c.spareBuffer(); spare != nil {
		return spare
	}
	return c.evict((*entry).isAbandoned)
}

// spareBuffer returns a buffer that no reader is likely to miss, if there is one.
func (c *Cache) spareBuffer() []byte {
	if spent := c.evict((*entry).isSpent); spent != nil || len(c.entries) == c.capacity {
		return spent
	}
	return c.newBuffer()
}

func (c *Cache) newBuffer() []byte {
	if c.idleTime == 0 {
		return make([]byte, c.entryBytes)
	}
	buffer, unmap := hugepages.Map(c.entryBytes)
	c.unmaps = append(c.unmaps, unmap)
	if c.idle == nil {
		c.idle = time.AfterFunc(c.idleTime, c.unmapIfIdle)
	}
	return buffer
}

func (c *Cache) unmapIfIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.ContainsFunc(c.entries, func(e *entry) bool { return !e.isIdle() }) {
		c.idle.Reset(c.idleTime)
		return
	}
	for _, unmap := range c.unmaps {
		unmap()
	}
	c.entries, c.unmaps = nil, nil
}

// evict is [Cache.take] for the entry's buffer.
func (c *Cache) evict(wanted func(*entry) bool) []byte {
	if e := c.take(wanted); e != nil {
		return e.buffer
	}
	return nil
}

// take removes and returns the least recently used entry that is wanted, if any.
func (c *Cache) take(wanted func(*entry) bool) *entry {
	i := slices.IndexFunc(c.entries, wanted)
	if i < 0 {
		return nil
	}
	e := c.entries[i]
	c.entries = slices.Delete(c.entries, i, i+1)
	return e
}
