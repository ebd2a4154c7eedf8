//go:build linux || darwin

package remote

import (
	"errors"
	"io/fs"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// freshTime is how long what a web server or S3 has said of a name is believed.
const freshTime = 5 * time.Second

// A memo is a server's answer, which is asked for once however many want it.
type memo[V any] struct {
	mu    sync.Mutex
	value V
	err   error
	at    time.Time
}

// get returns the answer if it is younger than lifetime, or else what ask makes of the old one.
func (m *memo[V]) get(lifetime time.Duration, ask func(old V) (V, error)) (V, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err != nil && !errors.Is(m.err, fs.ErrNotExist) {
		lifetime = min(lifetime, failureTime)
	}
	if m.at.IsZero() || time.Since(m.at) >= lifetime {
		m.value, m.err = ask(m.value)
		m.at = time.Now()
	}
	return m.value, m.err
}

// forget has the next caller ask again.
func (m *memo[V]) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.at = time.Time{}
}

// memos returns a function that finds the memo of a key, among the most recently used.
func memos[V any](most int) func(key string) *memo[V] {
	table := sync.OnceValue(func() *lru.Cache[string, *memo[V]] {
		table, _ := lru.New[string, *memo[V]](most) // fails only for size 0
		return table
	})
	return func(key string) *memo[V] {
		if found, ok := table().Get(key); ok {
			return found
		}
		fresh := new(memo[V])
		if found, ok, _ := table().PeekOrAdd(key, fresh); ok {
			return found
		}
		return fresh
	}
}
