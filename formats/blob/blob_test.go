package blob_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"modelfs/formats/blob"
	"modelfs/internal/modeltest"
)

func randomBytes(random *rand.Rand, n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return data
}

// copying is a computed blob of data, which checks what it is asked for.
func copying(t *testing.T, data []byte, granule int) blob.Blob {
	padded := blob.Concat(blob.Bytes(data), blob.Zeros(granule))
	return blob.Computed(int64(len(data)), granule, func(dst []byte, first int64, in *blob.Loans) error {
		if len(dst)%granule != 0 || len(dst) > max(blob.MaxFill, granule) {
			t.Errorf("asked for %d bytes of granule %d", len(dst), granule)
		}
		src, err := in.Get(padded, first*int64(granule), len(dst))
		copy(dst, src)
		return err
	})
}

// randomBlob returns a random composition of blobs, and its contents.
func randomBlob(t *testing.T, random *rand.Rand, depth int) (blob.Blob, []byte) {
	data := randomBytes(random, random.IntN(3)*random.IntN(400))
	switch kind := random.IntN(3 + 2*min(depth, 1)); kind {
	case 0:
		return blob.Bytes(data), data
	case 1:
		return blob.Zeros(len(data)), make([]byte, len(data))
	case 2:
		return copying(t, data, 1+random.IntN(70)), data
	case 3:
		whole, want := randomBlob(t, random, depth-1)
		off := random.IntN(len(want) + 1)
		size := random.IntN(len(want) - off + 1)
		return blob.Slice(whole, int64(off), int64(size)), want[off:][:size]
	}
	var parts []blob.Blob
	var all []byte
	for range random.IntN(5) {
		part, want := randomBlob(t, random, depth-1)
		parts, all = append(parts, part), append(all, want...)
	}
	return blob.Concat(parts...), all
}

func TestCompositionsReadAndLendTheirBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		b, want := randomBlob(t, random, 3)
		if !bytes.Equal(modeltest.Contents(t, b), want) {
			t.Fatal("wrong contents")
		}
		changed := append(bytes.Clone(want[:max(len(want)-1, 0)]), ^append([]byte{0}, want...)[len(want)])
		same, _ := blob.Equal(b, blob.Bytes(want))
		if sameAsChanged, _ := blob.Equal(b, blob.Bytes(changed)); !same || sameAsChanged {
			t.Fatal("Equal is wrong")
		}
		off := random.IntN(len(want) + 1)
		n := random.IntN(len(want) - off + 1)
		err := blob.Borrow(func(in *blob.Loans) error {
			got, err := in.Get(b, int64(off), n)
			if !bytes.Equal(got, want[off:][:n]) {
				t.Fatalf("wrong loan of %d bytes at %d", n, off)
			}
			if _, err := in.Get(b, int64(off), len(want)-off+1); !errors.Is(err, blob.ErrTruncated) {
				t.Fatalf("a loan past the end: %v", err)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestCopyKeepsOrderAndStopsAtAnError(t *testing.T) {
	data := randomBytes(rand.New(rand.NewPCG(2, 2)), 5<<20+123)
	var out bytes.Buffer
	if err := blob.Copy(t.Context(), &out, copying(t, data, 144)); err != nil || !bytes.Equal(out.Bytes(), data) {
		t.Errorf("wrong copy: %v", err)
	}
	damage := errors.New("damage")
	bad := blob.Deferred(1, func() (blob.Blob, error) { return nil, damage })
	endless := blob.Concat(blob.Zeros(3<<20), bad, blob.Zeros(1<<40))
	if err := blob.Copy(t.Context(), io.Discard, endless); !errors.Is(err, damage) {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := blob.Copy(ctx, io.Discard, blob.Zeros(1<<50)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestDeferredBuildsOnce(t *testing.T) {
	var builds atomic.Int32
	b := blob.Deferred(2, func() (blob.Blob, error) {
		builds.Add(1)
		return blob.Bytes("ok"), nil
	})
	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() { _, _ = blob.ReadAll(b) })
	}
	readers.Wait()
	if builds.Load() != 1 {
		t.Errorf("built %d times", builds.Load())
	}
}

// eager reports the end together with the last bytes, as [io.ReaderAt] allows.
type eager struct{ blob.Bytes }

func (e eager) ReadAt(p []byte, off int64) (int, error) { return copy(p, e.Bytes[off:]), io.EOF }

func TestFillTellsTheEndFromTruncation(t *testing.T) {
	file := eager{blob.Bytes("abcd")}
	if err := blob.Fill(file, make([]byte, 3), 1); err != nil {
		t.Errorf("a read up to the end: %v", err)
	}
	err := blob.Fill(file, make([]byte, 3), 2)
	if !errors.Is(err, blob.ErrTruncated) || !strings.Contains(err.Error(), "byte 5, but the file has only 4") {
		t.Errorf("a read past the end: %v", err)
	}
}

func TestAPanicInACopyIsAnError(t *testing.T) {
	broken := blob.Computed(1, 1, func([]byte, int64, *blob.Loans) error { panic("a bug") })
	if err := blob.Copy(t.Context(), io.Discard, broken); err == nil || !strings.Contains(err.Error(), "a bug") {
		t.Errorf("got %v", err)
	}
}

func TestBytesAreLentInPlaceThroughSlicesAndConcatenations(t *testing.T) {
	data := blob.Bytes("abcd")
	b := blob.Concat(blob.Zeros(1), blob.Slice(data, 1, 3), data)
	_ = blob.Borrow(func(in *blob.Loans) error {
		for _, c := range []struct {
			off  int64
			n    int
			want *byte
		}{
			{1, 3, &data[1]}, {2, 2, &data[2]}, {4, 4, &data[0]},
			{0, 1, nil}, {2, 3, nil}, {1, 0, nil}, {-1, 1, nil}, {5, 4, nil},
		} {
			if got := in.InPlace(b, c.off, c.n); unsafe.SliceData(got) != c.want {
				t.Errorf("%d bytes at %d: got %q", c.n, c.off, got)
			}
		}
		if in.InPlace(data, 0, 1) == nil {
			t.Error("the first byte is not lent")
		}
		return nil
	})
}
