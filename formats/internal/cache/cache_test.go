package cache

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheLeastRecentlyUsedGoes(t *testing.T) {
	c, got := Cache{capacity: 2, entryBytes: 2}, make([]byte, 1)
	c.Put(Key{Index: 1}, []byte("ab"))
	c.Put(Key{Index: 2}, []byte("cd"))
	c.Get(Key{Index: 1}, got, 0)
	c.Put(Key{Index: 3}, []byte("ef"))
	if c.Get(Key{Index: 2}, got, 0) || !c.Get(Key{Index: 1}, got, 1) || got[0] != 'b' {
		t.Errorf("the wrong entry went, or %q is not its second byte", got)
	}
}

func TestAnEntryInUseStaysAndAFailedOneDoesNot(t *testing.T) {
	c, failure := Cache{capacity: 1, entryBytes: 1}, errors.New("failed")
	_, err := c.Load(Key{Index: 1}, nil, 0, func([]byte) error {
		if served, _ := c.Load(Key{Index: 2}, nil, 0, func([]byte) error { return nil }); served {
			t.Error("the only buffer was handed out twice")
		}
		return failure
	})
	if !errors.Is(err, failure) || c.Get(Key{Index: 1}, nil, 0) {
		t.Errorf("a failed entry was kept (error: %v)", err)
	}
}

func fillNothing([]byte) error { return nil }

func TestPrepareTakesOnlyABufferThatWasReadThrough(t *testing.T) {
	c, first, second := Cache{capacity: 1, entryBytes: 2}, Key{Index: 1, Bytes: 2}, Key{Index: 2, Bytes: 2}
	c.Put(first, []byte("ab"))
	for off := range 2 {
		c.Prepare(second, fillNothing)
		if !c.Get(first, make([]byte, 1), off) {
			t.Fatalf("an entry went with %d of its bytes read", off)
		}
	}
	c.Prepare(second, fillNothing)
	if !c.Get(second, nil, 0) {
		t.Error("the spare buffer was not used")
	}
}

func TestIdleBuffersAreGivenBackButNotOneInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, got := Cache{capacity: 1, entryBytes: 1, idleTime: time.Second}, make([]byte, 1)
		for range 2 {
			_, err := c.Load(Key{}, got, 0, func(buffer []byte) error {
				time.Sleep(time.Minute)
				buffer[0] = 'a'
				return nil
			})
			if err != nil || !c.Get(Key{}, got, 0) || got[0] != 'a' {
				t.Errorf("got %q, %v", got, err)
			}
			time.Sleep(2 * time.Second)
			if c.Get(Key{}, got, 0) {
				t.Error("an idle entry was kept")
			}
		}
	})
}

func TestMoreReadersThanBuffersDoNotReplaceEachOthersEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 100
		c, fills := Cache{capacity: 2, entryBytes: size}, 0
		read := func(reader Owner, off int) bool {
			served, _ := c.Load(Key{Owner: reader, Bytes: size}, make([]byte, 1), off, func([]byte) error {
				fills++
				time.Sleep(time.Second)
				return nil
			})
			return served
		}
		for off := range size / 2 {
			for reader := range Owner(3) {
				read(reader, off)
			}
		}
		if fills != 2 {
			t.Errorf("two buffers were filled %d times", fills)
		}
		time.Sleep(time.Minute)
		if !read(2, 0) {
			t.Error("an abandoned entry was not replaced")
		}
	})
}
