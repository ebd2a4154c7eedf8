package blob

import (
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"modelfs/internal/cpulevel"
	"modelfs/internal/guardpage"
)

func TestUpdateCRCAgreesWithTheStandardLibrary(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for level := range cpulevel.Each() {
		for _, size := range []int{0, 1, 4095, 4096, 4097, 4351, 4352, 100_003} {
			p, start := guardpage.Alloc(t, size, guardpage.End), uint32(random.Uint64())
			_, _ = random.Read(p)
			if got, want := updateCRC(start, p), crc32.Update(start, crc32.IEEETable, p); got != want {
				t.Errorf("%v: %d bytes give %08x, want %08x", level, size, got, want)
			}
		}
	}
}
