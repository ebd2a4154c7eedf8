package readahead

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"modelfs/formats/blob"
	"modelfs/internal/mounttest"
)

var contents = sync.OnceValue(func() []byte {
	data := make([]byte, 9*chunkBytes+77)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
})

// take reads as the mount does, checks the bytes, and reports whether they were read ahead.
func take(t *testing.T, s *Stream, off, n int) bool {
	piece, ok := s.Take(int64(off), n)
	defer piece.Release()
	if ok && !bytes.Equal(slices.Concat(piece.Parts[:]...), contents()[off:min(off+n, len(contents()))]) {
		t.Errorf("wrong %d bytes at %d", n, off)
	}
	return ok
}

func TestSequentialReadsAreServedAhead(t *testing.T) {
	for _, sizes := range [][]int{{chunkBytes}, {chunkBytes - 16, 16}, {chunkBytes - 1}, {10240}} {
		s := new(Pool).NewStream(blob.Bytes(contents()))
		for off, i := 0, 0; off < len(contents()); i++ {
			n := sizes[i%len(sizes)]
			if !take(t, s, off, n) && off >= 2*chunkBytes {
				t.Fatalf("reads of %v: the one at %d was not read ahead", sizes, off)
			}
			off += n
		}
		s.Close()
	}
}

func TestARowIsNotReadAround(t *testing.T) {
	var fills atomic.Int32
	pool := new(Pool)
	s := pool.NewStream(blob.Computed(1<<30, 1, func([]byte, int64, *blob.Loans) error {
		fills.Add(1)
		return nil
	}))
	for row := range int64(100) {
		s.Take(row<<20, 64<<10)
	}
	if fills.Load() != 0 || pool.inUse.Load() != 0 {
		t.Error("scattered rows were read ahead")
	}
}

func TestFailuresAreLeftToTheCaller(t *testing.T) {
	for _, fail := range []func() (blob.Blob, error){
		func() (blob.Blob, error) { return nil, errors.New("damage") },
		func() (blob.Blob, error) { panic("bug") },
	} {
		s := new(Pool).NewStream(blob.Concat(blob.Bytes(contents()[:2*chunkBytes]), blob.Deferred(1, fail)))
		take(t, s, 0, chunkBytes)
		if !take(t, s, chunkBytes, chunkBytes) || take(t, s, 2*chunkBytes, chunkBytes) {
			t.Error("want the good chunk and not the bad one")
		}
	}
}

func TestManyReadersStayWithinTheBudgetAndGiveItBack(t *testing.T) {
	pool := new(Pool)
	shared := pool.NewStream(blob.Bytes(contents()))
	var readers sync.WaitGroup
	for reader := range uint64(24) {
		readers.Go(func() {
			random, s := rand.New(rand.NewPCG(reader, 0)), shared
			if reader > 4 {
				s = pool.NewStream(blob.Bytes(contents())) // abandoned without Close, as an idle file is
			}
			for range 3 {
				off := random.IntN(len(contents()))
				for range 4 {
					n := chunkBytes/2 + random.IntN(chunkBytes/2)
					take(t, s, off, n)
					off += n
				}
			}
		})
	}
	readers.Wait()
	if held := pool.inUse.Load(); held > budgetChunks {
		t.Errorf("%d chunks are held", held)
	}
	mounttest.Eventually(t, "idle streams give their chunks back", func() bool { return pool.inUse.Load() == 0 })
}
