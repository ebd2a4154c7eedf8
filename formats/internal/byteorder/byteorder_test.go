package byteorder_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/internal/byteorder"
)

func TestSwapFieldsReversesEachField(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for _, c := range []struct {
		block, width int
		offsets      []int
	}{
		{1, 1, []int{0}}, {2, 2, []int{0}}, {4, 4, []int{0}}, {8, 8, []int{0}}, {16, 16, []int{0}},
		{34, 2, []int{0}}, {20, 2, []int{0, 18}},
	} {
		for blocks := range 40 {
			stored := make([]byte, blocks*c.block)
			_, _ = random.Read(stored)
			want := slices.Clone(stored)
			for block := range slices.Chunk(want, c.block) {
				for _, offset := range c.offsets {
					slices.Reverse(block[offset:][:c.width])
				}
			}
			got, err := blob.ReadAll(byteorder.SwapFields(blob.Bytes(stored), c.block, c.width, c.offsets...))
			if err != nil || !bytes.Equal(got, want) {
				t.Fatalf("%d blocks of %+v: got %x, want %x: %v", blocks, c, got, want, err)
			}
		}
	}
}

func BenchmarkSwapFields(b *testing.B) {
	for _, width := range []int{2, 4, 8} {
		b.Run(fmt.Sprint(width), func(b *testing.B) {
			dst := make([]byte, 256<<10)
			swapped := byteorder.SwapFields(blob.Bytes(slices.Clone(dst)), width, width, 0)
			b.SetBytes(swapped.Size())
			for b.Loop() {
				if err := blob.Fill(swapped, dst, 0); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
