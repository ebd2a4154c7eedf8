package fusefs

import (
	"fmt"
	"os"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// maxCachedFile is the size up to which one request fills the page cache with a whole file.
	maxCachedFile = 128 << 10
	// Below smallRead bytes a call, the page cache is the faster way.
	smallRead = 96 << 10
	// A thread is judged by at least minEvidence reads, so that a header or two do not count.
	minEvidence = 16
	// maxThreads bounds the threads whose habits are remembered.
	maxThreads = 1024
)

// An ioPolicy chooses between direct I/O and the page cache for each open.
type ioPolicy struct {
	mode IOMode
	// canMapDirect is whether the kernel allows a shared mmap of a file opened for direct I/O.
	canMapDirect bool
	// threads holds each thread's counters at its latest open of a large file.
	threads    *lru.Cache[uint32, readCounters]
	countersOf func(thread uint32) (readCounters, error)
}

// readCounters count all that a thread has read, from any file.
type readCounters struct{ bytes, calls int64 }

func kernelCounters(thread uint32) (counters readCounters, _ error) {
	report, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/io", thread))
	if err != nil {
		return counters, err
	}
	var written int64
	_, err = fmt.Sscanf(string(report), "rchar: %d\nwchar: %d\nsyscr: %d", &counters.bytes, &written, &counters.calls)
	return counters, err
}

func newIOPolicy(mode IOMode) *ioPolicy {
	threads, _ := lru.New[uint32, readCounters](maxThreads) // fails only for size 0
	return &ioPolicy{mode: mode, threads: threads, countersOf: kernelCounters}
}

func (p *ioPolicy) wantsDirect(thread uint32, size int64) bool {
	if p.mode != IOAuto {
		return p.mode == IODirect
	}
	return p.canMapDirect && size > maxCachedFile && !p.readsInSmallPieces(thread)
}

// readsInSmallPieces judges a thread by the reads it has made since it last opened a large file.
// It asks the kernel's counters, because the page cache hides a reader's own requests from us, and
// a program that turns to large reads must get direct I/O again.
func (p *ioPolicy) readsInSmallPieces(thread uint32) bool {
	now, err := p.countersOf(thread)
	if err != nil {
		return false
	}
	before, known := p.threads.Get(thread)
	p.threads.Add(thread, now)
	calls := now.calls - before.calls
	return known && calls >= minEvidence && now.bytes-before.bytes < calls*smallRead
}
