package fusefs

import (
	"sync"
	"time"

	"modelfs/fusefs/tree"
)

// retryTime is how long a thread has to come back after ESTALE. It needs microseconds.
const retryTime = 5 * time.Second

// retries sees an open through that has met ESTALE. The kernel looks the name up and opens it once
// more, but no third time, so that lookup opens the file itself and keeps it for the thread.
type retries struct {
	mu       sync.Mutex
	byThread map[uint32]*retry
}

type retry struct {
	expiry *time.Timer
	// inode and file are set by the thread's latest lookup of a file.
	inode *node
	file  *tree.Handle
}

// expect notes that a thread is about to look a name up again.
func (r *retries) expect(thread uint32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byThread[thread] == nil { // threads in another PID namespace all have the number 0
		r.byThread[thread] = &retry{expiry: time.AfterFunc(retryTime, func() { r.finish(thread, nil) })}
	}
}

func (r *retries) isExpected(thread uint32) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byThread[thread] != nil
}

// keep holds an open file for the thread, in place of any earlier one.
func (r *retries) keep(thread uint32, inode *node, file *tree.Handle) {
	unwanted := file
	r.mu.Lock()
	if kept := r.byThread[thread]; kept != nil {
		unwanted = kept.file
		kept.inode, kept.file = inode, file
	}
	r.mu.Unlock()
	if unwanted != nil {
		unwanted.Close()
	}
}

// finish forgets a thread. It returns the file that was kept for it if that is of the given inode,
// else nil.
func (r *retries) finish(thread uint32, inode *node) *tree.Handle {
	r.mu.Lock()
	kept := r.byThread[thread]
	delete(r.byThread, thread)
	r.mu.Unlock()
	if kept == nil {
		return nil
	}
	kept.expiry.Stop()
	if kept.inode == inode {
		return kept.file
	}
	if kept.file != nil {
		kept.file.Close()
	}
	return nil
}
