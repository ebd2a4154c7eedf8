package source

import (
	"io/fs"
	"path"
)

// A folder is the [Store] of a set's files whose paths start with a prefix.
type folder struct {
	set    *Set
	prefix string
}

func (f folder) Open(name string) (Input, error) { return f.openWith(f.set.finishedInput, name) }

func (f folder) openWith(open func(file, shownAs string) (Input, error), name string) (Input, error) {
	if err := checkLocal(name); err != nil {
		return Input{}, err
	}
	return open(f.prefix+path.Clean(name), name)
}

// openUnheld looks for no download markers, which would cost more than the open.
func (f folder) openUnheld(name string) (Input, error) {
	in, err := f.openWith(f.set.input, name)
	if err != nil {
		return in, err
	}
	if file, ok := in.Blob.(*guarded).Blob.(interface{ unhold() }); ok {
		file.unhold()
	}
	return in, nil
}

// List makes the set stale when the names change, but leaves the tally and its version alone.
func (f folder) List(name string) ([]Entry, error) {
	if err := checkLocal(name); err != nil {
		return nil, err
	}
	s, listed := f.set, f.prefix+path.Clean(name)
	_, _ = s.Stat(listed) // ReadDir reports the failure
	found, err := s.storage.ReadDir(listed)
	entries := make([]Entry, len(found))
	for i, entry := range found {
		entries[i] = Entry{Name: entry.Name(), IsDir: entry.IsDir()}
		if far, ok := entry.(interface{ guessed() bool }); ok {
			entries[i].Guessed = far.guessed()
		}
		if entry.Type() == fs.ModeSymlink {
			target, _ := s.storage.Stat(listed + "/" + entry.Name()) // a broken link is no folder
			entries[i].IsDir = target.IsDir()
		}
	}
	return entries, storageError(listed, err)
}
