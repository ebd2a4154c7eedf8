// Package cache keeps, for the whole process, bytes that are costly to compute again: what was
// inflated from a compressed member, and bands of transposed arrays.
//
// All of it together stays within [Budget]. Each kind has its own share, so that a stream of one
// cannot push out another. Buffers are made on first use and reused from then on. Nothing ever
// waits for room, so computing one entry may read others.
package cache

import (
	"sync"
	"sync/atomic"
)

// The size of an entry of each kind.
const (
	BandBytes   = 8 << 20
	PageBytes   = 128 << 10
	WindowBytes = 32 << 10
	// InflaterBytes covers an inflater's history, tables, input buffer and copy of the window.
	InflaterBytes = 192 << 10
)

// Budget is the most memory that is kept between reads.
const Budget = 32 << 20

const (
	bands = 2
	pages = 88
	// Inflaters is how many may be kept idle. Package archive holds them.
	Inflaters = 8
	windows   = (Budget - bands*BandBytes - pages*PageBytes - Inflaters*InflaterBytes) / WindowBytes
)

var (
	// Bands holds stretches of strided arrays in row-major order.
	Bands = Cache{capacity: bands, entryBytes: BandBytes}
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
}

// A Cache holds a few entries of one size and replaces the least recently used.
type Cache struct {
	capacity, entryBytes int

	mu      sync.Mutex
	entries []*entry
	clock   uint64
}

type entry struct {
	key     Key
	users   int
	lastUse uint64

	filling sync.Mutex
	filled  bool
	data    []byte
}

// Get fills dst from byte off of an entry, and reports whether the entry was there.
func (c *Cache) Get(key Key, dst []byte, off int) bool {
	found, _ := c.Load(key, dst, off, nil)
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
func (c *Cache) Load(key Key, dst []byte, off int, fill func(buffer []byte) error) (bool, error) {
	e := c.acquire(key, fill != nil)
	if e == nil {
		return false, nil
	}
	defer c.release(e)
	filled, err := e.ensure(fill)
	if filled {
		copy(dst, e.data[off:])
	}
	return filled, err
}

func (e *entry) ensure(fill func(buffer []byte) error) (filled bool, err error) {
	e.filling.Lock()
	defer e.filling.Unlock()
	if !e.filled && fill != nil {
		err = fill(e.data)
		e.filled = err == nil
	}
	return e.filled, err
}

func (c *Cache) acquire(key Key, create bool) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	var oldest *entry
	for _, e := range c.entries {
		if e.key == key {
			e.users++
			return e
		}
		if e.users == 0 && (oldest == nil || e.lastUse < oldest.lastUse) {
			oldest = e
		}
	}
	if create && len(c.entries) < c.capacity {
		oldest = &entry{data: make([]byte, c.entryBytes)}
		c.entries = append(c.entries, oldest)
	}
	if !create || oldest == nil {
		return nil
	}
	oldest.key, oldest.users, oldest.filled = key, 1, false
	return oldest
}

func (c *Cache) release(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock++
	e.users, e.lastUse = e.users-1, c.clock
}
