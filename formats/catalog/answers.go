package catalog

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"modelfs/formats/source"
	"modelfs/internal/parallel"
	"modelfs/internal/recheck"
)

const (
	answersBudget = 16 << 20
	// minAnswers fit the budget whatever their size.
	minAnswers = 4
	// answerOverhead is the size of an answer apart from its path and its value's own allocations.
	answerOverhead = 400
)

// A question asks one thing of a path. All answers to a topic have one type.
type question struct {
	topic, path string
	// place is set if the answer holds models, since these know their places.
	place string
}

// An answerCache holds small answers about files and folders, and drops the least recently used.
type answerCache struct {
	mu      sync.Mutex
	answers *simplelru.LRU[question, *answer]
	bytes   int
}

type answer struct {
	bytes int // guarded by the cache's lock

	mu    sync.Mutex // held while the value is computed, so that this happens once
	value any
	// version is that of the file which the value describes, or nil if the value expires instead.
	version any
	checked recheck.Check

	// survey, if set, holds the value for those who do not wait for the next. See [surveyed].
	survey   atomic.Pointer[survey]
	renewing atomic.Bool
}

// slot returns the answer to a question, which is empty if it is new.
func (c *answerCache) slot(q question) *answer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answers == nil {
		evicted := func(_ question, a *answer) { c.bytes -= a.bytes }
		c.answers, _ = simplelru.NewLRU(math.MaxInt, evicted) // fails only for size 0
	}
	a, ok := c.answers.Get(q)
	if !ok {
		a = new(answer)
		c.answers.Add(q, a)
		c.resize(q, a, 0)
	}
	return a
}

func (c *answerCache) resize(q question, a *answer, valueBytes int) {
	switch held, _ := c.answers.Get(q); held {
	case a:
	case nil: // the answers that it was computed from have pushed it out
		a.bytes = 0
		c.answers.Add(q, a)
	default:
		return
	}
	// An answer that outweighed the budget would be dropped at once, and computed again for each who asks.
	bytes := min(answerOverhead+len(q.path)+valueBytes, answersBudget/minAnswers)
	c.bytes += bytes - a.bytes
	a.bytes = bytes
	for c.bytes > answersBudget {
		c.answers.RemoveOldest()
	}
}

// cached returns the answer for one version of a file or, with a nil version, a recent answer.
// compute also estimates the value's size. A failure is not kept.
func cached[V any](c *answerCache, q question, version any, compute func() (value V, bytes int, err error)) (V, error) {
	a := c.slot(q)
	a.mu.Lock()
	defer a.mu.Unlock()
	if value, known := a.value.(V); known && a.version == version && (version != nil || !a.checked.Due()) {
		return value, nil
	}
	start := time.Now()
	value, bytes, err := compute()
	if err == nil {
		a.value, a.version, a.checked = value, version, recheck.Since(start)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.resize(q, a, bytes)
	}
	return value, err
}

// readOnce answers a question about a file's contents, once for each version of the file.
func readOnce[V any](c *Catalog, q question, stamp source.Stamp, read func(source.Input) (V, int, error)) (V, error) {
	return cached(&c.answers, q, stamp.Version, func() (value V, bytes int, err error) {
		files := c.NewSet()
		defer files.Close()
		in, err := files.Peek(q.path)
		if err == nil {
			err = parallel.Recovering(func() (err error) {
				value, bytes, err = read(in)
				return err
			})
		}
		return value, bytes, err
	})
}

// readOrZero is [readOnce] for a question that a folder can do without. It gives the zero value for
// a file that is absent, fails or does not answer in time.
func readOrZero[V any](c *Catalog, q question, read func(source.Input) (V, int, error)) (zero V) {
	return withTimeout(c, q, zero, func() V {
		stamp, err := c.storage().Stat(q.path)
		if err != nil {
			return zero
		}
		value, _ := readOnce(c, q, stamp, read)
		return value
	})
}

// A pendingAnswer is being computed, and may be stalled.
type pendingAnswer struct {
	deadline time.Time
	done     chan struct{}
	value    any
}

// withTimeout returns what compute gives, or the fallback once the catalog's Patience has run out.
// All who ask share one computation and its deadline, so a stalled file costs the wait only once.
func withTimeout[V any](c *Catalog, q question, fallback V, compute func() V) V {
	if c.Patience == 0 {
		return compute()
	}
	fresh := &pendingAnswer{deadline: time.Now().Add(c.Patience), done: make(chan struct{}), value: fallback}
	held, underWay := c.pending.LoadOrStore(q, fresh)
	pending := held.(*pendingAnswer)
	if !underWay {
		go func() {
			_ = parallel.Recovering(func() error { // a panic leaves the fallback
				pending.value = compute()
				return nil
			})
			c.pending.Delete(q)
			close(pending.done)
		}()
	}
	select {
	case <-pending.done:
		return pending.value.(V)
	case <-time.After(time.Until(pending.deadline)):
		return fallback
	}
}

func textBytes(texts ...string) (total int) {
	const header = 16
	for _, s := range texts {
		total += header + len(s)
	}
	return total
}
