package tree

import (
	"slices"
	"strings"
	"sync"
	"time"

	"modelfs/formats/blob"
	"modelfs/formats/catalog"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/recheck"
)

// A lease is one version of a model, which stays readable until every holder has released it.
type lease struct {
	// contents is nil if the model could not be opened, and err says why.
	contents *containerDirectory
	err      error
	// files are those that the model has asked for.
	files *source.Set
	// loaded sums up those that parsing needed. A view may add more later.
	loaded source.Tally
	// later has the source.Tally from when such a view was first found, by its name.
	later sync.Map
	// checkRound is the [Handle.CheckRound] of its files.
	checkRound uint64

	cache *modelCache
	key   modelKey

	mu        sync.Mutex // held while parsing or checking
	checked   recheck.Check
	parseTime time.Duration // zero until the model is parsed

	readers cachedAccess

	// These are guarded by the cache's lock.
	holders int
	expiry  *time.Timer
	// idleFiles is how many files it had when it became idle.
	idleFiles int
}

// refresh parses a new lease and checks an old one. One that is out of date, or whose parser
// panics, is retired and released.
func (l *lease) refresh(model *catalog.Model) (current bool) {
	l.mu.Lock()
	defer func() {
		l.mu.Unlock()
		if !current {
			l.cache.retire(l)
			l.release()
		}
	}()
	start := time.Now()
	switch {
	case l.parseTime == 0:
		l.contents, l.err = l.cache.load(model, l.files)
		if l.err != nil {
			l.files.Close()
		} else if slices.ContainsFunc(l.contents.container.Tensors, hasCRC) {
			l.checkRound = l.cache.checkRounds.Add(1)
		}
		l.loaded = l.files.Tally()
		l.parseTime = max(time.Since(start), 1)
	case l.checked.Due():
		if source.IsTransient(l.err) || l.files.Stale() {
			return false
		}
		l.checked = recheck.Since(start)
	}
	return true
}

func hasCRC(t *tensor.Tensor) bool { return blob.HasCRC(t.Raw) }

// release ends one holder's use.
func (l *lease) release() {
	for _, unused := range l.cache.putBack(l) {
		unused.files.Close()
	}
}

// find returns the item at a slash-separated path below the model's directory.
func (l *lease) find(path string) (item, error) {
	if l.err != nil {
		return descend(damagedDirectory{l.err}, path)
	}
	return descend(l.contents, path)
}

// sourcesOf sums up the files behind an item that has been found. Those that a view adds count for its
// own files only, so that looking at one makes neither the tensors stale nor another such view.
func (l *lease) sourcesOf(path string) source.Tally {
	name, _, _ := strings.Cut(path, "/")
	if !isOfWholeCheckpoint(name) {
		return l.loaded
	}
	tally, _ := l.later.LoadOrStore(name, l.files.Tally())
	return tally.(source.Tally)
}

// A cachedAccess saves a walk to each shard at the lookup of each tensor.
type cachedAccess struct {
	mu      sync.Mutex
	access  source.Access
	checked recheck.Check
	version uint64 // of the files that it covers
}

// access returns who can read all the files that the model has opened so far.
func (l *lease) access() source.Access {
	cached := &l.readers
	cached.mu.Lock()
	defer cached.mu.Unlock()
	version := l.files.Tally().Version
	sameFiles := version == cached.version && cached.checked != recheck.Check{}
	if sameFiles && !cached.checked.Due() {
		return cached.access
	}
	start := time.Now()
	now := l.files.Access(l.key.path)
	// The path of a replaced file tells nothing of the file that is open, so the last answer stands.
	replaced := sameFiles && now != cached.access && l.files.Stale()
	if !replaced {
		cached.access = now
	}
	cached.version = version
	cached.checked = recheck.Since(start)
	return cached.access
}
