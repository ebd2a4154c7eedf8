package source

import (
	"container/list"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A file's times cannot tell a chmod from a write whose time was put back, and miss most stores
// through a mapping. inotify adds what they lack:
//
//   - A write gives IN_MODIFY. Its data is visible before that, but the modification time has moved
//     by then, and the writer cannot put it back before the event is queued. So a reader that looks at
//     the times first and at the queue second sees the one or the other.
//   - A store through a mapping gives no event, and moves the time only if it is the mapping's first to
//     that page since the page was last saved. All that is certain to come is IN_CLOSE_WRITE, which
//     touch -a gives too. That always makes a new revision, which costs only a reload.
//   - Whether it also fails the open files depends on the writer. One that came before the watch may
//     have stored unseen. One that came after has moved the time if it stored anything, so it is
//     harmless if the time still stands and nobody can have put it back, which gives IN_ATTRIB.
//   - Events do not say who closed, and some file systems move no time for a store at all. So there,
//     and wherever an earlier writer is known of, a close is harmless only if a touch explains it.
const watchedEvents = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_OPEN | unix.IN_CLOSE

// maxIdleWatches bounds the watches of closed files. They hold no descriptor, and are kept so that
// a file that is opened again has the same revision unless it was written meanwhile.
const maxIdleWatches = 2048

// maxTouchAge is how long after a touch its writer's close may be looked at.
const maxTouchAge = time.Second

// watches serves the whole process, since a user may have few inotify descriptors.
var watches = watcher{byID: map[int]*watch{}, started: make(chan struct{})}

// The goroutine lasts for ever, so it must not belong to the first caller: in a synctest bubble,
// it would stop the clock.
func init() { go watches.follow() }

type watcher struct {
	mu sync.Mutex
	// queue is nil until the first watch, and then never closed.
	queue   *os.File
	fd      int
	started chan struct{}
	byID    map[int]*watch
	idle    list.List // of *watch, the oldest first
	// revisions is the latest revision given to any file.
	revisions uint64
}

// A watch follows one inode. It is guarded by the watcher's lock.
type watch struct {
	id       int
	revision uint64
	files    map[*diskFile]bool
	idleAt   *list.Element
	// newcomers counts the descriptors that were opened since the latest of the files was added.
	newcomers int
	// suspects counts the writers among them that have closed and are yet to be cleared.
	suspects int
}

// add makes events reach f. It returns nil if there is no inotify descriptor or watch to be had.
func (ws *watcher) add(f *diskFile, fd int) (_ *watch, revision uint64) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if !ws.start() {
		return nil, 0
	}
	ws.drain() // earlier events are not about this version
	id, err := unix.InotifyAddWatch(ws.fd, fmt.Sprint("/proc/self/fd/", fd), watchedEvents)
	if err != nil {
		return nil, 0
	}
	w := ws.byID[id]
	if w == nil {
		w = &watch{id: id, files: map[*diskFile]bool{}}
		ws.byID[id] = w
		ws.revise(w)
	}
	ws.wake(w)
	f.hadWriter = hasWriter(fd)
	w.files[f], w.newcomers = true, 0
	return w, w.revision
}

// start opens the queue if need be.
func (ws *watcher) start() bool {
	if ws.queue != nil {
		return true
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return false
	}
	ws.queue, ws.fd = os.NewFile(uintptr(fd), "inotify"), fd
	close(ws.started)
	return true
}

// follow applies events as they come, so that a read need not ask for them.
func (ws *watcher) follow() {
	<-ws.started
	poller, _ := ws.queue.SyscallConn() // fails only for a nil file
	_ = poller.Read(func(uintptr) (done bool) {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		ws.drain()
		return false
	})
}

// remove ends the events to a file that was closed.
func (ws *watcher) remove(w *watch, f *diskFile) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if !w.files[f] {
		return
	}
	delete(w.files, f)
	if len(w.files) == 0 {
		w.idleAt = ws.idle.PushBack(w)
	}
	if ws.idle.Len() > maxIdleWatches {
		ws.end(ws.idle.Front().Value.(*watch))
	}
}

// revision applies all events so far. It is 0 for a nil watch and for one that has ended.
func (ws *watcher) revision(w *watch) uint64 {
	if w == nil {
		return 0
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.drain()
	return w.revision
}

func (ws *watcher) drain() {
	var buffer [64 * unix.SizeofInotifyEvent]byte
	for {
		n, err := unix.Read(ws.fd, buffer[:])
		if err != nil {
			return
		}
		// The events of a watch on a file have no name, and so are all of one size.
		for event := range slices.Chunk(buffer[:n], unix.SizeofInotifyEvent) {
			id, mask := binary.NativeEndian.Uint32(event), binary.NativeEndian.Uint32(event[4:])
			if mask&unix.IN_Q_OVERFLOW != 0 {
				for _, w := range ws.byID {
					ws.end(w)
				}
			} else if w := ws.byID[int(id)]; w != nil {
				ws.apply(w, mask)
			}
		}
	}
}

func (ws *watcher) apply(w *watch, mask uint32) {
	switch {
	case mask&unix.IN_IGNORED != 0:
		ws.end(w)
	case mask&unix.IN_MODIFY != 0,
		mask&unix.IN_CLOSE_WRITE != 0 && w.newcomers == 0,
		mask&unix.IN_ATTRIB != 0 && w.suspects > 0:
		for f := range w.files {
			f.changed.Store(true)
		}
		ws.end(w)
	case mask&unix.IN_ATTRIB != 0:
		w.newcomers = 0 // any of them may have put the time back
	case mask&unix.IN_OPEN != 0:
		w.newcomers++
	case mask&unix.IN_CLOSE_NOWRITE != 0:
		w.newcomers = max(w.newcomers-1, 0)
	case mask&unix.IN_CLOSE_WRITE != 0:
		w.newcomers--
		w.suspects++
		ws.revise(w)
		go ws.clear(w, slices.Collect(maps.Keys(w.files)))
	}
}

// clear looks at the times as soon as a writer has closed, so that a later chmod raises no doubt.
func (ws *watcher) clear(w *watch, files []*diskFile) {
	for _, f := range files {
		if h, err := f.acquire(); err == nil {
			if (f.hadWriter || hidesStores(h.fd)) && !f.wasJustTouched(h.fd) {
				f.changed.Store(true)
			}
			_ = h.Return() // the file keeps the verdict
		}
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.drain()
	w.suspects--
}

func (f *diskFile) wasJustTouched(fd int) bool {
	now, _ := fstat(fd) // a failure shows as long ago
	return now != f.opened && time.Since(time.Unix(0, now.ctime)) < maxTouchAge
}

// hasWriter reports whether anybody has the file open or mapped for writing, which is when Linux refuses
// a read lease. It tells only the file's owner and root.
func hasWriter(fd int) bool {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK) // at once, since a writer would wait
	}
	return errors.Is(err, unix.EAGAIN)
}

func hidesStores(fd int) bool {
	kind := fileSystemOf(fd)
	return kind == unix.TMPFS_MAGIC || kind == zfsSuperMagic
}

func (ws *watcher) revise(w *watch) {
	ws.revisions++
	w.revision = ws.revisions
}

// end leaves the watch's files to be judged by their times alone.
func (ws *watcher) end(w *watch) {
	_, _ = unix.InotifyRmWatch(ws.fd, uint32(w.id)) // the kernel may have ended it already
	ws.wake(w)
	delete(ws.byID, w.id)
	w.revision, w.files = 0, nil
}

// wake takes a watch off the idle list, if it is there.
func (ws *watcher) wake(w *watch) {
	if w.idleAt != nil {
		ws.idle.Remove(w.idleAt)
		w.idleAt = nil
	}
}
