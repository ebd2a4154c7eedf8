package fetch

import (
	"bytes"
	"container/list"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"modelfs/formats/blob"
)

const mib = 1 << 20

// A server has a file whose every block is filled with its own number.
type server struct {
	*File
	bytes, requests atomic.Int64
	// before, if set, comes before each request.
	before func(off int64) error
}

type numbered struct{}

func (numbered) ReadAt(p []byte, off int64) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(int64(len(rest)), BlockBytes-off%BlockBytes)
		rest[0] = byte(off / BlockBytes)
		for done := int64(1); done < n; done *= 2 {
			copy(rest[done:n], rest[:done])
		}
		rest, off = rest[n:], off+n
	}
	return len(p), nil
}

func newServer(t *testing.T, size int64) *server {
	s := new(server)
	s.File = NewFile(Source{Size: size, Folder: t.TempDir(), Open: func(off, n int64) (io.ReadCloser, error) {
		s.bytes.Add(n)
		s.requests.Add(1)
		if s.before != nil {
			if err := s.before(off); err != nil {
				return nil, err
			}
		}
		return io.NopCloser(io.NewSectionReader(numbered{}, off, n)), nil
	}})
	t.Cleanup(func() {
		s.settle()
		pool.mu.Lock()
		defer pool.mu.Unlock()
		for _, queue := range []*list.List{&pool.spent, &pool.stored, &pool.begun, &pool.unread} {
			for queue.Len() > 0 {
				pool.evictOldest(queue)
			}
		}
		if len(pool.free) != poolBlocks || len(s.blocks) > 0 {
			t.Errorf("%d blocks are free, and %d are still the file's", len(pool.free), len(s.blocks))
		}
	})
	return s
}

// settle waits for the requests, and returns the bytes that they asked for.
func (s *server) settle() int64 {
	for {
		pool.mu.Lock()
		requests := s.File.requests
		pool.mu.Unlock()
		if requests == 0 {
			return s.bytes.Load()
		}
		time.Sleep(time.Millisecond)
	}
}

func check(t *testing.T, b blob.Blob, start, off, n int64) {
	t.Helper()
	got, want := make([]byte, n), make([]byte, n)
	_, _ = numbered{}.ReadAt(want, start+off)
	if err := blob.Fill(b, got, off); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%d bytes at %d are wrong: %v", n, start+off, err)
	}
}

func readPart(t *testing.T, r *Reader, start, size int64) {
	t.Helper()
	for off := int64(0); off < size; off += mib {
		check(t, blob.Slice(r, start, size), start, off, min(mib, size-off))
	}
}

func TestReaderIsABlob(t *testing.T) {
	want := make([]byte, BlockBytes+1000)
	_, _ = numbered{}.ReadAt(want, 0)
	if err := iotest.TestReader(blob.Reader(newServer(t, int64(len(want))).Open()), want); err != nil {
		t.Error(err)
	}
}

func TestRandomReadersGetTheirBytesWhileBlocksAreReplaced(t *testing.T) {
	s := newServer(t, 300*mib+17)
	var readers sync.WaitGroup
	for seed := range uint64(8) {
		readers.Go(func() {
			random, r := rand.New(rand.NewPCG(seed, 1)), s.Open()
			for range 12 {
				n := 1 + random.Int64N(3*mib)
				start := random.Int64N(r.Size() - n)
				check(t, r, 0, start, n)
				readPart(t, r, random.Int64N(r.Size()-n), n)
			}
		})
	}
	readers.Wait()
}

func TestManyWaitersShareOneRequest(t *testing.T) {
	s := newServer(t, 100*mib)
	s.before = func(int64) error { time.Sleep(50 * time.Millisecond); return nil }
	var readers sync.WaitGroup
	for i := range int64(50) {
		readers.Go(func() { check(t, s.Open(), 0, 50*mib+i, 100) })
	}
	readers.Wait()
	if s.settle() != BlockBytes {
		t.Errorf("fetched %d bytes in %d requests", s.settle(), s.requests.Load())
	}
}

func TestOneWeightCostsItsOwnBytes(t *testing.T) {
	s := newServer(t, 1000*mib)
	r, start := s.Open(), int64(1000)
	for _, size := range []int64{mib, 90 * mib, 3 * mib, 5 * mib} { // neighbours, as codes and scales are
		readPart(t, r, start, size)
		start += size
	}
	if extra := s.settle() - start; extra > BlockBytes {
		t.Errorf("fetched %d bytes more", extra)
	}
	if s.requests.Load() > 120 {
		t.Errorf("it took %d requests", s.requests.Load())
	}
}

func TestARowCostsOneBlock(t *testing.T) {
	s := newServer(t, 1000*mib)
	check(t, blob.Slice(s.Open(), 0, 900*mib), 0, 500*mib, 4096)
	if s.settle() != BlockBytes {
		t.Errorf("fetched %d bytes", s.settle())
	}
}

func TestAPassInAnyOrderFetchesEachBlockOnceAndAhead(t *testing.T) {
	const parts, partBytes = 160, mib + 12345
	inLayers := func(i int) int { return i/8*8 + []int{3, 0, 1, 2, 7, 6, 4, 5}[i%8] }
	shuffled := rand.New(rand.NewPCG(1, 1)).Perm(parts)
	for name, order := range map[string]func(int) int{
		"forwards": func(i int) int { return i },
		"by name":  inLayers,
		"shuffled": func(i int) int { return shuffled[i] },
	} {
		t.Run(name, func(t *testing.T) {
			s, waits := newServer(t, parts*partBytes), 0
			r := s.Open()
			for i := range parts {
				start := int64(order(i)) * partBytes
				pool.mu.Lock()
				if s.blocks[start/BlockBytes+2] == nil {
					waits++
				}
				pool.mu.Unlock()
				readPart(t, r, start, partBytes)
			}
			if share := float64(s.settle()) / float64(r.Size()); share > 1.02 {
				t.Errorf("fetched %.3f times the file", share)
			}
			if waits > 20 && name != "shuffled" {
				t.Errorf("%d of the parts were not fetched ahead", waits)
			}
		})
	}
}

func TestAFailureIsNotKept(t *testing.T) {
	s, failure := newServer(t, mib), errors.New("503")
	s.before = func(int64) error { return failure }
	if _, err := s.Open().ReadAt(make([]byte, 10), 0); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	s.settle()
	s.before = nil
	check(t, s.Open(), 0, 0, 10)
}

func TestAStalledFileHoldsUpNoOtherAndCloseEndsTheWait(t *testing.T) {
	const readers = 100 // whose blocks are more than the pool
	sound, stalled, resume := newServer(t, 8*mib), newServer(t, 1000*mib), make(chan struct{})
	stalled.before = func(int64) error { <-resume; return nil }
	r, ended := stalled.Open(), make(chan error)
	for i := range int64(readers) {
		go func() { ended <- blob.Fill(r, make([]byte, mib), (2*i+1)*4*mib) }()
	}
	for stalled.bytes.Load() < readers*mib {
		time.Sleep(time.Millisecond)
	}
	readPart(t, sound.Open(), 0, 8*mib)
	r.Close()
	for range readers {
		if err := <-ended; !errors.Is(err, fs.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
	close(resume)
	sound.settle()
}
