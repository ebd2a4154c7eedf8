package source

import (
	"slices"
	"time"
)

// ManyNames is the most that a folder can hold and still be listed again for each change.
const ManyNames = 4096

// A lateSign makes a set stale when another is, but not before some time.
type lateSign struct {
	set  *Set
	from time.Time
}

// Browse is [Store.List] for whoever wants only a few of the names. A change to a folder of more
// than [ManyNames] makes the store's set stale only once fifty times the listing's time has passed.
// To follow an absent name there at once, try to open it.
func Browse(store Store, name string) ([]Entry, error) {
	const patience = 50
	f, inSet := store.(folder)
	if !inSet {
		return store.List(name)
	}
	start, scratch := time.Now(), NewSetOn(f.set.storage)
	entries, err := folder{scratch, f.prefix}.List(name)
	if len(entries) <= ManyNames {
		for path, stamp := range scratch.stamps() {
			f.set.remember(path, stamp)
		}
		return entries, err
	}
	f.set.mu.Lock()
	defer f.set.mu.Unlock()
	f.set.lateSigns = append(f.set.lateSigns, lateSign{scratch, time.Now().Add(patience * time.Since(start))})
	return entries, err
}

func (s *Set) hasLateSign() bool {
	s.mu.Lock()
	signs := s.lateSigns
	s.mu.Unlock()
	return slices.ContainsFunc(signs, func(sign lateSign) bool {
		return time.Now().After(sign.from) && sign.set.Stale()
	})
}
