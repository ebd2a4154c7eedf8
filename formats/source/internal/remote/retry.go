//go:build linux || darwin

package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"modelfs/internal/once"
)

const (
	maxTries = 6
	// maxLimitWait is twice the Hub's window.
	maxLimitWait = 10 * time.Minute
	// failureTime is how long a failure stands, so that each of many tensors does not wait for its own.
	failureTime = 2 * time.Second
)

// firstWait doubles with each try.
var firstWait = 250 * time.Millisecond

// A temporary failure is worth another try.
type temporary struct {
	error
	// server is set if the failure is that of its connection, whatever was asked.
	server *host
}

func (t temporary) Unwrap() error { return t.error }

// retry calls try until it ends in anything but a temporary failure, or has done so too often.
func retry[T any](try func() (T, error)) (T, error) {
	waits := &backoff.ExponentialBackOff{
		InitialInterval: firstWait, RandomizationFactor: 0.25, Multiplier: 2, MaxInterval: time.Minute,
	}
	var err error
	value, _ := backoff.Retry(context.Background(), func() (value T, _ error) {
		value, err = try()
		if errors.As(err, new(temporary)) {
			return value, err
		}
		return value, nil
	}, backoff.WithBackOff(waits), backoff.WithMaxTries(maxTries), backoff.WithMaxElapsedTime(0))
	if last, ok := errors.AsType[temporary](err); ok {
		err = fmt.Errorf("%w; gave up after %d tries, so try again later", last.error, maxTries)
		if last.server != nil {
			last.server.failures.trip(err)
		}
	}
	return value, err
}

// A breaker repeats a failure for a moment.
type breaker struct{ last atomic.Pointer[failure] }

type failure struct {
	err error
	at  time.Time
}

func (b *breaker) trip(err error) { b.last.Store(&failure{err, time.Now()}) }

func (b *breaker) check() error {
	if last := b.last.Load(); last != nil && time.Since(last.at) < failureTime {
		return last.err
	}
	return nil
}

// A host is what all requests to one server share.
type host struct {
	name        string
	hasAnswered atomic.Bool
	failures    breaker
	// limitEnd is when its rate limit allows the next request, in Unix nanoseconds.
	limitEnd atomic.Int64
}

var hosts sync.Map // of *host, by name

func hostOf(u *url.URL) *host {
	found, _ := hosts.LoadOrStore(u.Host, &host{name: u.Host})
	return found.(*host)
}

func (h *host) limitWait() time.Duration { return time.Until(time.Unix(0, h.limitEnd.Load())) }

// LimitWait returns how much longer a rate limit holds requests back, or 0.
func LimitWait() (longest time.Duration) {
	for _, h := range hosts.Range {
		longest = max(longest, h.(*host).limitWait())
	}
	return longest
}

// admit waits until a request may be made.
func (h *host) admit() error {
	for h.limitWait() > 0 {
		time.Sleep(h.limitWait())
	}
	return h.failures.check()
}

// judge returns an error for an answer that says to come back later.
func (h *host) judge(answer *http.Response) error {
	h.hasAnswered.Store(true)
	err := fmt.Errorf("%s answers %s", h.name, statusOf(answer))
	switch answer.StatusCode {
	case http.StatusTooManyRequests:
		err = fmt.Errorf("%w (its limit is usually higher with credentials)", err)
	case http.StatusRequestTimeout, http.StatusInternalServerError, http.StatusBadGateway,
		http.StatusServiceUnavailable, http.StatusGatewayTimeout:
	default:
		return nil
	}
	wait := askedWait(answer.Header)
	if wait > maxLimitWait {
		return fmt.Errorf("%w; try again in %v", err, wait.Round(time.Minute))
	}
	if wait > h.limitWait() {
		h.limitEnd.Store(time.Now().Add(wait).UnixNano())
	}
	return temporary{error: err}
}

var spentLimit = once.Regexp(`;\s*r=0\s*;\s*t=(\d{1,9})`)

// askedWait reads RateLimit, as the Hub sends it, or else Retry-After.
func askedWait(header http.Header) time.Duration {
	if match := spentLimit().FindStringSubmatch(header.Get("RateLimit")); match != nil {
		seconds, _ := strconv.Atoi(match[1])
		return time.Duration(seconds+1) * time.Second // the count is rounded down
	}
	after := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(after); err == nil {
		return time.Until(date)
	}
	return 0
}
