package catalog

import (
	"container/list"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"modelfs/formats/source"
)

// Bounds on the models that nobody is using. The latest one stays whatever its size.
const (
	maxIdleModels = 32
	maxIdleBytes  = 64 << 20
	// An idle model is closed after idleTime, plus idleTimePerParse times what parsing it took.
	idleTime         = 3 * time.Second
	idleTimePerParse = 50
)

// Weighed is a value that can estimate its bytes on the heap.
type Weighed interface{ Resident() int64 }

// A Cache keeps what was made of each model, failures too, for as long as every file that went
// into it is unchanged. It is safe for concurrent use.
type Cache[T Weighed] struct {
	catalog *Catalog
	load    func(*Model, *source.Set) (T, error)
	// maxIdleFiles leaves most descriptors to the models in use.
	maxIdleFiles int

	mu        sync.Mutex
	current   map[modelKey]*Lease[T]
	idle      list.List // of *Lease[T], the oldest first
	idleBytes int64
	idleFiles int
}

type modelKey struct{ path, variant string }

// A Lease is one version of a model, which stays readable until every holder has released it.
type Lease[T Weighed] struct {
	Value T
	// Err is why the model could not be opened.
	Err error
	// Files are those that were consulted.
	Files *source.Set
	// ModTime is the latest among them at the time of parsing.
	ModTime time.Time

	cache *Cache[T]
	key   modelKey

	mu        sync.Mutex // held while parsing or checking
	checked   check
	parseTime time.Duration

	access struct {
		sync.Mutex
		source.Access
		checked check
		version uint64 // of the files that it covers
	}

	// These are guarded by the cache's lock.
	holders int
	idleAt  *list.Element
	expiry  *time.Timer
	bytes   int64
	files   int
}

// NewCache returns a cache of what load makes of the models in a catalog.
func NewCache[T Weighed](c *Catalog, load func(*Model, *source.Set) (T, error)) *Cache[T] {
	var descriptors unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &descriptors) // fails only for an unknown resource
	return &Cache[T]{catalog: c, load: load, maxIdleFiles: int(min(descriptors.Cur/4, 1024)), current: map[modelKey]*Lease[T]{}}
}

// Acquire returns the present version of a model, parsing it once however many callers come.
func (c *Cache[T]) Acquire(model *Model) *Lease[T] {
	for {
		lease := c.hold(modelKey{model.Path, model.Variant})
		if lease.refresh(model) {
			return lease
		}
	}
}

func (c *Cache[T]) hold(key modelKey) *Lease[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	lease := c.current[key]
	if lease == nil {
		lease = &Lease[T]{cache: c, key: key, Files: c.catalog.Disk.NewSet()}
		c.current[key] = lease
	}
	c.wake(lease)
	lease.holders++
	return lease
}

// refresh parses a new lease and checks an old one. One that is out of date, or whose parser
// panics, is retired and released.
func (l *Lease[T]) refresh(model *Model) (good bool) {
	l.mu.Lock()
	defer func() {
		l.mu.Unlock()
		if !good {
			l.release(true)
		}
	}()
	start := time.Now()
	switch {
	case l.parseTime == 0:
		if l.Value, l.Err = l.cache.load(model, l.Files); l.Err != nil {
			l.Files.Close()
		}
		l.ModTime, l.parseTime = l.Files.Tally().ModTime, max(time.Since(start), 1)
	case l.checked.due():
		if source.IsTransient(l.Err) || l.Files.Stale() {
			return false
		}
		l.checked = checkedSince(start)
	}
	return true
}

// Access returns who can read all the files that have been consulted so far. It is remembered for
// a moment, since it takes a walk to each shard and is asked for each tensor.
func (l *Lease[T]) Access() source.Access {
	a := &l.access
	a.Lock()
	defer a.Unlock()
	if version := l.Files.Tally().Version; version != a.version || a.checked.due() {
		start := time.Now()
		// The paths of replaced files say nothing about them, so until the lease is retired the last answer stands.
		if now := l.Files.Access(l.key.path); version != a.version || a.checked == (check{}) || now != a.Access && !l.Files.Stale() {
			a.Access = now
		}
		a.version, a.checked = version, checkedSince(start)
	}
	return a.Access
}

// Release ends one holder's use.
func (l *Lease[T]) Release() { l.release(false) }

func (l *Lease[T]) release(retire bool) {
	var bytes int64
	var files int
	if !retire && l.Err == nil {
		bytes, files = l.Value.Resident(), l.Files.Tally().Files
	}
	for _, lease := range l.cache.put(l, retire, bytes, files) {
		lease.Files.Close() // outside the lock: closing a remote file can take long
	}
}

// put takes a lease back and returns those that must now be closed.
func (c *Cache[T]) put(l *Lease[T], retire bool, bytes int64, files int) (closing []*Lease[T]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if retire && c.current[l.key] == l {
		delete(c.current, l.key)
	}
	if l.holders--; l.holders > 0 {
		return nil
	}
	if c.current[l.key] != l {
		return []*Lease[T]{l}
	}
	l.idleAt, l.bytes, l.files = c.idle.PushBack(l), bytes, files
	c.idleBytes, c.idleFiles = c.idleBytes+bytes, c.idleFiles+files
	l.expiry = time.AfterFunc(idleTime+idleTimePerParse*l.parseTime, l.expire)
	for c.idle.Len() > 1 && (c.idle.Len() > maxIdleModels || c.idleBytes > maxIdleBytes || c.idleFiles > c.maxIdleFiles) {
		oldest := c.idle.Front().Value.(*Lease[T])
		c.evict(oldest)
		closing = append(closing, oldest)
	}
	return closing
}

func (l *Lease[T]) expire() {
	l.cache.mu.Lock()
	idle := l.idleAt != nil
	if idle {
		l.cache.evict(l)
	}
	last := len(l.cache.current) == 0
	l.cache.mu.Unlock()
	if !idle {
		return
	}
	if l.Files.Close(); last && l.cache.catalog.Idle != nil {
		go l.cache.catalog.Idle() // from a goroutine that does not keep l alive
	}
}

func (c *Cache[T]) evict(l *Lease[T]) {
	c.wake(l)
	delete(c.current, l.key)
}

// wake takes a lease off the idle list, if it is there.
func (c *Cache[T]) wake(l *Lease[T]) {
	if l.idleAt == nil {
		return
	}
	l.expiry.Stop()
	c.idle.Remove(l.idleAt)
	l.idleAt, c.idleBytes, c.idleFiles = nil, c.idleBytes-l.bytes, c.idleFiles-l.files
}
