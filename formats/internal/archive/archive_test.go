package archive_test

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"modelfs/formats/blob"
	"modelfs/formats/internal/archive"
	"modelfs/internal/modeltest"
)

const mib = 1 << 20

// meter counts the bytes that are read, and can fail as a changed file does.
type meter struct {
	blob.Blob
	bytes   atomic.Int64
	changed atomic.Bool
	// beforeNext, if set, is called by the next read.
	beforeNext atomic.Pointer[func()]
}

func (m *meter) ReadAt(p []byte, off int64) (int, error) {
	if m.changed.Load() {
		return 0, blob.ErrChanged
	}
	if before := m.beforeNext.Swap(nil); before != nil {
		(*before)()
	}
	m.bytes.Add(int64(len(p)))
	return m.Blob.ReadAt(p, off)
}

// A sample is data whose repeats reach far back, so that a wrong window shows, and its deflated form.
type sample struct{ data, deflated []byte }

func newSample(size int) sample {
	random := rand.NewChaCha8([32]byte{})
	data := make([]byte, size)
	_, _ = random.Read(data[:min(size, 30_000)])
	for at := 30_000; at < size; at += 200 {
		copy(data[at:], data[at-25_000-int(random.Uint64()%5000):][:200])
		_, _ = random.Read(data[at:min(at+16, size)])
	}
	var deflated bytes.Buffer
	w, _ := flate.NewWriter(&deflated, 2)
	_, _ = w.Write(data)
	_ = w.Close()
	return sample{data, deflated.Bytes()}
}

// large is more than the cache holds.
var large = sync.OnceValue(func() sample { return newSample(24*mib + 12345) })

func (s sample) zip(change func(h *zip.FileHeader)) []byte {
	header := &zip.FileHeader{
		Name: "m", Method: zip.Deflate, CRC32: crc32.ChecksumIEEE(s.data),
		CompressedSize64: uint64(len(s.deflated)), UncompressedSize64: uint64(len(s.data)),
	}
	if change != nil {
		change(header)
	}
	var file bytes.Buffer
	w := zip.NewWriter(&file)
	member, _ := w.CreateRaw(header)
	_, _ = member.Write(s.deflated)
	_ = w.Close()
	return file.Bytes()
}

func tryOpen(file []byte) (blob.Blob, *meter, error) {
	source := &meter{Blob: blob.Bytes(file)}
	a, err := archive.Open(source)
	if err != nil {
		return nil, nil, err
	}
	contents, err := a.Members[0].Contents()
	source.bytes.Store(0)
	return contents, source, err
}

func open(t *testing.T, file []byte) (blob.Blob, *meter) {
	t.Helper()
	contents, source, err := tryOpen(file)
	if err != nil {
		t.Fatal(err)
	}
	return contents, source
}

func (s sample) check(t *testing.T, contents blob.Blob, off, size int) {
	off = min(off, len(s.data))
	got := make([]byte, min(size, len(s.data)-off))
	if err := blob.Fill(contents, got, int64(off)); err != nil || !bytes.Equal(got, s.data[off:][:len(got)]) {
		t.Errorf("%d bytes at %d are wrong (error: %v)", size, off, err)
	}
}

func says(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

func TestReadingThroughInflatesOnce(t *testing.T) {
	s := large()
	for name, read := range map[string]func(contents blob.Blob){
		"in small pieces": func(contents blob.Blob) {
			for off := 0; off < len(s.data); off += 10_240 {
				s.check(t, contents, off, 10_240)
			}
		},
		"eight chunks at a time, the last first": func(contents blob.Blob) {
			for chunk := range 32 {
				s.check(t, contents, (chunk^7)*mib, mib)
			}
		},
		"eight chunks at once, by two readers": func(contents blob.Blob) {
			for first := 0; first < len(s.data); first += 8 * mib {
				var readers sync.WaitGroup
				for i := range 16 {
					readers.Go(func() { s.check(t, contents, first+i/2*mib, mib) })
				}
				readers.Wait()
			}
		},
	} {
		contents, source := open(t, s.zip(nil))
		read(contents)
		if source.bytes.Load() != int64(len(s.deflated)) {
			t.Errorf("%s: read %d bytes of a member of %d", name, source.bytes.Load(), len(s.deflated))
		}
	}
}

func TestSeekingStartsNearby(t *testing.T) {
	s := large()
	contents, source := open(t, s.zip(nil))
	s.check(t, contents, len(s.data)-5, 5)
	random := rand.New(rand.NewPCG(1, 1))
	for range 50 {
		source.bytes.Store(0)
		s.check(t, contents, random.IntN(len(s.data)), 5000)
		if source.bytes.Load() > int64(len(s.deflated))/6 {
			t.Fatalf("a seek read %d bytes of %d", source.bytes.Load(), len(s.deflated))
		}
	}
}

func TestReadersFarApartKeepTheirInflaters(t *testing.T) {
	s := large()
	contents, source := open(t, s.zip(nil))
	for off := 0; off < 12*mib; off += 100_000 {
		s.check(t, contents, off, 100_000)
		s.check(t, contents, off+12*mib, 100_000)
	}
	if source.bytes.Load() > 2*int64(len(s.deflated)) {
		t.Errorf("read %d bytes of a member of %d", source.bytes.Load(), len(s.deflated))
	}
}

func TestPartsFarApartAreInflatedAgainSideBySide(t *testing.T) {
	s := large()
	contents, source := open(t, s.zip(nil))
	s.check(t, contents, 0, len(s.data))
	source.beforeNext.Store(new(func() {
		done := make(chan struct{})
		go func() {
			defer close(done)
			s.check(t, contents, 9*mib, 100)
		}()
		select {
		case <-done:
		case <-time.After(30 * time.Second):
			t.Error("one read waits for another")
		}
	}))
	s.check(t, contents, 0, 100)
	if source.beforeNext.Load() != nil {
		t.Error("nothing was inflated again")
	}
}

func TestDamageFailsReads(t *testing.T) {
	small := newSample(300_000)
	cut := sample{small.data, small.deflated[:len(small.deflated)/2]}
	for want, file := range map[string][]byte{
		"CRC":       small.zip(func(h *zip.FileHeader) { h.CRC32++ }),
		"truncated": cut.zip(nil),
		"more than": sample{small.data[:len(small.data)-1], small.deflated}.zip(nil),
		"corrupt":   sample{small.data[:9], []byte{0xff, 0xff}}.zip(nil),
	} {
		contents, _ := open(t, file)
		for range 2 {
			if err := blob.Fill(contents, make([]byte, 1), 0); !says(err, want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}

	contents, _ := open(t, large().zip(func(h *zip.FileHeader) { h.CRC32++ }))
	for _, off := range []int64{contents.Size() - 1, contents.Size() - mib, 0} {
		if err := blob.Fill(contents, make([]byte, 1), off); !says(err, "CRC") {
			t.Errorf("a large member at %d: got %v", off, err)
		}
	}
}

func TestAFailedSourceIsNotDamage(t *testing.T) {
	s := newSample(300_000)
	contents, source := open(t, s.zip(nil))
	source.changed.Store(true)
	if _, err := blob.ReadAll(contents); !errors.Is(err, blob.ErrChanged) {
		t.Errorf("got %v", err)
	}
	source.changed.Store(false)
	if !bytes.Equal(modeltest.Contents(t, contents), s.data) {
		t.Error("wrong contents")
	}
}

func TestRefusals(t *testing.T) {
	s := newSample(100)
	hugeCount := append([]byte(" PK\x06\x06"), bytes.Repeat([]byte{0x7f}, 52)...)
	hugeCount = append(hugeCount, "PK\x06\x07\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00"...)
	hugeCount = append(hugeCount, "PK\x05\x06"+strings.Repeat("\xff", 16)+"\x00\x00"...)
	for want, file := range map[string][]byte{
		"cannot hold":    s.zip(func(h *zip.FileHeader) { h.UncompressedSize64 = 1 << 40 }),
		"take more than": s.zip(func(h *zip.FileHeader) { h.CompressedSize64 = 1 << 63 }),
		"method 14":      s.zip(func(h *zip.FileHeader) { h.Method = 14 }),
		"encrypted":      s.zip(func(h *zip.FileHeader) { h.Flags = 1 }),
		"not where":      append([]byte("none"), s.zip(nil)[4:]...),
		"limit":          hugeCount,
	} {
		if _, _, err := tryOpen(file); !says(err, want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOpeningReadsHeadersOnly(t *testing.T) {
	const members = 100_000
	var namesAndContents []string
	for i := range members {
		namesAndContents = append(namesAndContents, fmt.Sprint(i), strings.Repeat("x", 100))
	}
	source := &meter{Blob: blob.Bytes(modeltest.Zip(zip.Store, namesAndContents...))}
	a, err := archive.Open(source)
	if err != nil || len(a.Members) != members {
		t.Fatal(err)
	}
	for _, member := range a.Members {
		if _, err := member.Contents(); err != nil {
			t.Fatal(err)
		}
	}
	if most := source.Size() - 100*members; source.bytes.Load() > most {
		t.Errorf("read %d bytes, but the headers have %d", source.bytes.Load(), most)
	}
}
