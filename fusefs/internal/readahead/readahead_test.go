package readahead

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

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
	var piece Reply
	defer piece.Release()
	ok := s.Take(&piece, int64(off), n)
	if ok && !bytes.Equal(slices.Concat(piece.Parts[:]...), contents()[off:min(off+n, len(contents()))]) {
		t.Errorf("wrong %d bytes at %d", n, off)
	}
	return ok
}

func TestSequentialReadsAreServedAhead(t *testing.T) {
	for _, perChunk := range []time.Duration{time.Microsecond, time.Millisecond} {
		for _, sizes := range [][]int{{chunkBytes}, {chunkBytes - 16, 16}, {chunkBytes - 1}, {10240}} {
			s := pacedStream(blob.Bytes(contents()), perChunk)
			for off, i := 0, 0; off < len(contents()); i++ {
				n := sizes[i%len(sizes)]
				if !take(t, s, off, n) && off >= 2*chunkBytes {
					t.Fatalf("reads of %v, %v a chunk: the one at %d was not read ahead", sizes, perChunk, off)
				}
				off += n
			}
			s.Close()
		}
	}
}

// countingBlob adds up the bytes that are read of it.
func countingBlob(decoded *atomic.Int64) blob.Blob {
	return blob.Computed(1<<30, 1, func(dst []byte, _ int64, _ *blob.Loans) error {
		decoded.Add(int64(len(dst)))
		return nil
	})
}

// pacedStream returns a stream that has seen each chunk take the given time.
func pacedStream(file blob.Blob, perChunk time.Duration) *Stream {
	s := new(Pool).NewStream(file, 1)
	const history = 1 << 20 // chunks, which outweigh whatever the test's own fills take
	s.filledBytes.Store(history * chunkBytes)
	s.fillTime.Store(history * int64(perChunk))
	return s
}

func TestAQuickFileHasOneReadPreparedOnceTheLastIsSent(t *testing.T) {
	var decoded atomic.Int64
	s := pacedStream(countingBlob(&decoded), time.Microsecond)
	defer s.Close()
	const size = minRun
	for i := range int64(4) {
		var r Reply
		served := s.Take(&r, i*size, size)
		before := decoded.Load()
		r.Release()
		if served != (i > 0) || before != i*size || decoded.Load() != (i+1)*size {
			t.Fatalf("read %d: served %v, with %d bytes decoded and then %d", i, served, before, decoded.Load())
		}
	}
}

func TestASlowFileIsDecodedWhileAReplyIsSent(t *testing.T) {
	var decoded atomic.Int64
	s := pacedStream(countingBlob(&decoded), time.Millisecond)
	defer s.Close()
	var r Reply
	defer r.Release()
	s.Take(&r, 0, chunkBytes)
	mounttest.Eventually(t, "the next chunk is decoded", func() bool { return decoded.Load() == chunkBytes })
}

func TestARowIsNotReadAround(t *testing.T) {
	var fills atomic.Int32
	pool := new(Pool)
	s := pool.NewStream(blob.Computed(1<<30, 1, func([]byte, int64, *blob.Loans) error {
		fills.Add(1)
		return nil
	}), 1)
	for row := range int64(100) {
		s.Take(new(Reply), row<<20, 64<<10)
	}
	if fills.Load() != 0 || pool.isMapped() {
		t.Error("scattered rows were read ahead")
	}
}

func TestFailuresAreLeftToTheCaller(t *testing.T) {
	for _, fail := range []func() (blob.Blob, error){
		func() (blob.Blob, error) { return nil, errors.New("damage") },
		func() (blob.Blob, error) { panic("bug") },
	} {
		s := new(Pool).NewStream(blob.Concat(blob.Bytes(contents()[:2*chunkBytes]), blob.Deferred(1, fail)), 1)
		take(t, s, 0, chunkBytes)
		if !take(t, s, chunkBytes, chunkBytes) || take(t, s, 2*chunkBytes, chunkBytes) {
			t.Error("want the good chunk and not the bad one")
		}
	}
}

func TestManyReadersGetTheirOwnBytesAndGiveTheMemoryBack(t *testing.T) {
	pool := new(Pool)
	shared := pool.NewStream(blob.Bytes(contents()), 1)
	var readers sync.WaitGroup
	for reader := range uint64(24) {
		readers.Go(func() {
			random, s := rand.New(rand.NewPCG(reader, 0)), shared
			if reader > 4 {
				s = pool.NewStream(blob.Bytes(contents()), 1) // abandoned without Close, as an idle file is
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
	mounttest.Eventually(t, "idle streams give their chunks back, and the pool its memory", func() bool {
		return !pool.isMapped()
	})
}

func (p *Pool) isMapped() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unmap != nil
}

func TestReadsBeyondTheBudgetUseTheCallersBuffer(t *testing.T) {
	pool, replies := new(Pool), make([]Reply, 2*budgetChunks)
	offset := func(i int) int { return len(contents()) - i*chunkBytes/4 }
	for i := range replies {
		err := pool.Read(&replies[i], blob.Bytes(contents()), make([]byte, chunkBytes), int64(offset(i)))
		if err != nil {
			t.Fatal(err)
		}
	}
	for i := range replies {
		if want := contents()[offset(i):]; !bytes.Equal(replies[i].Parts[0], want[:min(len(want), chunkBytes)]) {
			t.Errorf("reply %d is wrong", i)
		}
		if len(replies[i].Parts[0]) == 0 && replies[i].chunks[0] != nil {
			t.Error("an empty reply holds a chunk")
		}
		replies[i].Release()
	}
}

func TestNothingIsReadAheadWithoutASpareCore(t *testing.T) {
	pool := new(Pool)
	var last *Stream
	for thread := range uint32(cores()) {
		last = pool.NewStream(blob.Bytes(contents()), thread)
		defer last.Close()
		take(t, last, 0, chunkBytes)
	}
	if take(t, last, chunkBytes, chunkBytes) {
		t.Error("a chunk was read ahead although every core has a reader")
	}
}

// The tests must not depend on the machine's own number of cores.
func TestMain(m *testing.M) {
	cores = func() int { return 2 }
	m.Run()
}
