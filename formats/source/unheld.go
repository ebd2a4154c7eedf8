package source

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"modelfs/formats/blob"
)

// errUnheld marks a consulted file that has no descriptor. It is transient, so Open still opens it.
const errUnheld = syscall.EAGAIN

// OpenUnheld is [Store.Open] for a model of more files than a process can keep open or mapped.
// The file has a descriptor only during each read, so once it is replaced or deleted, reads fail.
func OpenUnheld(store Store, name string) (Input, error) {
	f, onDisk := store.(folder)
	if !onDisk {
		return store.Open(name)
	}
	if err := checkLocal(name); err != nil {
		return Input{}, err
	}
	u := &unheld{set: f.set, path: f.prefix + filepath.Clean(name)}
	if err := u.consult(); err != nil {
		return Input{}, fmt.Errorf("%s: %w", name, withoutPath(err))
	}
	prefix, base := filepath.Split(u.path)
	return Input{Blob: u, Name: base, Siblings: folder{f.set, prefix}}, nil
}

// An unheld file is one version of a file, which is opened again for each read.
type unheld struct {
	set   *Set
	path  string
	stamp Stamp
}

// consult settles the version, and enters it in the set.
func (u *unheld) consult() (err error) {
	s := u.set
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier, again := s.consulted[u.path]; again {
		u.stamp = earlier.stamp
	} else {
		u.stamp, err = s.disk.Stat(u.path)
		s.consulted[u.path] = consulted{stamp: u.stamp, err: errUnheld}
		if err != nil {
			return err
		}
		s.tally.add(u.stamp)
	}
	f, err := openFile(s.disk, u.path, u.stamp)
	if err == nil {
		f.close()
	}
	return err
}

func (u *unheld) Size() int64 { return u.stamp.Size }

func (u *unheld) ReadAt(p []byte, off int64) (int, error) {
	f, err := u.open()
	if err != nil {
		return 0, fmt.Errorf("%s: %w", u.path, withoutPath(err))
	}
	defer f.close()
	return f.ReadAt(p, off)
}

func (u *unheld) open() (*file, error) {
	u.set.mu.Lock()
	closed := u.set.closed
	u.set.mu.Unlock()
	if closed {
		return nil, fs.ErrClosed
	}
	if now, _ := u.set.disk.Stat(u.path); now != u.stamp {
		return nil, blob.ErrChanged
	}
	return openFile(u.set.disk, u.path, u.stamp)
}
