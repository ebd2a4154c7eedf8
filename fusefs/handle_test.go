package fusefs

import (
	"bytes"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"modelfs/formats/blob"
)

func TestOnlyLocalDirectReadsAreReadAhead(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2)) // reading ahead needs a spare core
	for _, test := range []struct {
		mode          IOMode
		remote, ahead bool
	}{
		{mode: IODirect, ahead: true},
		{mode: IODirect, remote: true},
		{mode: IOCache},
	} {
		synctest.Test(t, func(t *testing.T) {
			var decoded atomic.Int64
			contents := blob.Computed(2*blockSize, 1, func(p []byte, off int64, _ *blob.Loans) error {
				decoded.Add(int64(len(p)))
				for i := range p {
					p[i] = byte(1 + (off+int64(i))/blockSize)
				}
				return nil
			})
			k := newFakeKernel(t, Options{IO: test.mode}, fakeDir{"a": {contents: contents, remote: test.remote}})
			file := k.open("a")
			if direct := file.OpenFlags&fuse.FOPEN_DIRECT_IO != 0; direct != (test.mode == IODirect) {
				t.Errorf("%+v: direct I/O is %v", test, direct)
			}
			file.read(0, blockSize)
			synctest.Wait()
			if ahead := decoded.Load() > blockSize; ahead != test.ahead {
				t.Errorf("%+v: the first read decoded %d bytes", test, decoded.Load())
			}
			second, _ := file.read(blockSize, blockSize)
			if !bytes.Equal(second, bytes.Repeat([]byte{2}, blockSize)) || decoded.Load() != 2*blockSize {
				t.Errorf("%+v: want the right bytes, each decoded once; decoded %d", test, decoded.Load())
			}
			file.close()
			time.Sleep(time.Minute) // for the pool to give its memory back
		})
	}
}

func TestCachedPagesAreKeptOnlyWithinARoundOfChecks(t *testing.T) {
	source := sourceOf("text")
	k := newFakeKernel(t, Options{}, fakeDir{"a": source})
	for i, open := range []struct {
		round uint64
		keeps bool
	}{{0, true}, {0, true}, {1, false}, {1, true}, {2, false}} {
		source.checkRound = open.round
		if keeps := k.open("a").OpenFlags&fuse.FOPEN_KEEP_CACHE != 0; keeps != open.keeps {
			t.Errorf("open %d, in round %d: keeps the cached pages is %v", i, open.round, keeps)
		}
	}
}

func TestAReadIsShortOnlyAtTheEndOfTheFile(t *testing.T) {
	damaged := blob.Deferred(4, func() (blob.Blob, error) { return nil, errors.New("damage") })
	contents := blob.Concat(blob.Bytes("head"), damaged, blob.Bytes("tail"))
	k := newFakeKernel(t, Options{}, fakeDir{"a": {contents: contents}})
	file := k.open("a")
	for range 3 {
		if got, status := file.read(0, 12); status != fuse.EIO {
			t.Errorf("reading across the damage gave %q, %v", got, status)
		}
	}
	if logged := k.log.String(); logged != "/mnt/a: damage\n" {
		t.Errorf("want the cause logged once, got %q", logged)
	}
	for off, want := range map[int]string{8: "tail", 12: "", 13: ""} {
		if got, status := file.read(off, 100); string(got) != want || !status.Ok() {
			t.Errorf("at %d: got %q, %v", off, got, status)
		}
	}
}

func TestOnlyASmallSoundLocalFileIsPrefilled(t *testing.T) {
	damaged := blob.Computed(4, 1, func([]byte, int64, *blob.Loans) error { return errors.New("bad checksum") })
	k := newFakeKernel(t, Options{}, fakeDir{
		"small":   sourceOf("small"),
		"large":   {contents: make(blob.Bytes, largeFile)},
		"remote":  {contents: blob.Bytes("remote"), remote: true},
		"damaged": {contents: damaged},
	})
	for _, name := range []string{"small", "small", "large", "remote", "damaged"} {
		k.open(name).close()
	}
	if len(k.stored) != 1 || k.stored[0] != "small" {
		t.Errorf("stored %.20q", k.stored)
	}
}
