package cache

import (
	"errors"
	"testing"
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
