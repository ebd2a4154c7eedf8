package fusefs

import (
	"errors"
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
	file  tree.Handle
}

func (r *retry) drop() {
	if r.inode != nil {
		r.file.Close()
	}
}

// expect notes that a thread is about to look a name up again.
func (r *retries) expect(thread uint32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byThread == nil {
		r.byThread = map[uint32]*retry{}
	}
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
func (r *retries) keep(thread uint32, inode *node, file tree.Handle) {
	spare := retry{inode: inode, file: file}
	r.mu.Lock()
	if kept := r.byThread[thread]; kept != nil {
		spare, kept.inode, kept.file = *kept, inode, file
	}
	r.mu.Unlock()
	spare.drop()
}

// finish forgets a thread, and returns the file that was kept for it if that is of the given inode.
func (r *retries) finish(thread uint32, inode *node) (tree.Handle, bool) {
	r.mu.Lock()
	kept := r.byThread[thread]
	delete(r.byThread, thread)
	r.mu.Unlock()
	if kept == nil {
		return tree.Handle{}, false
	}
	if kept.expiry.Stop(); inode != nil && kept.inode == inode {
		return kept.file, true
	}
	kept.drop()
	return tree.Handle{}, false
}

// lookupAndOpen finds a name and, if it is a file, opens the very version that it found.
func lookupAndOpen(dir tree.Dir, name string) (found tree.Node, opened *tree.Handle, err error) {
	const attempts = 100
	for range attempts {
		found, err = dir.Lookup(name)
		file, isFile := found.(tree.File)
		if !isFile {
			break
		}
		handle, err := file.Open()
		if err == nil {
			return found, &handle, nil
		}
		if !errors.Is(err, tree.ErrStale) {
			break
		}
	}
	return found, nil, err
}
