package blob

import (
	"bytes"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// A meteredBlob counts the bytes that are read of it, lends none, and can be made to fail.
type meteredBlob struct {
	Blob
	read    atomic.Int64
	failing atomic.Bool
}

func (m *meteredBlob) ReadAt(p []byte, off int64) (int, error) {
	if m.failing.Load() {
		return 0, ErrChanged
	}
	m.read.Add(int64(len(p)))
	return m.Blob.ReadAt(p, off)
}

func summedSample(size int) (data []byte, crc uint32) {
	data = make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data, crc32.ChecksumIEEE(data)
}

func isBadCRC(err error) bool { return err != nil && strings.Contains(err.Error(), "its CRC is") }

func borrowSpan(b Blob, s span) error {
	return Borrow(func(in *Loans) error {
		_, err := in.Get(b, s.start, int(s.size()))
		return err
	})
}

// readInPieces reads all of b on several goroutines, in shuffled pieces that overlap, and returns a failure if any.
func readInPieces(b Blob, seed uint64) error {
	random := rand.New(rand.NewPCG(seed, 0))
	var pieces []span
	for start := int64(0); start < b.Size(); {
		next := start + 1 + random.Int64N(1<<random.IntN(19))
		pieces = append(pieces, span{start, min(next+random.Int64N(1000), b.Size())})
		start = next
	}
	random.Shuffle(len(pieces), func(i, j int) { pieces[i], pieces[j] = pieces[j], pieces[i] })
	errs := make([]error, len(pieces))
	var readers sync.WaitGroup
	for i, piece := range pieces {
		readers.Go(func() {
			if i%2 == 0 {
				errs[i] = borrowSpan(b, piece)
			} else {
				errs[i] = Fill(b, make([]byte, piece.size()), piece.start)
			}
		})
	}
	readers.Wait()
	return errors.Join(errs...)
}

func TestEveryWholeReaderLearnsOfABadCRC(t *testing.T) {
	data, crc := summedSample(3<<20 + 5)
	for seed := range uint64(10) {
		damaged := bytes.Clone(data)
		damaged[int(seed)*(len(data)-1)/9] ^= 1
		good, bad := WithCRC(Bytes(data), "m", crc), WithCRC(Bytes(damaged), "m", crc)
		var readers sync.WaitGroup
		for reader := range uint64(2) {
			readers.Go(func() {
				if err := readInPieces(good, 2*seed+reader); err != nil {
					t.Errorf("seed %d: a sound blob gave %v", seed, err)
				}
				if err := readInPieces(bad, 2*seed+reader); !isBadCRC(err) {
					t.Errorf("seed %d: a damaged blob gave %v", seed, err)
				}
			})
		}
		readers.Wait()
		if err := borrowSpan(bad, span{0, 1}); !isBadCRC(err) {
			t.Errorf("seed %d: a later read gave %v", seed, err)
		}
	}
}

func TestCheckingReadsLittleMore(t *testing.T) {
	data, crc := summedSample(8 << 20)
	source := &meteredBlob{Blob: Bytes(data)}
	b := WithCRC(source, "m", crc)
	piece := make([]byte, 100_000)
	if err := Fill(b, piece, 5<<20); err != nil || source.read.Load() != int64(len(piece)) {
		t.Errorf("one read took %d bytes (error: %v)", source.read.Load(), err)
	}
	source.read.Store(0)
	if err := errors.Join(Copy(t.Context(), new(bytes.Buffer), b), Check(b)); err != nil {
		t.Fatal(err)
	}
	if source.read.Load() > b.Size()+checkAhead {
		t.Errorf("read %d bytes of %d", source.read.Load(), b.Size())
	}
}

func TestThePartInUseChecksTheWhole(t *testing.T) {
	data, crc := summedSample(4 << 20)
	b := WithCRC(Bytes(data), "m", crc+1)
	CheckAfter(b, 2<<20)
	if err := borrowSpan(b, span{1 << 20, 2 << 20}); err != nil {
		t.Errorf("half of the part gave %v", err)
	}
	if err := borrowSpan(b, span{2 << 20, 3 << 20}); !isBadCRC(err) {
		t.Errorf("all of the part gave %v", err)
	}
}

func TestScatteredReadsAreRememberedInBoundedMemory(t *testing.T) {
	data, crc := summedSample(4 << 20)
	b := WithCRC(Bytes(data), "m", crc)
	for off := int64(1); off < 3*maxGaps*100; off += 100 {
		if err := Fill(b, make([]byte, 10), off); err != nil {
			t.Fatal(err)
		}
	}
	if gaps := len(b.(*summed).gaps); gaps > maxGaps {
		t.Errorf("%d gaps are remembered", gaps)
	}
	if err := Check(Slice(b, 1, 1)); err != nil || !HasCRC(Slice(b, 1, 1)) || HasCRC(Bytes(data)) {
		t.Errorf("the check is not reached through a slice, or gave %v", err)
	}
}

func TestAFailedReadIsNotABadCRC(t *testing.T) {
	data, crc := summedSample(4 << 20)
	source := &meteredBlob{Blob: Bytes(data)}
	b := WithCRC(source, "m", crc)
	if err := borrowSpan(b, span{1 << 20, 2 << 20}); err != nil {
		t.Fatal(err)
	}
	source.failing.Store(true)
	if err := Check(b); !errors.Is(err, ErrChanged) {
		t.Errorf("got %v", err)
	}
	source.failing.Store(false)
	if err := Check(b); err != nil {
		t.Error(err)
	}
}

func TestALargeLoanIsSummedInAllItsParts(t *testing.T) {
	data, crc := summedSample(9<<20 + 5)
	whole := span{0, int64(len(data))}
	if err := borrowSpan(WithCRC(Bytes(data), "m", crc), whole); err != nil {
		t.Fatal(err)
	}
	for at := 0; at < len(data); at += 1 << 20 {
		data[at]++
		if err := borrowSpan(WithCRC(Bytes(data), "m", crc), whole); !isBadCRC(err) {
			t.Errorf("a wrong byte at %d gives %v", at, err)
		}
		data[at]--
	}
}

func TestADamagedBlobLendsNothing(t *testing.T) {
	data, crc := summedSample(100)
	damaged := WithCRC(Bytes(data), "m", crc+1)
	for range 2 {
		if err := borrowSpan(damaged, span{0, 10}); !isBadCRC(err) {
			t.Errorf("got %v", err)
		}
	}
}
