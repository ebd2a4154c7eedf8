// Package cache keeps, for the whole process, bytes that are costly to compute again: what was
// inflated from a compressed member, and bands of transposed arrays.
//
// All of it together stays within one budget. Each kind has its own share, so that a stream of one
// cannot push out another. Buffers are made on first use and reused from then on. Nothing ever
// waits for room, so computing one entry may read others.
package cache

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"modelfs/internal/once"
)

// The size of an entry of each kind.
const (
	BandBytes   = 8 << 20
	PageBytes   = 128 << 10
	WindowBytes = 32 << 10
	// inflaterBytes covers an inflater's history, tables, input buffer and copy of the window.
	inflaterBytes = 192 << 10
)

// budget is the most memory that is kept between reads.
const budget = 32 << 20

const (
	bands = 2
	pages = 88
	// Inflaters is how many may be kept idle. Package archive holds them.
	Inflaters = 8
	windows   = (budget - bands*BandBytes - pages*PageBytes - Inflaters*inflaterBytes) / WindowBytes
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
// No library's would do: an entry's buffer is reused, so it must stay while it is being read.
type Cache struct {
	capacity, entryBytes int

	mu sync.Mutex
	// entries has the least recently used first.
	entries []*entry
}

type entry struct {
	key    Key
	users  atomic.Int32
	buffer []byte
	filled once.Value[[]byte]
}

var errAbsent = errors.New("not in the cache")

// Get fills dst from byte off of an entry, and reports whether the entry was there.
func (c *Cache) Get(key Key, dst []byte, off int) bool {
	found, _ := c.acquire(key, false).read(dst, off, func([]byte) error { return errAbsent })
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
	return c.acquire(key, true).read(dst, off, fill)
}

// read ends the use of an entry, which may be nil.
func (e *entry) read(dst []byte, off int, fill func(buffer []byte) error) (bool, error) {
	if e == nil {
		return false, nil
	}
	defer e.users.Add(-1)
	data, err := e.filled.Get(func() ([]byte, error) { return e.buffer, fill(e.buffer) })
	if err != nil {
		return false, err
	}
	copy(dst, data[off:])
	return true, nil
}

// acquire begins a use of a key's entry. It returns nil if there is none, and none is to be or can be made.
func (c *Cache) acquire(key Key, create bool) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.take(func(e *entry) bool { return e.key == key })
	if e == nil && create {
		e = c.newEntry(key)
	}
	if e != nil {
		e.users.Add(1)
		c.entries = append(c.entries, e)
	}
	return e
}

func (c *Cache) newEntry(key Key) *entry {
	if len(c.entries) < c.capacity {
		return &entry{key: key, buffer: make([]byte, c.entryBytes)}
	}
	if idle := c.take(func(e *entry) bool { return e.users.Load() == 0 }); idle != nil {
		return &entry{key: key, buffer: idle.buffer}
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
