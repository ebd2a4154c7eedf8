package tree

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"modelfs/formats/catalog"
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

// A modelCache keeps each parsed model, or its failure, for as long as every file that went into it
// is unchanged. Files are closed outside its lock, since closing a remote one can take long.
type modelCache struct {
	newSet func() *source.Set
	load   func(*catalog.Model, *source.Set) (*containerDirectory, error)
	// onEmpty, if set, gives memory back. It is called when the last model has been closed for want
	// of use, and after a pass over a large one.
	onEmpty      func()
	maxIdleFiles int
	checkRounds  atomic.Uint64

	mu      sync.Mutex
	current map[modelKey]*lease
	idle    []*lease // the oldest first
}

type modelKey struct{ path, variant string }

// idleFileLimit leaves most descriptors to the models in use.
func idleFileLimit() int {
	var descriptors unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &descriptors) // fails only for an unknown resource
	return int(min(descriptors.Cur/4, 1024))
}

// acquire returns the present version of a model, parsing it once however many callers come.
func (c *modelCache) acquire(model *catalog.Model) *lease {
	for {
		l := c.hold(modelKey{model.Path, model.Variant})
		if l.refresh(model) {
			c.shrinkAfterWork(l.contents)
			return l
		}
	}
}

// shrinkAfterWork gives back the garbage from a pass over a large model, which is as much again as the model.
func (c *modelCache) shrinkAfterWork(d *containerDirectory) {
	const large = maxIdleBytes / 4
	if d != nil && c.onEmpty != nil && d.resident.Load() > large && !d.shrunk.Swap(true) {
		go c.onEmpty()
	}
}

func (c *modelCache) hold(key modelKey) *lease {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.current[key]
	if l == nil {
		l = &lease{cache: c, key: key, files: c.newSet()}
		c.current[key] = l
	}
	c.leaveIdle(l)
	l.holders++
	return l
}

// retire sees that nobody acquires a lease again.
func (c *modelCache) retire(l *lease) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current[l.key] == l {
		delete(c.current, l.key)
	}
}

// putBack ends one hold on a lease, and returns the leases that must now be closed.
func (c *modelCache) putBack(l *lease) (closing []*lease) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l.holders--
	if l.holders > 0 {
		return nil
	}
	if c.current[l.key] != l {
		return []*lease{l}
	}
	l.idleFiles = l.files.Tally().Files
	l.expiry = time.AfterFunc(idleTime+idleTimePerParse*l.parseTime, func() { c.expire(l) })
	c.idle = append(c.idle, l)
	for len(c.idle) > 1 && c.tooMuchIsIdle() {
		closing = append(closing, c.idle[0])
		c.evict(c.idle[0])
	}
	return closing
}

func (c *modelCache) tooMuchIsIdle() bool {
	var bytes int64
	var files int
	for _, l := range c.idle {
		if l.contents != nil { // a failure holds nothing open
			bytes += l.contents.resident.Load()
			files += l.idleFiles
		}
	}
	return len(c.idle) > maxIdleModels || bytes > maxIdleBytes || files > c.maxIdleFiles
}

func (c *modelCache) expire(l *lease) {
	c.mu.Lock()
	if !slices.Contains(c.idle, l) { // it was acquired as the timer fired
		c.mu.Unlock()
		return
	}
	c.evict(l)
	empty := len(c.current) == 0
	c.mu.Unlock()
	l.files.Close()
	if empty && c.onEmpty != nil {
		go c.onEmpty() // from a goroutine that does not keep l alive
	}
}

func (c *modelCache) evict(l *lease) {
	c.leaveIdle(l)
	delete(c.current, l.key)
}

func (c *modelCache) leaveIdle(l *lease) {
	if i := slices.Index(c.idle, l); i >= 0 {
		l.expiry.Stop()
		c.idle = slices.Delete(c.idle, i, i+1)
	}
}
