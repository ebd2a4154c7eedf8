package blob

import (
	"bytes"
	"testing"
)

// In a holey blob, each zero is a hole.
type holey struct{ Bytes }

func (h holey) Holes(off, size int64) int64 {
	return int64(bytes.Count(h.Bytes[off:][:size], []byte{0}))
}

func TestHolesAreCountedThroughSlicesAndConcatenations(t *testing.T) {
	first, second := holey{Bytes{0, 1, 0, 0, 1}}, holey{Bytes{0, 0, 1, 0}}
	whole := Concat(Slice(first, 1, 4), Bytes{1, 1}, second)
	contents := []byte{1, 0, 0, 1, 1, 1, 0, 0, 1, 0}
	for start := range contents {
		for end := start; end <= len(contents); end++ {
			want := int64(bytes.Count(contents[start:end], []byte{0}))
			if got := Holes(Slice(whole, int64(start), int64(end-start))); got != want {
				t.Errorf("bytes %d to %d have %d holes, not %d", start, end, want, got)
			}
		}
	}
}

func TestASliceCannotReachOutsideItsBlob(t *testing.T) {
	middle := Slice(Zeros(100), 10, 10)
	for _, outside := range [][2]int64{{-1, 1}, {0, -1}, {0, 11}, {10, 1}, {11, 0}} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("got %d bytes at %d of a blob of 10", outside[1], outside[0])
				}
			}()
			Slice(middle, outside[0], outside[1])
		}()
	}
}

func TestChangedSeesWholeGranulesAtAnyOffset(t *testing.T) {
	swapped := Changed(Bytes("abcdefgh"), 2, func(run []byte) {
		for i := 0; i < len(run); i += 2 {
			run[i], run[i+1] = run[i+1], run[i]
		}
	})
	if got, err := Text(Slice(swapped, 3, 4)); got != "cfeh" || err != nil {
		t.Errorf("got %q (error: %v)", got, err)
	}
}

func TestResidentCountsWhatIsOnTheHeap(t *testing.T) {
	const bookkeeping = 1000
	whole := Concat(make(Bytes, 10_000), Zeros(1<<30), Holding(make(Bytes, 20_000), 40_000))
	if got := Resident(whole); got <= 70_000 || got > 70_000+bookkeeping {
		t.Errorf("got %d bytes", got)
	}
}
