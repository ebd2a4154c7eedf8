//go:build linux || darwin

package source

import (
	"time"

	"golang.org/x/sys/unix"

	"modelfs/formats/blob"
)

// clockTick is the longest step of the clock that Linux stamps files with.
const clockTick = 10 * time.Millisecond

// awaitWrites makes sure that any write not yet finished will show in the file's status.
func (f *diskFile) awaitWrites() {
	// Before Linux 6.13, a second write within one tick leaves the times as they are.
	if age := time.Since(time.Unix(0, f.opened.mtime)); 0 <= age && age < clockTick {
		time.Sleep(clockTick - age)
	}
	// A long write sets the time when it starts, and holds the inode lock that this seek waits for.
	if f.local {
		_, _ = unix.Seek(f.handle.fd, 0, unix.SEEK_DATA)
	}
}

// startWatch implements [watchable].
func (f *diskFile) startWatch() revision {
	var w *watch
	var first uint64
	if h, err := f.acquire(); err == nil {
		if f.local { // another machine's writes give no events
			w, first = watches.add(f, h.fd)
		}
		_ = h.Return() // judges what happened before the watch, and the file keeps the verdict
	}
	f.watch.Store(w)
	if f.closed.Load() { // Close may have found no watch yet
		f.endWatch()
	}
	return revision{first, func() uint64 { return watches.revision(w) }}
}

func (f *diskFile) endWatch() {
	if w := f.watch.Load(); w != nil {
		watches.remove(w, f)
	}
}

// check is called after each read. A writer moves the times before it moves the data, so a status
// that still stands proves that the bytes were the old ones.
func (f *diskFile) check(fd int) error {
	known := f.known.Load()
	now, err := fstat(fd)
	if err != nil {
		return err
	}
	if now != *known && !f.changed.Load() && !f.acceptStatus(fd, *known, now) {
		f.changed.Store(true)
	}
	if f.changed.Load() {
		return blob.ErrChanged
	}
	return nil
}

// acceptStatus reports whether a new status leaves the contents as they were, and if so remembers it.
func (f *diskFile) acceptStatus(fd int, was, now status) bool {
	// A watch that is still running has by now reported any write through f.changed.
	if now.sameWrite(was) && watches.revision(f.watch.Load()) == 0 {
		// Without one, a write whose time was put back, as by cp -p, looks like a chmod. So only
		// a change of name is accepted, which moves the times, the links and the path in turn.
		time.Sleep(clockTick)
		now, _ = fstat(fd) // a failure shows as another file
		if now.links == was.links && f.isAtPath() {
			return false
		}
	}
	if !now.sameWrite(was) {
		return false
	}
	f.known.Store(new(now))
	return true
}

func (s status) sameWrite(other status) bool { return s.size == other.size && s.mtime == other.mtime }
