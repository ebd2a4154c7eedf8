package strided_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/cache"
	"modelfs/formats/internal/strided"
	"modelfs/internal/cpulevel"
	"modelfs/internal/guardpage"
	"modelfs/internal/modeltest"
)

// byDefinition gathers one element at a time.
func byDefinition(out, src []byte, elemBytes int, shape, strides []int64) []byte {
	if len(shape) == 0 {
		return append(out, src[:elemBytes]...)
	}
	for i := range shape[0] {
		out = byDefinition(out, src[min(int(i*strides[0])*elemBytes, len(src)):], elemBytes, shape[1:], strides[1:])
	}
	return out
}

func noise(size int64) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// checkView compares Gather with the definition, over a source that lends its bytes and one that does not.
func checkView(t *testing.T, elemBytes int, shape, strides []int64) {
	t.Helper()
	span, _ := strided.Span(shape, strides)
	src := noise(span * int64(elemBytes))
	want := byDefinition(nil, src, elemBytes, shape, strides)
	for _, from := range []blob.Blob{blob.Bytes(src), bytes.NewReader(src)} {
		if !bytes.Equal(modeltest.Contents(t, strided.Gather(from, elemBytes, shape, strides)), want) {
			t.Fatalf("shape %v, strides %v of %d bytes from a %T: wrong contents", shape, strides, elemBytes, from)
		}
	}
}

func TestRandomViews(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 400 {
		rank := random.IntN(5)
		shape, strides, step := make([]int64, rank), make([]int64, rank), int64(1)
		for _, i := range random.Perm(rank) {
			shape[i] = random.Int64N(int64(48/rank)) + min(random.Int64N(20), 1)
			strides[i] = []int64{step, step, step, step, 2 * step, step + 3, 0, 1}[random.IntN(8)]
			step = max(step, strides[i]*shape[i])
		}
		checkView(t, []int{1, 2, 3, 4, 8, 16, 40}[random.IntN(7)], shape, strides)
	}
}

func TestLargeViews(t *testing.T) {
	checkView(t, 4, []int64{700, 501}, []int64{1, 700})
	checkView(t, 2, []int64{9001, 70}, []int64{1, 9001})
	checkView(t, 1, []int64{70, 20011}, []int64{1, 70})
	checkView(t, 4, []int64{64, 100, 3, 3}, []int64{900, 1, 300, 100})
	checkView(t, 300_000, []int64{2, 3}, []int64{1, 2})
	checkView(t, 8, []int64{70, 130_001}, []int64{1, 70}) // more than two bands
	checkView(t, 40, []int64{2, 850_000}, []int64{1, 2})  // a row is more than a band
	checkView(t, 4, []int64{3, 1000}, []int64{1, 40})
	checkView(t, 4, []int64{5, 7, 3}, []int64{5000, 30000, 0})
}

func TestTransposeStaysInItsBuffers(t *testing.T) {
	sizes := []int{1, 3, 4, 8, 9, 16, 31, 32, 33, 70, 300}
	for level := range cpulevel.Each() {
		for _, edge := range guardpage.Edges {
			t.Run(level.String()+"/"+string(edge), func(t *testing.T) {
				for _, elemBytes := range []int{1, 2, 4, 8} {
					for i := range len(sizes) * len(sizes) {
						checkTranspose(t, sizes[i/len(sizes)], sizes[i%len(sizes)], elemBytes, i%2*5, edge)
					}
				}
			})
		}
	}
}

func checkTranspose(t *testing.T, rows, columns, elemBytes, gap int, edge guardpage.Edge) {
	srcStride, dstStride := columns*elemBytes+gap, rows*elemBytes+gap
	src := guardpage.Copy(t, noise(int64(rows*srcStride-gap)), edge)
	got := guardpage.Alloc(t, columns*dstStride-gap, edge)
	want := make([]byte, len(got))
	for row := range rows {
		for column := range columns {
			copy(want[column*dstStride+row*elemBytes:][:elemBytes], src[row*srcStride+column*elemBytes:])
		}
	}
	strided.Transpose(got, dstStride, src, srcStride, rows, columns, elemBytes)
	if !bytes.Equal(got, want) {
		t.Fatalf("%d by %d elements of %d bytes with a gap of %d: wrong contents", rows, columns, elemBytes, gap)
	}
}

type counting struct {
	blob.Blob
	reads, bytes atomic.Int64
}

func (c *counting) ReadAt(p []byte, off int64) (int, error) {
	c.reads.Add(1)
	c.bytes.Add(int64(len(p)))
	return c.Blob.ReadAt(p, off)
}

func TestSourceThatCannotLendIsReadInFewLargePieces(t *testing.T) {
	const size = 16 << 20
	for _, shape := range [][]int64{{16, size / 64}, {2048, 2048}, {size / 64, 16}} {
		src := &counting{Blob: blob.Zeros(size)}
		transposed := strided.Gather(src, 4, shape, strided.ColumnMajor(shape))
		if err := blob.Copy(t.Context(), io.Discard, transposed); err != nil {
			t.Fatal(err)
		}
		if reads, total := src.reads.Load(), src.bytes.Load(); reads > size/(8<<10) || total > 2*size {
			t.Errorf("shape %v took %d reads of %d bytes in all", shape, reads, total)
		}
	}
}

// freeBands replaces what earlier tests left in the cache with bands that have been read through.
func freeBands() {
	keys := []cache.Key{{Owner: cache.NewOwner(), Bytes: 1}, {Owner: cache.NewOwner(), Bytes: 1}}
	for _, key := range keys {
		cache.Bands.Put(key, nil)
	}
	for _, key := range keys {
		cache.Bands.Get(key, make([]byte, 1), 0)
	}
}

func TestTwoBandsOfAStreamAreComputedTogether(t *testing.T) {
	freeBands()
	shape, src := []int64{4096, 4096}, &counting{Blob: blob.Zeros(2 * cache.BandBytes)}
	transposed := strided.Gather(src, 4, shape, strided.ColumnMajor(shape))
	if err := blob.Fill(transposed, make([]byte, 1), 0); err != nil {
		t.Fatal(err)
	}
	src.reads.Store(0)
	if err := blob.Copy(t.Context(), io.Discard, transposed); err != nil || src.reads.Load() != 0 {
		t.Errorf("the rest took %d more reads (error: %v)", src.reads.Load(), err)
	}
}

func TestAWideCompressedArrayIsGatheredInSteps(t *testing.T) {
	for _, shape := range [][]int64{{70, 130_001}, {70, 43_001, 3}} {
		freeBands()
		strides := strided.ColumnMajor(shape)
		span, _ := strided.Span(shape, strides)
		stored := noise(8 * span)
		src := bytes.NewReader(stored)
		array := strided.Array{Type: codec.I64, Shape: shape, Strides: strides, Raw: src, Compressed: true}
		data, err := array.Tensor("w").Data()
		got, want := make([]byte, len(stored)), byDefinition(nil, stored, 8, shape, strides)
		if err != nil || blob.Fill(data, got, 0) != nil || !bytes.Equal(got, want) {
			t.Errorf("shape %v: wrong contents (error: %v)", shape, err)
		}
	}
}

// More views than there are bands, each over another view, must neither deadlock nor mix up their bands.
func TestNestedViewsAtOnce(t *testing.T) {
	const rows, columns = 800, 900
	var readers sync.WaitGroup
	for i := range 5 {
		src := noise(4*rows*columns + int64(i))[i:]
		once := strided.Gather(bytes.NewReader(src), 4, []int64{columns, rows}, []int64{1, columns})
		twice := strided.Gather(once, 4, []int64{rows, columns}, []int64{1, rows})
		readers.Go(func() {
			if got, err := blob.ReadAll(twice); err != nil || !bytes.Equal(got, src) {
				t.Errorf("transposing twice changed the matrix (error: %v)", err)
			}
		})
	}
	readers.Wait()
}

func TestSpanRefusesOverflow(t *testing.T) {
	for _, strides := range [][]int64{{1 << 62, 1}, {1 << 54, 1 << 54}, {-1, 1}} {
		if span, ok := strided.Span([]int64{5, 5}, strides); ok {
			t.Errorf("strides %v gave a span of %d", strides, span)
		}
	}
}

func TestHugeCompressedTranspositionIsRefused(t *testing.T) {
	shape := []int64{1 << 14, 1 << 14}
	array := strided.Array{Type: codec.F32, Shape: shape, Strides: strided.ColumnMajor(shape), Raw: blob.Zeros(1 << 30)}
	if _, err := array.Tensor("w").Data(); err != nil {
		t.Errorf("stored: %v", err)
	}
	array.Compressed = true
	if _, err := array.Tensor("w").Data(); err == nil || !strings.Contains(err.Error(), "without compression") {
		t.Errorf("compressed: got %v", err)
	}
}
