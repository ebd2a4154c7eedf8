package fusefs

import (
	"fmt"
	"iter"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"

	"modelfs/fusefs/tree"
)

// A glancingDir lists the names 0, 1 and so on, and has them all at hand.
type glancingDir struct{ fakeDir }

func (d glancingDir) List() (entries []tree.Entry, _ error) {
	for i := range len(d.fakeDir) {
		entries = append(entries, tree.Entry{Name: fmt.Sprint(i)})
	}
	return entries, nil
}

func (d glancingDir) Glance(names []string) iter.Seq2[int, tree.Node] {
	return func(yield func(int, tree.Node) bool) {
		for i, name := range names {
			found, _ := d.Lookup(name)
			if !yield(i, found) {
				return
			}
		}
	}
}

func TestAListingCountsALookupOnlyForWhatFitsItsReply(t *testing.T) {
	root := glancingDir{fakeDir{"0": sourceOf(""), "1": sourceOf(""), "2": sourceOf(""), "3": sourceOf("")}}
	files := newFileSystem("/mnt", root, Options{})
	header := fuse.InHeader{NodeId: fuse.FUSE_ROOT_ID}
	var opened fuse.OpenOut
	files.OpenDir(nil, &fuse.OpenIn{InHeader: header}, &opened)
	const entryBytes = 160 // with a name of up to 8 bytes
	reply := make([]byte, (dots+2)*entryBytes)
	files.ReadDirPlus(nil, &fuse.ReadIn{InHeader: header, Fh: opened.Fh}, fuse.NewDirEntryList(reply, 0))

	_, entries, _ := fuse.ParseDirLookupEntries(reply)
	if known := len(files.inodes.byID) - 1; known != 2 {
		t.Errorf("%d files are known", known)
	}
	for _, entry := range entries {
		files.Forget(entry.NodeId, 1)
	}
	if known := len(files.inodes.byID) - 1; known != 0 {
		t.Errorf("%d files are known once the kernel has forgotten those it got", known)
	}
}
