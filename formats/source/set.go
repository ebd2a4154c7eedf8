package source

import (
	"fmt"
	"hash/maphash"
	"io/fs"
	"maps"
	"path/filepath"
	"sync"
	"time"
)

// A Set owns the files of one model and remembers every path it was asked for, absent ones too,
// so that it can tell when the model should be opened again. It is safe for concurrent use.
type Set struct {
	disk *Disk

	mu        sync.Mutex
	consulted map[string]consulted
	tally     Tally
	closed    bool
}

type consulted struct {
	stamp Stamp
	file  *file
	err   error // why there is no file
}

// NewSet returns an empty set of files on d.
func (d *Disk) NewSet() *Set { return &Set{disk: d, consulted: map[string]consulted{}} }

// NewSet returns an empty set of files on a disk without a fence.
func NewSet() *Set { return new(Disk).NewSet() }

// Open opens the file at path. Its siblings are looked for beside path as it is written, not
// beside the target of a link.
func (s *Set) Open(path string) (Input, error) { return s.open(path, path) }

// Folder returns the store of the files below path.
func (s *Set) Folder(path string) Store { return folder{s, path + "/"} }

// List returns the names in a folder, sorted. A later change to them makes the set stale.
func (s *Set) List(path string) ([]string, error) {
	stamp, _ := s.disk.Stat(path)
	s.mu.Lock()
	s.consulted[path] = consulted{stamp: stamp, err: errIsFolder}
	s.mu.Unlock()
	entries, err := s.disk.ReadDir(path)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

type folder struct {
	set    *Set
	prefix string
}

func (f folder) Open(name string) (Input, error) {
	if err := checkLocal(name); err != nil {
		return Input{}, err
	}
	return f.set.open(f.prefix+filepath.Clean(name), name)
}

func (f folder) List(name string) ([]Entry, error) {
	if err := checkLocal(name); err != nil {
		return nil, err
	}
	path := f.prefix + filepath.Clean(name)
	names, err := f.set.List(path)
	entries := make([]Entry, len(names))
	for i, name := range names {
		stamp, _ := f.set.disk.Stat(path + "/" + name)
		entries[i] = Entry{Name: name, IsDir: stamp.IsDir()}
	}
	return entries, err
}

func (s *Set) open(path, shownAs string) (Input, error) {
	f, err := s.file(path)
	if err != nil {
		return Input{}, fmt.Errorf("%s: %w", shownAs, withoutPath(err))
	}
	prefix, name := filepath.Split(path)
	return Input{Blob: f, Name: name, Siblings: folder{s, prefix}}, nil
}

func (s *Set) file(path string) (*file, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, fs.ErrClosed
	}
	// Even a failure stands, unless it was a passing one: the set is one version of the model.
	earlier, again := s.consulted[path]
	if again && !IsTransient(earlier.err) {
		return earlier.file, earlier.err
	}
	f, stamp, err := openPresent(s.disk, path)
	if stamp != (Stamp{}) && stamp != earlier.stamp {
		s.tally.add(stamp)
	}
	s.tally.Remote = s.tally.Remote || f != nil && !f.local
	s.consulted[path] = consulted{stamp, f, err}
	return f, err
}

func (s *Set) snapshot() map[string]consulted {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.consulted)
}

// Stale reports whether any path now leads to something else than it did. It works after Close.
func (s *Set) Stale() bool {
	for path, was := range s.snapshot() {
		if now, _ := s.disk.Stat(path); now != was.stamp {
			return true
		}
	}
	return false
}

// A Tally sums up the files that a set has found so far.
type Tally struct {
	Files   int
	Bytes   int64
	ModTime time.Time // the latest
	// Remote says that one of them is not on a local disk.
	Remote bool
	// Version differs when any file does. It has meaning within one process only.
	Version uint64
}

var versionSeed = maphash.MakeSeed()

func (t *Tally) add(stamp Stamp) {
	t.Files++
	t.Bytes += stamp.Size
	t.Version += maphash.Comparable(versionSeed, stamp)
	if stamp.ModTime().After(t.ModTime) {
		t.ModTime = stamp.ModTime()
	}
}

// Tally counts the set's files.
func (s *Set) Tally() Tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tally
}

// Holds reports whether the file at path is one of the set's, under whatever name.
func (s *Set) Holds(path string) bool {
	stamp, err := s.disk.Stat(path)
	for _, c := range s.snapshot() {
		if err == nil && c.stamp.SameFile(stamp) {
			return true
		}
	}
	return false
}

// Access returns who can read main and all the other files of the set, as [Disk.Access] does.
func (s *Set) Access(main string) Access {
	paths, opened := []string{main}, s.snapshot()
	for path, c := range opened {
		if c.stamp != (Stamp{}) {
			paths = append(paths, path)
		}
	}
	return s.disk.access(paths, opened)
}

// Close releases the descriptors and mappings, each as soon as the reads in progress on it end.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, c := range s.consulted {
		if c.file != nil {
			c.file.close()
		}
	}
}
