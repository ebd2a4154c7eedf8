package catalog

import (
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"modelfs/formats/source"
)

// Recheck is the longest that an answer about the disk is reused without looking again.
const Recheck = 400 * time.Millisecond

// A check is the time and the cost of the latest look at the disk.
type check struct {
	at   time.Time
	took time.Duration
}

func checkedSince(start time.Time) check { return check{start, time.Since(start)} }

// due reports whether to look again. A cheap look is repeated sooner, as long as looking takes
// about a hundredth of the time; a slow one is not repeated at once.
func (c check) due() bool { return time.Since(c.at)-c.took >= min(100*c.took, Recheck) }

const (
	memoryBudget = 16 << 20
	// minFacts fit the budget whatever their size.
	minFacts = 4
	// factOverhead is the size of a fact apart from its path and its value's own allocations.
	factOverhead = 400
)

// memory holds small facts about files and folders, and drops the least recently used.
type memory struct {
	mu    sync.Mutex
	facts *simplelru.LRU[factKey, *fact]
	bytes int
}

type factKey struct{ question, path string }

type fact struct {
	bytes int // guarded by the memory's lock

	mu      sync.Mutex
	value   any
	stamp   source.Stamp
	checked check
}

func (m *memory) fact(key factKey) *fact {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.facts == nil {
		m.facts, _ = simplelru.NewLRU(math.MaxInt, func(_ factKey, f *fact) { m.bytes -= f.bytes }) // fails only for size 0
	}
	f, ok := m.facts.Get(key)
	if !ok {
		f = new(fact)
		m.facts.Add(key, f)
		m.resize(key, f, 0)
	}
	return f
}

func (m *memory) resize(key factKey, f *fact, valueBytes int) {
	if held, _ := m.facts.Peek(key); held != f {
		return
	}
	// A listing that outweighed the budget would be dropped at once, and read again for each of its names.
	bytes := min(factOverhead+len(key.path)+valueBytes, memoryBudget/minFacts)
	m.bytes += bytes - f.bytes
	f.bytes = bytes
	for m.bytes > memoryBudget {
		m.facts.RemoveOldest()
	}
}

// An answer computes a fact and estimates its size. A failure is not remembered.
type answer[V any] func() (value V, bytes int, err error)

func recall[V any](m *memory, key factKey, stamp source.Stamp, expires bool, compute answer[V]) (V, error) {
	f := m.fact(key)
	f.mu.Lock()
	defer f.mu.Unlock()
	if value, known := f.value.(V); known && f.stamp == stamp && (!expires || !f.checked.due()) {
		return value, nil
	}
	start := time.Now()
	value, bytes, err := compute()
	if err == nil {
		f.value, f.stamp, f.checked = value, stamp, checkedSince(start)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.resize(key, f, bytes)
	}
	return value, err
}

// aboutFile answers a question about a file's contents, once for each version of the file.
func aboutFile[V any](c *Catalog, question, path string, stamp source.Stamp, read func(source.Input) (V, int, error)) (V, error) {
	return recall(&c.memory, factKey{question, path}, stamp, false, func() (none V, _ int, err error) {
		// This runs on goroutines of our own, where a parser's panic would end the daemon.
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%s: %v", path, cause)
			}
		}()
		files := c.Disk.NewSet()
		defer files.Close()
		in, err := files.Peek(path)
		if err != nil {
			return none, 0, err
		}
		return read(in)
	})
}

// aboutFolder answers a question about a folder, again whenever that is due.
func aboutFolder[V any](c *Catalog, question, path string, compute answer[V]) (V, error) {
	return recall(&c.memory, factKey{question, path}, source.Stamp{}, true, compute)
}

func textBytes(texts []string) (total int) {
	const header = 16
	for _, s := range texts {
		total += header + len(s)
	}
	return total
}
