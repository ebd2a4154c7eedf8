package blob

import (
	"fmt"
	"hash/crc32"
	"sync"
)

// WithCRC returns b with the CRC-32 that its file records for it, under a name for errors.
// Reads ignore the CRC; [Check] tests it.
func WithCRC(b Blob, name string, crc uint32) Blob { return &summed{Blob: b, name: name, crc: crc} }

// Check tests the CRC of the blob from [WithCRC] that b is, or is a slice of, and passes any other.
// The first call for that blob reads all of it, and later ones give the same answer.
func Check(b Blob) error {
	if s, ok := b.(*slice); ok {
		b = s.whole
	}
	s, ok := b.(*summed)
	if !ok {
		return nil
	}
	s.once.Do(func() { s.err = s.check() })
	return s.err
}

type summed struct {
	Blob
	name string
	crc  uint32
	once sync.Once
	err  error
}

func (s *summed) Lend(off int64, n int) ([]byte, Loan) { return lend(s.Blob, off, n) }

func (s *summed) check() error {
	const step = 1 << 20
	var crc uint32
	for off := int64(0); off < s.Size(); off += step {
		err := Borrow(func(in *Loans) error {
			piece, err := in.Get(s.Blob, off, int(min(step, s.Size()-off)))
			crc = crc32.Update(crc, crc32.IEEETable, piece)
			return err
		})
		if err != nil {
			return err
		}
	}
	if crc != s.crc {
		return fmt.Errorf("%.100q is damaged: its CRC is %08x, but should be %08x; download or copy the file again", s.name, crc, s.crc)
	}
	return nil
}
