package source

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"sync"
	"time"

	"modelfs/formats/blob"
	"modelfs/internal/once"
	"modelfs/internal/parallel"
)

const (
	// openAttempts bounds the tries to open a file while one replacement follows another.
	openAttempts = 100
	// parallelStats hides the latency of a server.
	parallelStats = 32
)

var (
	errIsFolder   = errors.New("is a folder, not a file")
	errNotRegular = errors.New("is not a regular file; a model is read at random offsets, so save it to a file first")
)

// A Set owns the files of one model and remembers every path it was asked for, absent ones too,
// so that it can tell when the model should be opened again. It is safe for concurrent use, and
// a file that stalls holds up only those who ask for that file.
type Set struct {
	storage Storage
	opens   sync.Map // of *once.Value[outcome], by path

	mu      sync.Mutex // never held during a call to the storage
	seen    map[string]Stamp
	files   []File
	tally   Tally
	origins []Origin
	closed  bool

	lateSigns []lateSign

	watching   bool
	watchTimer *time.Timer
	revisions  []revision
}

// An outcome is what came of opening a path. Even a failure stands, unless it was the storage's:
// a set is one version of its model.
type outcome struct {
	file blob.Blob
	err  error
}

// NewSetOn returns an empty set of files in a storage.
func NewSetOn(storage Storage) *Set { return &Set{storage: storage, seen: map[string]Stamp{}} }

// Open opens the file at path. Its siblings are looked for beside path as it is written, not
// beside the target of a link. An unfinished download is refused.
func (s *Set) Open(path string) (Input, error) {
	path = s.Locate(path)
	return s.finishedInput(path, path)
}

// Folder returns the store of the files below path.
func (s *Set) Folder(path string) Store {
	if !IsURL(path) && IsURL(path+"/") { // a local folder such as http:/
		return folder{s, path}
	}
	return folder{s, s.Locate(path) + "/"}
}

// Stat describes path without opening it. A change there makes the set stale, and the path counts
// for [Set.Access], but not for the tally.
func (s *Set) Stat(path string) (Stamp, error) {
	stamp, err := s.storage.Stat(path)
	s.remember(path, stamp)
	return stamp, storageError(path, err)
}

// Depend is [Set.Stat] for a path that counts for the set's version too.
func (s *Set) Depend(path string) (Stamp, error) {
	stamp, err := s.Stat(path)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally.addVersion(path, stamp, 0)
	return stamp, err
}

func (s *Set) input(file, shownAs string) (Input, error) {
	slot, _ := s.opens.LoadOrStore(file, new(once.Value[outcome]))
	opened, err := slot.(*once.Value[outcome]).Get(func() (outcome, error) { return s.open(file) })
	switch {
	case err != nil:
		return Input{}, &Error{shownAs, cause(err)}
	case opened.err != nil:
		return Input{}, fmt.Errorf("%s: %w", shownAs, cause(opened.err))
	}
	prefix, name := path.Split(file)
	return Input{Blob: opened.file, Name: name, Siblings: folder{s, prefix}}, nil
}

// open returns an error only if the storage failed.
func (s *Set) open(path string) (outcome, error) {
	file, stamp, err := openLatest(s.storage, path)
	s.remember(path, stamp)
	switch {
	case err == nil:
		version, _ := stamp.Version.(urlVersion)
		contents := cmp.Or(version.contents, blob.ContentID(file))
		return outcome{file: &guarded{file, path, contents}}, s.adopt(path, stamp, file)
	case errors.Is(err, fs.ErrNotExist), stamp.Type != 0: // absent, or no regular file
		return outcome{err: err}, nil
	}
	return outcome{}, err
}

// openLatest opens whatever version is at path. It returns the stamp even if that fails.
func openLatest(storage Storage, path string) (file File, stamp Stamp, err error) {
	for range openAttempts {
		stamp, err = storage.Stat(path)
		switch {
		case err != nil:
			return nil, Stamp{}, err
		case stamp.IsDir():
			return nil, stamp, errIsFolder
		case !stamp.IsRegular():
			return nil, stamp, errNotRegular
		}
		file, err = storage.Open(path, stamp)
		if !errors.Is(err, blob.ErrChanged) {
			break
		}
	}
	return file, stamp, err
}

// remember keeps the first stamp of each path.
func (s *Set) remember(path string, stamp Stamp) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, again := s.seen[path]; !again {
		s.seen[path] = stamp
	}
}

// adopt makes an open file the set's own.
func (s *Set) adopt(path string, stamp Stamp, file File) error {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		file.Close()
		return fs.ErrClosed
	}
	s.files = append(s.files, file)
	if s.watchTimer == nil {
		s.watchTimer = time.AfterFunc(watchDelay, s.Watch)
	}
	watched := s.watching && len(s.files) <= maxWatchedFiles
	s.mu.Unlock()

	var revision uint64
	if watched {
		revision = s.watch(file)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally.addFile(stamp, file.Remote())
	s.tally.addVersion(path, stamp, revision)
	return nil
}

func (s *Set) stamps() map[string]Stamp {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.seen)
}

// Stale reports whether any path now leads to something else than it did. It works after Close.
func (s *Set) Stale() bool {
	seen := s.stamps()
	compare := func(path string) error {
		if now, _ := s.storage.Stat(path); now.Version != seen[path].Version {
			return blob.ErrChanged
		}
		return nil
	}
	var urls []string
	for path := range seen {
		if IsURL(path) {
			urls = append(urls, path)
		} else if compare(path) != nil {
			return true
		}
	}
	err := parallel.Each(len(urls), parallelStats, func(i int) error { return compare(urls[i]) })
	return err != nil || s.revised() || s.hasLateSign()
}

// Tally sums up the files found so far.
func (s *Set) Tally() Tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tally
}

// Close releases the descriptors and mappings, each as soon as the reads in progress on it end.
func (s *Set) Close() {
	s.mu.Lock()
	files := s.files
	s.files, s.closed = nil, true
	if s.watchTimer != nil {
		s.watchTimer.Stop()
	}
	s.mu.Unlock()
	for _, file := range files {
		file.Close()
	}
}
