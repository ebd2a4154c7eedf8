package fermion_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/fermion"
	"modelfs/formats/source"
	"modelfs/internal/cpulevel"
	"modelfs/internal/modeltest"
)

// randomFiveValue encodes random weights, with lo 1 and hi 2, and returns the record and the weights.
func randomFiveValue(rows, columns int) (record []byte, weights []float32) {
	random := rand.New(rand.NewPCG(uint64(rows), uint64(columns)))
	var plane []byte
	bits := 0
	for range rows {
		for column := 0; column < columns; column += 5 {
			trits := random.IntN(243)
			record = append(record, byte(trits))
			for range min(5, columns-column) {
				weight := float32(trits%3 - 1)
				trits /= 3
				if weight != 0 {
					if bits%8 == 0 {
						plane = append(plane, byte(random.Uint32()))
					}
					weight *= float32(1 + plane[bits/8]>>(bits%8)&1)
					bits++
				}
				weights = append(weights, weight)
			}
		}
	}
	return slices.Concat(record, plane, bytes.Repeat([]byte{0, 0x3C}, rows),
		bytes.Repeat([]byte{0, 0x40}, rows)), weights
}

func valuesOf(t testing.TB, dtype string, rows, columns int, raw blob.Blob) blob.Blob {
	t.Helper()
	decoded, _, err := fermion.FromRaw("w", dtype, []int64{int64(rows), int64(columns)}, raw)
	if err != nil {
		t.Fatal(err)
	}
	values, _ := decoded.Values()
	return values.Blob
}

func TestFiveValueAtAnyOffsetOfAnyShape(t *testing.T) {
	for _, shape := range [][2]int{{5000, 1}, {3000, 7}, {100, 1024}, {9, 4000}, {9, 4001}, {3, 30_001}, {1, 300_002}} {
		record, weights := randomFiveValue(shape[0], shape[1])
		for level := range cpulevel.Each() {
			got := modeltest.Contents(t, valuesOf(t, fermion.FiveValue, shape[0], shape[1], blob.Bytes(record)))
			if !bytes.Equal(got, codec.Bytes(weights)) {
				t.Errorf("%v, %s: the values differ", shape, level)
			}
		}
	}
}

// metered is storage that counts the bytes read from it, and can fail.
type metered struct {
	blob.Blob
	read    atomic.Int64
	failing atomic.Bool
}

func (m *metered) ReadAt(p []byte, off int64) (int, error) {
	if m.failing.Load() {
		return 0, &source.Error{Err: syscall.EIO}
	}
	m.read.Add(int64(len(p)))
	return m.Blob.ReadAt(p, off)
}

func TestTheIndexIsBuiltOnceAndOnDemand(t *testing.T) {
	const rows, columns, readers, perRead = 1100, 5000, 8, 4096
	record, weights := randomFiveValue(rows, columns)
	storage := &metered{Blob: blob.Bytes(record)}
	values := valuesOf(t, fermion.FiveValue, rows, columns, storage)
	if storage.read.Load() != 0 {
		t.Fatal("opening read the record")
	}
	storage.failing.Store(true)
	if err := blob.Fill(values, make([]byte, 4), 0); !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v, want the storage's error", err)
	}
	storage.failing.Store(false)
	var group sync.WaitGroup
	for range readers {
		group.Go(func() {
			got, want := make([]byte, perRead), codec.Bytes(weights[len(weights)-perRead/4:])
			if err := blob.Fill(values, got, values.Size()-perRead); err != nil || !bytes.Equal(got, want) {
				t.Errorf("the last values differ (error: %v)", err)
			}
		})
	}
	group.Wait()
	if got, most := storage.read.Load(), int64(rows*columns/5+readers*perRead); got > most {
		t.Errorf("read %d bytes of the record, want at most %d", got, most)
	}
}

func BenchmarkDecode(b *testing.B) {
	const elements = 1 << 22
	for _, columns := range []int{9, 333, 1024, 4096} {
		rows := elements / columns
		fiveValue, _ := randomFiveValue(rows, columns)
		ints := append(bytes.Repeat([]byte("abc"), elements/3+1), bytes.Repeat([]byte{0, 0x3C}, rows)...)
		records := map[string][]byte{fermion.FiveValue: fiveValue, fermion.Int6Row: ints, fermion.Int8Row: ints}
		for dtype, record := range records {
			b.Run(fmt.Sprint(dtype, "/", columns), func(b *testing.B) {
				buffer := make([]byte, 1<<20)
				b.SetBytes(int64(4 * rows * columns))
				for b.Loop() {
					values := valuesOf(b, dtype, rows, columns, blob.Bytes(record)) // so that the index counts
					for off := int64(0); off < values.Size(); off += int64(len(buffer)) {
						_, _ = values.ReadAt(buffer, off)
					}
				}
			})
		}
	}
}
