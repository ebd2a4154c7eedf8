package source

import (
	"slices"
	"time"
)

const (
	// watchDelay spares short commands the 15 ms that Linux takes to close an inotify descriptor.
	watchDelay = 500 * time.Millisecond
	// maxWatchedFiles leaves most of a user's watches, of which there may be 8,192, to others.
	maxWatchedFiles = 2048
)

// A watchable file can follow what its stamp does not show.
type watchable interface {
	startWatch() revision
}

// A revision is a number that changes whenever a watched file may have, even after it is closed.
type revision struct {
	was uint64
	now func() uint64
}

// Watch makes the set follow its files' events as well as their times. That tells a chmod from
// a write whose time was put back, and shows stores through a mapping when their writer closes.
//
// A set that stays open calls it by itself after half a second. Call it before opening anything
// if the set's version matters.
func (s *Set) Watch() {
	s.mu.Lock()
	var earlier []File
	if !s.watching {
		earlier = slices.Clone(s.files[:min(len(s.files), maxWatchedFiles)])
	}
	s.watching = true
	s.mu.Unlock()
	for _, file := range earlier {
		s.watch(file)
	}
}

// watch starts to watch one of the set's files if it can, and returns its revision.
func (s *Set) watch(file File) uint64 {
	w, ok := file.(watchable)
	if !ok {
		return 0
	}
	started := w.startWatch()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revisions = append(s.revisions, started)
	return started.was
}

// revised reports whether a watch has seen a sign of change.
func (s *Set) revised() bool {
	s.mu.Lock()
	revisions := s.revisions
	s.mu.Unlock()
	return slices.ContainsFunc(revisions, func(r revision) bool { return r.now() != r.was })
}
