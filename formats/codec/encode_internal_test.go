package codec

import (
	"bytes"
	"math"
	"slices"
	"testing"
	"unsafe"

	"modelfs/internal/cpulevel"
)

// Tiles are reused, and a short input fills only part of one.
func TestWhatATileHeldBeforeChangesNothing(t *testing.T) {
	const columns = 256
	src := make([]float32, 3*columns) // the last row is zeros
	for i := range 2 * columns {
		src[i] = float32(math.Sin(float64(i)))
	}
	for _, to := range slices.DeleteFunc(All(), func(t *Type) bool { return !t.CanEncode() }) {
		for _, importance := range [][]float32{nil, slices.Repeat([]float32{2}, columns)} {
			for level := range cpulevel.Each() {
				want, got := make([]byte, to.Size(3*columns)), make([]byte, to.Size(3*columns))
				new(tile).encodeAll(to, want, src, importance)
				if fits := tileOfNaNs().encodeAll(to, got, src, importance); !fits || !bytes.Equal(got, want) {
					t.Errorf("%s, %v, %d weights: other bytes, or fits is %t", to.Name, level, len(importance), fits)
				}
			}
		}
	}
}

func tileOfNaNs() *tile {
	used := &tile{overflowed: true}
	numbers := unsafe.Slice((*byte)(unsafe.Pointer(used)), unsafe.Offsetof(used.tileSource))
	for i := range numbers {
		numbers[i] = 0xFF
	}
	return used
}
