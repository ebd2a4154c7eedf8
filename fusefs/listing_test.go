package fusefs

import (
	"fmt"
	"iter"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"

	"modelfs/fusefs/tree"
)

// entryBytes is the size of an entry with attributes and a name of up to 8 bytes.
const entryBytes = 160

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

func TestALongListingHasAttributesOnlyForThoseWhoWillLook(t *testing.T) {
	const count = 2 * fewNames
	root := glancingDir{fakeDir{}}
	for i := range count {
		root.fakeDir[fmt.Sprint(i)] = sourceOf("")
	}
	for _, test := range []struct {
		name          string
		flags         uint32
		looksUp, want bool
	}{{"ls", 0, false, false}, {"ls -l", 0, true, true}, {"du", syscall.O_NOFOLLOW, false, true}} {
		files := newFileSystem("/mnt", root, Options{})
		header := fuse.InHeader{NodeId: fuse.FUSE_ROOT_ID}
		var opened fuse.OpenOut
		files.OpenDir(nil, &fuse.OpenIn{InHeader: header, Flags: test.flags}, &opened)
		const batch = 256
		for off := uint64(0); off < dots+count; off += batch {
			if test.looksUp {
				files.Lookup(nil, &header, "0", new(fuse.EntryOut))
			}
			reply := fuse.NewDirEntryList(make([]byte, batch*entryBytes), off)
			files.ReadDirPlus(nil, &fuse.ReadIn{InHeader: header, Fh: opened.Fh, Offset: off}, reply)
		}
		known := files.inodes.count() - 1
		if test.want && known != count || !test.want && (known < fewNames-1 || known > fewNames+batch) {
			t.Errorf("%s has made %d of %d files known", test.name, known, count)
		}
	}
}
