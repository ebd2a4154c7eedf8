// Package once computes a value a single time, or again after a failure.
package once

import (
	"sync"
	"sync/atomic"
)

// A Value is like [sync.OnceValues], but keeps only a success: a failure may have been the
// storage's, and the next caller deserves another try. The zero Value is ready to use.
type Value[T any] struct {
	mu    sync.Mutex
	known atomic.Bool
	value T
}

// Get returns the value, calling compute if there is none yet. Other callers wait meanwhile.
func (v *Value[T]) Get(compute func() (T, error)) (T, error) {
	if v.known.Load() {
		return v.value, nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.known.Load() {
		return v.value, nil
	}
	value, err := compute()
	if err == nil {
		v.value = value
		v.known.Store(true)
	}
	return value, err
}
