package archive

import (
	"archive/zip"
	"sync"
	"sync/atomic"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/internal/parallel"
)

const (
	// fewMembers are as many as it takes to tell what an archive is.
	fewMembers = 6
	// parallelStarts hides the latency of a server.
	parallelStarts = 32
)

// farStarts finds where the members of a far archive have their data. Each costs a round trip, so
// once more than a few are wanted, all are looked up side by side.
type farStarts struct {
	asked atomic.Int64
	all   func() *sync.Map // of int64, by *zip.File
}

// newFarStarts returns nil for a file that is near.
func newFarStarts(file blob.Blob, entries []*zip.File) *farStarts {
	if !source.IsFar(file) {
		return nil
	}
	return &farStarts{all: sync.OnceValue(func() *sync.Map {
		starts := new(sync.Map)
		_ = parallel.Each(len(entries), parallelStarts, func(i int) error { // whoever wants it meets the failure
			start, err := entries[i].DataOffset()
			if err == nil {
				starts.Store(entries[i], start)
			}
			return err
		})
		return starts
	})}
}

func (f *farStarts) of(entry *zip.File) (int64, error) {
	if f != nil && f.asked.Add(1) > fewMembers {
		if start, ok := f.all().Load(entry); ok {
			return start.(int64), nil
		}
	}
	return entry.DataOffset()
}
