//go:build linux || darwin

package blockcache

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"modelfs/formats/source/internal/fetch"
)

func openCache(t *testing.T, size string) *Cache {
	t.Helper()
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv(sizeVariable, size)
	c, err := Open()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func blockOf(index int64) []byte { return bytes.Repeat([]byte{byte(index), 7}, fetch.BlockBytes/2) }

// has fails the test if the block is there but wrong.
func has(t *testing.T, b Blocks, index int64) bool {
	t.Helper()
	got := make([]byte, fetch.BlockBytes)
	found := b.Get(index, got)
	if found && !bytes.Equal(got, blockOf(index)) {
		t.Errorf("block %d is wrong", index)
	}
	return found
}

func TestDamageNeverGivesAWrongByte(t *testing.T) {
	for name, damage := range map[string]func(segment []byte) []byte{
		"a flipped bit":     func(s []byte) []byte { s[len(s)-5] ^= 1; return s },
		"cut short":         func(s []byte) []byte { return s[:len(s)-1] },
		"data never synced": func(s []byte) []byte { clear(s[tableBytes:]); return s },
		"another's block": func(s []byte) []byte {
			copy(s[sumBytes:], s[:sumBytes])
			copy(s[tableBytes+fetch.BlockBytes:], s[tableBytes:])
			return s
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := openCache(t, "").Blocks("key")
			if !b.Put(0, blockOf(0), false) || !b.Put(1, blockOf(1), false) || !has(t, b, 1) {
				t.Fatal("the block was not kept")
			}
			path, _, _ := b.place(1, false)
			segment, _ := os.ReadFile(path)
			if err := os.WriteFile(path, damage(segment), 0o600); err != nil || has(t, b, 1) {
				t.Errorf("the damage went unseen: %v", err)
			}
			if !b.Put(1, blockOf(1), false) || !has(t, b, 1) {
				t.Error("the block cannot be mended")
			}
		})
	}
}

func TestAnotherVersionHasNoBlocks(t *testing.T) {
	c := openCache(t, "")
	old, fresh := c.Blocks("v1"), c.Blocks("v2")
	old.Put(0, blockOf(0), false)
	from, _, _ := old.place(0, false)
	to, _, _ := fresh.place(0, false)
	if err := os.Link(from, to); err != nil || has(t, fresh, 0) {
		t.Errorf("another version's block was taken: %v", err)
	}
}

func TestTheLimitHoldsAndOnePassDisplacesNothing(t *testing.T) {
	c := openCache(t, "4MiB")
	fill := func(name string, sparing bool) {
		for i := range int64(100) {
			c.Blocks(fmt.Sprint(name, i)).Put(i, blockOf(i), sparing)
			if used, err := c.Used(); used > c.Limit || err != nil {
				t.Fatalf("%d bytes are used: %v", used, err)
			}
		}
	}
	valued := c.Blocks("valued")
	valued.Put(0, blockOf(0), false)
	path, _, _ := valued.place(0, false)
	if err := os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	fill("pass", true)
	for i := range int64(10) { // these take the place of the pass, although it is newer
		c.Blocks("more").Put(i, blockOf(i), false)
	}
	if !has(t, valued, 0) || !has(t, c.Blocks("more"), 9) {
		t.Error("one pass has displaced a block")
	}
	fill("other", false)
	if has(t, valued, 0) || !has(t, c.Blocks("other99"), 99) {
		t.Error("the oldest was not dropped for the newest")
	}
}

func TestWritersReadersAndClearingTogether(t *testing.T) {
	c := openCache(t, "")
	var users sync.WaitGroup
	for range 4 {
		other := &Cache{Folder: c.Folder, Limit: c.Limit, isUsable: c.isUsable, foundFull: map[bool]time.Time{}}
		users.Go(func() {
			for i := range int64(100) {
				other.Blocks("key").Put(i%10, blockOf(i%10), false)
				has(t, other.Blocks("key"), (i+5)%10)
				if i%30 == 0 && other.Clear() != nil {
					t.Error("cannot clear")
				}
			}
		})
	}
	users.Wait()
}

func TestItIsPrivateAndClearsOnlyItsOwn(t *testing.T) {
	c := openCache(t, "")
	foreign := filepath.Join(c.Folder, "notes.txt")
	if os.MkdirAll(c.Folder, 0o755) != nil || os.WriteFile(foreign, nil, 0o600) != nil {
		t.Fatal("cannot prepare the folder")
	}
	c.PutNote("key", []byte("text"))
	if info, _ := os.Stat(c.Folder); info.Mode().Perm() != 0o700 || string(c.Note("key")) != "text" {
		t.Errorf("the folder has mode %v and the note %q", info.Mode(), c.Note("key"))
	}
	err := c.Clear()
	if _, lost := os.Stat(foreign); err != nil || lost != nil || c.Note("key") != nil {
		t.Errorf("after clearing: %v, %v, %q", err, lost, c.Note("key"))
	}
}

func TestACacheThatCannotBeWrittenKeepsNothing(t *testing.T) {
	if openCache(t, "0").Blocks("key").Put(0, blockOf(0), false) {
		t.Error("a cache of size 0 kept a block")
	}
	b := openCache(t, "").Blocks("key")
	path, _, _ := b.place(0, false)
	if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.Symlink("/dev/full", path) != nil {
		t.Fatal("cannot prepare the folder")
	}
	if b.Put(0, blockOf(0), false) || has(t, b, 0) {
		t.Error("a full disk kept a block")
	}
	t.Setenv(sizeVariable, "much")
	if _, err := Open(); err == nil || !strings.Contains(err.Error(), sizeVariable) {
		t.Errorf("got %v", err)
	}
}
