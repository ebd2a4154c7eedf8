// Package parallel runs work on other goroutines without letting a panic there end the process.
// A bug in one model's parser must fail that model, not the daemon that serves a whole library.
package parallel

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
)

// Recovering calls work, and returns its panic as an error.
func Recovering(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	return work()
}

// Each calls work for 0 to n-1, with at most limit calls at a time, and starts no more after a
// failure. It returns the error of the lowest number, however the calls interleave.
func Each(n, limit int, work func(i int) error) error {
	errs := make([]error, n)
	var next atomic.Int64
	var failed atomic.Bool
	var workers sync.WaitGroup
	for range min(n, limit) {
		workers.Go(func() {
			for !failed.Load() {
				i := int(next.Add(1)) - 1
				if i >= n {
					return
				}
				errs[i] = Recovering(func() error { return work(i) })
				if errs[i] != nil {
					failed.Store(true)
				}
			}
		})
	}
	workers.Wait()
	return cmp.Or(errs...)
}
