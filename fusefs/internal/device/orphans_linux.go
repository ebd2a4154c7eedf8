package device

import (
	"errors"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// orphanCheck is how often reads for the page cache are looked at, while any is under way.
const orphanCheck = time.Second

// dropOrphans fails the reads for the page cache whose callers are dead or dying.
//
// The kernel never interrupts a read-ahead, and keeps its pages locked. Whoever maps the file through
// a direct descriptor waits for those locks, and no signal ends that wait. A failed read-ahead costs
// other readers nothing, since the kernel asks again for the pages that they need.
func (l *loop) dropOrphans() {
	fills := map[uint64]caller{}
	l.mu.Lock()
	for unique, waiter := range l.underWay {
		if waiter.mayBeFault && waiter.thread != 0 {
			fills[unique] = waiter
		}
	}
	if len(fills) == 0 {
		l.orphanTimer = nil
	} else {
		l.orphanTimer.Reset(orphanCheck)
	}
	l.mu.Unlock()
	for unique, waiter := range fills {
		if waiter.isDeadOrDying() {
			l.abandon(unique)
		}
	}
}

func (c caller) isDeadOrDying() bool {
	status, err := c.status()
	if err != nil { // /proc may hide another user's threads
		return errors.Is(unix.Kill(int(c.thread), 0), unix.ESRCH)
	}
	return strings.Contains(status, "\nState:\tZ") || c.wantsToLeave(status)
}
