package ahead

import (
	"slices"
	"sync"
	"time"

	"modelfs/formats/internal/cache"
)

const (
	// maxStreams is how many readers are followed at once.
	maxStreams = 64
	// A stream that has been silent for idleAfter leaves its share of the window to the others.
	idleAfter = 100 * time.Millisecond
)

// A stream is a run of reads in one file, each near the end of those before it.
type stream struct {
	file cache.Owner
	span
	// claimed is where the chunks that have been scheduled for it end.
	claimed int64
	used    time.Time
}

// streams tells readers apart by their offsets alone, since the kernel's page cache hides who asks.
type streams struct {
	// window is how many bytes may be computed ahead of all readers together.
	window int64

	mu sync.Mutex
	// all has the least recently used first.
	all []*stream
}

// follow returns the stream that a read belongs to, and whether there were reads before it.
func (s *streams) follow(file cache.Owner, read span) (_ *stream, continues bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Threads that share a file, and the kernel's read-ahead, ask a little out of order.
	i := slices.IndexFunc(s.all, func(known *stream) bool {
		slack := min(known.end-known.start, s.window)
		return known.file == file && known.end-slack <= read.end && read.start <= known.end+slack
	})
	found := &stream{file: file, span: read}
	switch {
	case i >= 0:
		found = s.all[i]
		found.end = max(found.end, read.end)
		s.all = slices.Delete(s.all, i, i+1)
	case len(s.all) == maxStreams:
		s.all = slices.Delete(s.all, 0, 1)
	}
	s.all = append(s.all, found)
	return found, i >= 0
}

// claim returns what is newly worth computing after byte at of a read that ends at readEnd.
// The lead grows with the stream, so one that stops has wasted less than it has read.
func (s *streams) claim(reader *stream, at, readEnd int64) span {
	s.mu.Lock()
	defer s.mu.Unlock()
	reader.used = time.Now()
	active := int64(1)
	for _, other := range s.all {
		if other != reader && reader.used.Sub(other.used) < idleAfter {
			active++
		}
	}
	end := min(at+s.window/active, readEnd+max(at-reader.start, 0)/2)
	fresh := span{max(reader.claimed, at), end}
	reader.claimed = max(reader.claimed, end)
	return fresh
}

// hasLeft reports whether a reader is more than a window past a chunk, which may be gone from the cache
// by now. The kernel's read-ahead has several reads under way, and so outruns the workers.
func (s *streams) hasLeft(reader *stream, chunk span) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return reader.claimed-chunk.end > 2*s.window
}
