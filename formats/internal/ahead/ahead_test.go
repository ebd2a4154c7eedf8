package ahead

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"modelfs/formats/blob"
)

const granule = 144

// A counted file has costly parts of awkward sizes between cheap ones.
type counted struct {
	parts    []blob.Blob
	costly   int64
	computed atomic.Int64
	// failAt, if not 0, is a granule of each part that cannot be computed.
	failAt int64
}

var errGranule = errors.New("bad granule")

func newCounted() *counted {
	c := &counted{}
	for part, granules := range []int64{9000, 1, 3, 20011, 1820, 7000} {
		fill := func(dst []byte, first int64, _ *blob.Loans) error {
			c.computed.Add(int64(len(dst)))
			if c.failAt > 0 && first <= c.failAt && c.failAt < first+int64(len(dst)/granule) {
				return errGranule
			}
			for i := range dst {
				dst[i] = byte((first*granule+int64(i))%251 + int64(part))
			}
			return nil
		}
		c.costly += granules * granule
		costly := Costly{blob.Computed(granules*granule, granule, fill), granule}
		c.parts = append(c.parts, blob.Bytes("between"), costly)
	}
	return c
}

func TestASequentialReaderHasNothingComputedTwice(t *testing.T) {
	want, _ := blob.ReadAll(blob.Concat(newCounted().parts...))
	for _, size := range []int{1000, 4096, 100_003, 1 << 20, 1 << 24} {
		c := newCounted()
		var got bytes.Buffer
		_, err := io.CopyBuffer(struct{ io.Writer }{&got}, blob.Reader(Concat(c.parts...)), make([]byte, size))
		if err != nil || !bytes.Equal(got.Bytes(), want) {
			t.Errorf("reads of %d bytes give other contents, or %v", size, err)
		}
		// Only the first read, if it is small, cannot know that more will follow.
		if extra := c.computed.Load() - c.costly; extra > int64(size%chunkBytes)+granule {
			t.Errorf("reads of %d bytes compute %d bytes twice", size, extra)
		}
	}
}

func TestScatteredReadsComputeLittle(t *testing.T) {
	c := newCounted()
	file := Concat(c.parts...)
	reads := int64(0)
	for off := file.Size() - 100; off > 0; off -= 300_007 {
		if err := blob.Fill(file, make([]byte, 100), off); err != nil {
			t.Fatal(err)
		}
		reads++
	}
	if c.computed.Load() > reads*2*granule {
		t.Errorf("%d reads of 100 bytes computed %d", reads, c.computed.Load())
	}
}

func TestTheWorkersGoOnWithoutTheReader(t *testing.T) {
	const read = 2 << 20
	c := newCounted()
	if err := blob.Fill(Concat(c.parts...), make([]byte, read), 0); err != nil {
		t.Fatal(err)
	}
	for start := time.Now(); c.computed.Load() < read+2*chunkBytes; runtime.Gosched() {
		if time.Since(start) > time.Minute {
			t.Fatalf("only %d bytes were computed", c.computed.Load())
		}
	}
}

func TestAFailureReachesTheReader(t *testing.T) {
	c := newCounted()
	c.failAt = 15000
	_, err := io.Copy(io.Discard, blob.Reader(Concat(c.parts...)))
	if !errors.Is(err, errGranule) {
		t.Errorf("got %v", err)
	}
}

// occupyWorkers returns once every worker has finished the work that is queued, and holds them until release.
func occupyWorkers() (release func()) {
	arrived, released := make(chan bool), make(chan bool)
	for range min(runtime.GOMAXPROCS(0), maxWindow) {
		shared().queue <- func() error {
			arrived <- true
			<-released
			return nil
		}
		<-arrived
	}
	return func() { close(released) }
}

func TestWorkersThatWereOutrunRepeatNothing(t *testing.T) {
	const size = 128 << 20
	var computed atomic.Int64
	file := Concat(Costly{blob.Computed(size, 1, func(dst []byte, _ int64, _ *blob.Loans) error {
		computed.Add(int64(len(dst)))
		return nil
	}), 1})
	release := occupyWorkers()
	_, err := io.Copy(io.Discard, blob.Reader(file))
	release()
	occupyWorkers()()
	if extra := computed.Load() - size; err != nil || extra > chunkBytes {
		t.Errorf("%d bytes are computed twice, or %v", extra, err)
	}
}
