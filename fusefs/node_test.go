package fusefs

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/hanwen/go-fuse/v2/fuse"
)

func TestEachVersionIsAnInodeOfItsOwn(t *testing.T) {
	source := sourceOf("old")
	k := newFakeKernel(t, Options{}, fakeDir{"a": source, "b": sourceOf("old")})
	first := k.lookup("a")
	if k.lookup("a").NodeId != first.NodeId {
		t.Error("an unchanged file has lost its inode, and so its cached pages")
	}
	if k.lookup("b").Ino == first.Ino {
		t.Error("two names have one number")
	}
	source.replace("new")
	if next := k.lookup("a"); next.NodeId == first.NodeId || next.Ino != first.Ino {
		t.Errorf("want a new inode with the old number: was %v, is %v", &first, &next)
	}
}

func TestAFileHasBlocksForAllItsBytes(t *testing.T) {
	entry := newFakeKernel(t, Options{}, fakeDir{"a": sourceOf(strings.Repeat("x", 513))}).lookup("a")
	if entry.Size != 513 || entry.Blocks != 2 || entry.Nlink != 1 || entry.Mode != syscall.S_IFREG|0o644 {
		t.Errorf("got %v", &entry.Attr)
	}
}

func TestOnlyAnEIOIsLogged(t *testing.T) {
	for _, test := range []struct {
		cause  error
		status fuse.Status
		logged string
	}{
		{fs.ErrNotExist, fuse.ENOENT, ""},
		{syscall.ENOTDIR, fuse.ENOENT, ""},
		{fs.ErrPermission, fuse.EACCES, ""},
		{errors.New("bad\x1b"), fuse.EIO, `/mnt/a: bad\x1b` + "\n"},
	} {
		source := sourceOf("")
		k := newFakeKernel(t, Options{}, fakeDir{"a": source})
		entry := k.lookup("a")
		source.lookupErr, source.openErr = test.cause, test.cause
		_, lookup := k.tryLookup("a")
		_, open := k.tryOpen(entry)
		if lookup != test.status || open != test.status || k.log.String() != test.logged+test.logged {
			t.Errorf("%q: lookup gave %v and open %v, with the log %q", test.cause, lookup, open, &k.log)
		}
	}
}

func TestTheLeastRecentNamesAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := fakeDir{}
		for i := range 10 {
			root[fmt.Sprint(i)] = sourceOf("")
		}
		k := newFakeKernel(t, Options{MaxFiles: 8}, root)
		wantDropped := func(names string, want ...string) {
			t.Helper()
			for name := range strings.FieldsSeq(names) {
				k.lookup(name)
			}
			synctest.Wait()
			if !slices.Equal(k.dropped, want) {
				t.Errorf("after looking up %s: dropped %q, want %q", names, k.dropped, want)
			}
		}
		k.raw.Forget(k.lookup("9").NodeId, 1) // and so no longer counts
		wantDropped("0 1 2 3 4 5 6 7 0")
		wantDropped("8", "1", "2")
		wantDropped("1 9", "1", "2", "3", "4")
	})
}
