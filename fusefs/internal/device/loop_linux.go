package device

import (
	"log"
	"runtime"
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const (
	// reliefTime is how long the device may go unread because the only worker is busy.
	reliefTime = 2 * time.Millisecond
	// sharedTime is how long requests are expected to overlap after a sign that they do.
	sharedTime = 20 * time.Millisecond
)

// A loop keeps as many workers on the device as its callers need.
//
// A single caller waits for each reply, so one worker serves it, and polls in between. Another that
// slept on the device would be woken for every request, which takes longer than most answers.
// With several callers, one worker is always left waiting, and none polls.
type loop struct {
	fd       int
	files    fuse.RawFileSystem
	protocol *fuse.ProtocolServer
	log      *log.Logger
	buffers  sync.Pool // of *[]byte
	poller   poller
	pipes    pipes
	workers  sync.WaitGroup

	mu sync.Mutex
	// waiting counts the workers that have no request.
	waiting int
	// underWay holds the requests that have no reply yet, by number.
	underWay map[uint64]caller
	// abandoned counts the requests that workers are still busy with although their callers have left.
	abandoned   int
	lastThread  uint32
	sharedUntil time.Time
	// relief is set while requests are being served with no worker waiting. It starts one unless
	// progress has been made.
	relief   *time.Timer
	progress bool
	// orphanTimer is set while reads for the page cache may be under way.
	orphanTimer *time.Timer
}

func newLoop(fd int, files fuse.RawFileSystem, options *fuse.MountOptions) *loop {
	return &loop{
		fd:       fd,
		files:    files,
		protocol: fuse.NewProtocolServer(files, options),
		log:      options.Logger,
		buffers:  sync.Pool{New: func() any { return new(make([]byte, options.MaxWrite+2*headerRoom)) }},
		underWay: map[uint64]caller{},
	}
}

// run returns when the mount is gone and all its requests have ended.
func (l *loop) run() {
	l.mu.Lock()
	l.addWorker()
	l.mu.Unlock()
	l.workers.Wait()
}

func (l *loop) addWorker() {
	l.waiting++
	l.workers.Go(l.work)
}

func (l *loop) work() {
	buffer := l.buffers.Get().(*[]byte)
	defer l.buffers.Put(buffer)
	for {
		size, err := unix.Read(l.fd, *buffer)
		switch err {
		case nil:
		case unix.EINTR, unix.ENOENT: // the caller has taken its request back
			continue
		case unix.ENODEV: // the mount is gone
			return
		default:
			l.log.Printf("reading %s: %v", Path, err)
			return
		}
		r := request{*buffer, size}
		l.begin(r)
		l.answer(r)
		needed, alone := l.end(r)
		if !needed {
			return
		}
		if alone {
			l.poller.poll(l.fd)
		}
	}
}

// begin notes that a worker has taken a request, and sees to it that the next finds one too.
func (l *loop) begin(r request) {
	header, now := r.header(), time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting--
	l.progress = true
	l.underWay[header.Unique] = caller{thread: header.Pid, mayBeFault: r.fillsCache()}
	if r.fillsCache() && l.orphanTimer == nil {
		l.orphanTimer = time.AfterFunc(orphanCheck, l.dropOrphans)
	}
	if r.isReadAhead() || r.isAwaited() && header.Pid != l.lastThread {
		l.lastThread = header.Pid
		l.sharedUntil = now.Add(sharedTime)
	}
	switch {
	case l.waiting > 0:
	case now.Before(l.sharedUntil):
		l.addWorker()
	case l.relief == nil:
		l.relief = time.AfterFunc(reliefTime, l.relieve)
	}
}

func (l *loop) relieve() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.progress {
		l.progress = false
		l.relief.Reset(reliefTime / 2)
		return
	}
	l.relief = nil
	if l.waiting == 0 {
		l.addWorker()
	}
}

// end reports whether the worker that has answered a request is needed for more, and whether it
// then serves a single caller by itself.
func (l *loop) end(r request) (needed, alone bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.underWay[r.header().Unique].hasLeft {
		l.abandoned--
	}
	delete(l.underWay, r.header().Unique)
	alone = time.Now().After(l.sharedUntil)
	needed = l.waiting == 0 || !alone && l.waiting <= runtime.NumCPU()
	if needed {
		l.waiting++
	}
	return needed, alone
}
