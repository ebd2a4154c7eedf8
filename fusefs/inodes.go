package fusefs

import (
	"container/list"
	"hash/fnv"
	iofs "io/fs"
	"path"
	"sync"
	"sync/atomic"

	"github.com/hanwen/go-fuse/v2/fuse"

	"modelfs/fusefs/tree"
)

// defaultMaxFiles is the default of [Options.MaxFiles]. It has room for the 100,000 names that du
// and find list before they look at any.
const defaultMaxFiles = 1 << 17

// A node is one inode: a directory, or one version of a file or link.
type node struct {
	// id is the kernel's name for it, which no other node ever has.
	id      uint64
	parent  *node // nil for the root
	name    string
	kind    iofs.FileMode
	version uint64
	// checkRound is that of the latest open. See [tree.Handle].
	checkRound atomic.Uint64
	prefilled  atomic.Bool
	// fillers counts the open files through which the page cache has read it from a remote source.
	fillers atomic.Int32

	// These are guarded by the table's lock.
	latest   tree.Node // from the latest lookup, which may have found other permissions
	lookups  uint64    // that the kernel has yet to forget
	children map[string]*node
	inAges   *list.Element
}

// number is st_ino. It stays the same for a path, across versions and the kernel's forgetting it.
func (n *node) number() uint64 {
	if n.parent == nil {
		return fuse.FUSE_ROOT_ID
	}
	return childNumber(n.parent.number(), n.name)
}

func childNumber(parent uint64, name string) uint64 {
	const prime = 0x100000001b3
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return max((parent*prime^hash.Sum64())>>1, fuse.FUSE_ROOT_ID+1)
}

func (n *node) path() string {
	if n.parent == nil {
		return "."
	}
	return path.Join(n.parent.path(), n.name)
}

// An inodeTable holds the nodes that the kernel knows, and keeps their number within bounds.
type inodeTable struct {
	limit int
	// dropName makes the kernel forget a node's name.
	dropName func(*node)

	mu       sync.Mutex
	lastID   uint64
	byID     map[uint64]*node
	ages     list.List // of *node, the oldest first
	trimming bool
}

func newInodeTable(root tree.Dir, limit int, dropName func(*node)) *inodeTable {
	top := &node{id: fuse.FUSE_ROOT_ID, kind: iofs.ModeDir, latest: root, lookups: 1}
	return &inodeTable{limit: limit, dropName: dropName, lastID: top.id, byID: map[uint64]*node{top.id: top}}
}

// get returns a node that the kernel knows, and what it shows.
func (t *inodeTable) get(id uint64) (*node, tree.Node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.byID[id]
	return n, n.latest
}

func (t *inodeTable) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.byID)
}

// noteLookup returns the node that a name already has if it is of the version found, else a new one.
func (t *inodeTable) noteLookup(parent *node, name string, found tree.Node, info tree.Info) *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := parent.children[name]
	if n == nil || n.kind != info.Mode.Type() || n.version != info.Version {
		if n != nil {
			t.leaveAges(n) // its name is no longer its own to drop
		}
		t.lastID++
		n = &node{id: t.lastID, parent: parent, name: name, kind: info.Mode.Type(), version: info.Version}
		if parent.children == nil {
			parent.children = map[string]*node{}
		}
		parent.children[name], t.byID[n.id] = n, n
	}
	n.latest = found
	n.lookups++
	t.makeNewest(n)
	return n
}

// makeNewest also takes back a node that was trimmed, but is looked up before the kernel has forgotten it.
func (t *inodeTable) makeNewest(n *node) {
	t.leaveAges(n)
	n.inAges = t.ages.PushBack(n)
	if t.ages.Len() > t.limit && !t.trimming {
		t.trimming = true
		go t.trim() // a notification from inside a handler would wait for that handler
	}
}

func (t *inodeTable) leaveAges(n *node) {
	if n.inAges != nil {
		t.ages.Remove(n.inAges)
		n.inAges = nil
	}
}

// trim makes the kernel drop the names of the oldest nodes. Whoever has one open is not affected.
func (t *inodeTable) trim() {
	for n := t.takeExcess(); n != nil; n = t.takeExcess() {
		t.dropName(n)
	}
}

func (t *inodeTable) takeExcess() *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ages.Len() <= t.limit*7/8 {
		t.trimming = false
		return nil
	}
	oldest := t.ages.Front().Value.(*node)
	t.leaveAges(oldest)
	return oldest
}

func (t *inodeTable) forget(id, lookups uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.byID[id]
	if n == nil || n.parent == nil {
		return
	}
	n.lookups -= lookups
	if n.lookups > 0 {
		return
	}
	delete(t.byID, id)
	t.leaveAges(n)
	if n.parent.children[n.name] == n {
		delete(n.parent.children, n.name)
	}
	if parent := n.parent; len(parent.children) == 0 {
		parent.children = nil // a map never shrinks
		if parent.parent != nil && parent.lookups > 0 && parent.inAges == nil {
			t.makeNewest(parent) // the kernel has kept it for its children's sake
		}
	}
}
