// Package recheck decides when an answer about storage is too old to be used again.
package recheck

import "time"

// Limit is the longest that an answer is reused without looking again.
const Limit = 400 * time.Millisecond

// A Check is the time and the cost of the latest look. The zero Check is due.
type Check struct {
	at   time.Time
	took time.Duration
}

// Since returns the check that began at start and has just ended.
func Since(start time.Time) Check { return Check{start, time.Since(start)} }

// Due reports whether to look again. A cheap look is repeated sooner, as long as looking takes
// about a hundredth of the time; a slow one is not repeated at once.
func (c Check) Due() bool { return time.Since(c.at)-c.took >= min(100*c.took, Limit) }
