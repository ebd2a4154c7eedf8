package fusefs

import (
	"container/list"
	"sync"
	"sync/atomic"
)

// defaultMaxFiles is the default of [Options.MaxFiles].
const defaultMaxFiles = 1 << 16

// An inodeTable numbers new inodes and keeps those of files within bounds.
type inodeTable struct {
	generation atomic.Uint64
	limit      int
	// dropName makes the kernel forget a file's name.
	dropName func(*node)

	mu       sync.Mutex
	files    list.List // of *node, the oldest first
	trimming bool
}

// noteLookup makes a file the newest, also one that was trimmed but is looked up again before the
// kernel has forgotten it.
func (t *inodeTable) noteLookup(n *node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n.inTable != nil {
		t.files.Remove(n.inTable)
	}
	n.inTable = t.files.PushBack(n)
	if t.files.Len() > t.limit && !t.trimming {
		t.trimming = true
		go t.trim() // a notification from inside a handler would wait for that handler
	}
}

// trim makes the kernel drop the names of the oldest files. Whoever has one open is not affected.
func (t *inodeTable) trim() {
	for n := t.takeExcess(); n != nil; n = t.takeExcess() {
		t.dropName(n)
	}
}

func (n *node) dropName() {
	name, parent := n.Parent()
	if parent != nil {
		_ = parent.NotifyEntry(name) // fails if the name is gone already
	}
}

func (t *inodeTable) takeExcess() *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.files.Len() <= t.limit*7/8 {
		t.trimming = false
		return nil
	}
	return t.files.Remove(t.files.Front()).(*node)
}

func (t *inodeTable) forget(n *node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n.inTable != nil {
		t.files.Remove(n.inTable) // does nothing if trim took it out
	}
}
