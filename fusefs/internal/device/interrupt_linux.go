package device

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const (
	// signalCheck is how often the signals of an interrupted caller are looked at.
	signalCheck = 100 * time.Millisecond
	// blindPatience is how long an interrupted caller waits if its signals cannot be seen, as in
	// another PID namespace.
	blindPatience = 10 * time.Second
	// maxAbandoned bounds the threads that are stuck for callers who have left. Later callers must wait.
	maxAbandoned = 2048
)

// A caller waits for the reply to a request.
type caller struct {
	thread uint32
	// mayBeFault says that an error might reach it as SIGBUS.
	mayBeFault bool
	hasLeft    bool
}

func (c caller) status() (string, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.thread))
	return string(status), err
}

// watchCaller answers a request with EINTR once its caller has a signal to stop. Until there is an
// answer, not even SIGKILL ends the caller. The kernel reports only the first signal, and also one
// such as SIGCHLD, after which programs do not expect EINTR from a file.
func (l *loop) watchCaller(unique uint64) {
	interrupted := time.Now()
	var check func()
	check = func() {
		l.mu.Lock()
		waiter, stuck := l.underWay[unique]
		l.mu.Unlock()
		if !stuck || waiter.hasLeft {
			return
		}
		leaving := time.Since(interrupted) > blindPatience
		if status, err := waiter.status(); err == nil {
			leaving = waiter.wantsToLeave(status)
		}
		if !leaving || !l.abandon(unique) {
			time.AfterFunc(signalCheck, check)
		}
	}
	time.AfterFunc(signalCheck, check)
}

// abandon answers a request with EINTR, and reports whether its caller now has an answer.
func (l *loop) abandon(unique uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock() // while a request is under way, the device stays open
	waiter, stuck := l.underWay[unique]
	if !stuck || waiter.hasLeft {
		return true
	}
	if l.abandoned >= maxAbandoned {
		return false
	}
	l.abandoned++
	l.underWay[unique] = caller{hasLeft: true}
	l.reply(unique, fuse.EINTR)
	return true
}

var (
	// sparing signals end no process, even if it does not catch them.
	sparing = signalSet(unix.SIGCHLD, unix.SIGURG, unix.SIGWINCH,
		unix.SIGCONT, unix.SIGSTOP, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)
	// stopping signals ask a process that catches them to give up its work.
	stopping = signalSet(unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT)
)

func signalSet(signals ...unix.Signal) (set uint64) {
	for _, signal := range signals {
		set |= 1 << (signal - 1)
	}
	return set
}

// wantsToLeave judges a caller by its status file in /proc.
func (c caller) wantsToLeave(status string) bool {
	set := func(name string) uint64 {
		_, rest, _ := strings.Cut(status, "\n"+name+":\t")
		digits, _, _ := strings.Cut(rest, "\n")
		bits, _ := strconv.ParseUint(digits, 16, 64)
		return bits
	}
	pending := (set("SigPnd") | set("ShdPnd")) &^ set("SigBlk") &^ set("SigIgn")
	fatal := pending &^ set("SigCgt") &^ sparing
	return fatal != 0 || pending&stopping != 0 && !c.mayBeFault
}
