package source

import (
	"hash/maphash"
	"time"
)

// A Tally sums up the files that a set had found at one moment.
//
// The tally taken when a model has loaded is that model's version. A view that opens more files
// later takes its own when it is made, which covers the model's files too.
type Tally struct {
	Files   int
	Bytes   int64
	ModTime time.Time // the latest
	// Remote says that one of them is not on a local disk.
	Remote bool
	// Version differs when any file does, in whatever order they were opened.
	// It has meaning within one process only.
	Version uint64
}

var versionSeed = maphash.MakeSeed()

func (t *Tally) addFile(stamp Stamp, remote bool) {
	t.Files++
	t.Bytes += stamp.Size
	t.Remote = t.Remote || remote
	if stamp.Modified.After(t.ModTime) {
		t.ModTime = stamp.Modified
	}
}

func (t *Tally) addVersion(path string, stamp Stamp, revision uint64) {
	t.Version += maphash.Comparable(versionSeed, [...]any{path, stamp.Version, revision})
}
