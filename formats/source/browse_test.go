package source

import (
	"fmt"
	"io/fs"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"
)

// A growingFolder takes a second to list, and has its number of names as its version.
type growingFolder struct {
	Storage
	names fstest.MapFS
}

func (g growingFolder) Stat(string) (Stamp, error) {
	return Stamp{Type: fs.ModeDir, Version: len(g.names)}, nil
}

func (g growingFolder) ReadDir(string) ([]fs.DirEntry, error) {
	time.Sleep(time.Second)
	return g.names.ReadDir(".")
}

func TestBrowsingFollowsALargeFolderLate(t *testing.T) {
	for _, count := range []int{ManyNames, ManyNames + 1} {
		synctest.Test(t, func(t *testing.T) {
			storage := growingFolder{names: fstest.MapFS{}}
			for i := range count {
				storage.names[fmt.Sprint(i)] = new(fstest.MapFile)
			}
			set := NewSetOn(storage)
			entries, err := Browse(set.Folder("f"), ".")
			if len(entries) != count || err != nil || set.Stale() {
				t.Fatalf("got %d of %d names, %v, stale: %v", len(entries), count, err, set.Stale())
			}
			storage.names["new"] = new(fstest.MapFile)
			atOnce := set.Stale()
			time.Sleep(time.Minute)
			if atOnce != (count <= ManyNames) || !set.Stale() {
				t.Errorf("%d names: stale at once: %v, later: %v", count, atOnce, set.Stale())
			}
		})
	}
}
