package fusefs

import (
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// afterESTALE returns a kernel whose thread has just been told to look the file "a" up again.
func afterESTALE(t *testing.T) (*fakeKernel, *fakeSource) {
	source := sourceOf("first")
	k := newFakeKernel(t, Options{}, fakeDir{"a": source, "b": sourceOf("other")})
	entry := k.lookup("a")
	source.replace("second")
	if _, status := k.tryOpen(entry); status != fuse.Status(syscall.ESTALE) {
		t.Fatalf("opening a replaced file gave %v", status)
	}
	return k, source
}

func TestTheSecondOpenCannotBeStale(t *testing.T) {
	k, source := afterESTALE(t)
	k.lookup("a")
	entry := k.lookup("a") // the kernel may ask twice
	source.replace("third")
	file, status := k.tryOpen(entry)
	if !status.Ok() {
		t.Fatal(status)
	}
	if got, _ := file.read(0, 16); string(got) != "second" {
		t.Errorf("read %q", got)
	}
	file.close()
	k.lookup("a")
	if open := source.handles.Load(); open != 0 {
		t.Errorf("%d handles stay open", open)
	}
}

func TestOtherThreadsLookUpWithoutOpening(t *testing.T) {
	k, source := afterESTALE(t)
	k.thread++
	k.lookup("a")
	if source.handles.Load() != 0 {
		t.Error("the file was opened")
	}
}

func TestAKeptFileIsNotGivenForAnother(t *testing.T) {
	k, source := afterESTALE(t)
	k.thread++
	other := k.lookup("b")
	k.thread--
	k.lookup("a")
	file, _ := k.tryOpen(other)
	if got, _ := file.read(0, 16); string(got) != "other" || source.handles.Load() != 0 {
		t.Errorf("read %q, with %d handles of the kept file open", got, source.handles.Load())
	}
}

func TestAKeptFileIsClosedIfItsThreadNeverComes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, source := afterESTALE(t)
		k.lookup("a")
		before := source.handles.Load()
		time.Sleep(retryTime + time.Second)
		if after := source.handles.Load(); before != 1 || after != 0 {
			t.Errorf("open handles: %d, then %d", before, after)
		}
	})
}
