package cache_test

import (
	"archive/zip"
	"runtime"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/internal/archive"
	"modelfs/formats/internal/cache"
	"modelfs/internal/modeltest"
)

func liveBytes() int64 {
	runtime.GC()
	runtime.GC() // the first only retires what pools hold
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestFullCachesKeepTheDocumentedMemory(t *testing.T) {
	const documented, bookkeeping = 16 << 20, 64 << 10 // bands are outside the heap
	file := blob.Bytes(modeltest.Zip(zip.Deflate, "m", string(make([]byte, 9<<20))))
	before := liveBytes()
	for range 200 { // each leaves a page and an idle inflater
		a, err := archive.Open(file)
		if err != nil {
			t.Fatal(err)
		}
		member, err := a.Members[0].Contents()
		if err == nil {
			err = blob.Fill(member, make([]byte, 1), 0)
		}
		if err != nil {
			t.Fatal(err)
		}
		cache.Windows.Put(cache.Key{Owner: cache.NewOwner()}, nil)
	}
	if kept := liveBytes() - before; kept > documented+bookkeeping || kept < documented*9/10 {
		t.Errorf("%d bytes are kept, but the manual says %d", kept, documented)
	}
}
