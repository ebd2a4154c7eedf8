package vector_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"modelfs/formats/codec"
	"modelfs/formats/internal/vector"
	"modelfs/internal/cpulevel"
	"modelfs/internal/guardpage"
	"modelfs/internal/kerneltest"
)

var lengths = []int{0, 1, 31, 32, 33, 64, 97, 1031}

func TestGatherCopiesRowsUpToABadIndexAndStaysInBounds(t *testing.T) {
	const rows, count = 5, 40
	random := rand.New(rand.NewPCG(7, 8))
	for rowLen := 1; rowLen <= 66; rowLen++ {
		for _, edge := range guardpage.Edges {
			table := guardpage.Copy(t, kerneltest.AwkwardBytes(random, 4*rows*rowLen), edge)
			indices, dst := guardpage.Alloc(t, 2*count, edge), guardpage.Alloc(t, 4*count*rowLen, edge)
			var want []byte
			for i := range count {
				indices[2*i] = byte(random.IntN(rows))
				want = append(want, table[4*rowLen*int(indices[2*i]):][:4*rowLen]...)
			}
			for _, valid := range []int{count, 7, 0} {
				if valid < count {
					binary.LittleEndian.PutUint16(indices[2*valid:], rows)
				}
				for level := range cpulevel.Each() {
					clear(dst)
					if done := vector.Gather(codec.Floats(dst), codec.Floats(table), indices, rowLen); done != valid {
						t.Fatalf("rows of %d, %s: copied %d, want %d", rowLen, level, done, valid)
					}
					size := 4 * valid * rowLen
					kerneltest.SameValues(t, fmt.Sprint("rows of ", rowLen), dst[:size], want[:size], 4)
				}
			}
		}
	}
}

func TestAddScaledKernelsEqualPortableCodeAndStayInBounds(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	for _, high := range kerneltest.SpecialWords {
		factor := math.Float32frombits(uint32(high)<<16 | uint32(random.IntN(2))*0x5555)
		for _, count := range lengths {
			for _, edge := range guardpage.Edges {
				src, dst := kerneltest.AwkwardBytes(random, 4*count), guardpage.Alloc(t, 4*count, edge)
				codes := guardpage.Copy(t, kerneltest.AwkwardBytes(random, count), edge)
				kerneltest.SameAtEveryLevel(t, "corrected", dst, 4, func() {
					copy(dst, src)
					vector.AddScaled(codec.Floats(dst), codes, factor)
				})
			}
		}
	}
}

func TestScaleKernelsEqualPortableCodeAndStayInBounds(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, high := range kerneltest.SpecialWords {
		factor := math.Float32frombits(uint32(high) << 16)
		for _, count := range lengths {
			for _, edge := range guardpage.Edges {
				src, dst := kerneltest.AwkwardBytes(random, 4*count), guardpage.Alloc(t, 4*count, edge)
				kerneltest.SameAtEveryLevel(t, "scaled", dst, 4, func() {
					copy(dst, src)
					vector.Scale(codec.Floats(dst), factor)
				})
			}
		}
	}
}

// The products are those of x86's MULSS, by the table of NaN results in Intel's manual.
func TestScaleRoundsOnceAndPicksNaNsAsX86Does(t *testing.T) {
	for _, c := range []struct{ value, factor, want uint32 }{
		{0x3F80_0001, 0x3FC0_0000, 0x3FC0_0002}, // a tie, to even
		{0x0080_0001, 0x3F00_0000, 0x0040_0000}, // into the subnormals
		{0x7F7F_FFFF, 0xC000_0000, 0xFF80_0000}, // overflow
		{0x0000_0000, 0xBF80_0000, 0x8000_0000},
		{0x0000_0000, 0x7F80_0000, 0xFFC0_0000},
		{0x7F80_0000, 0x0000_0000, 0xFFC0_0000},
		{0x7F80_0001, 0xBF80_0000, 0x7FC0_0001},
		{0xBF80_0000, 0x7F80_0002, 0x7FC0_0002},
		{0x7FC0_0001, 0xFF80_0002, 0x7FC0_0001}, // arm64 would prefer the signalling one
	} {
		for level := range cpulevel.Each() {
			values := slices.Repeat([]float32{math.Float32frombits(c.value)}, 33)
			vector.Scale(values, math.Float32frombits(c.factor))
			for i, v := range values {
				if got := math.Float32bits(v); got != c.want {
					t.Fatalf("%v: %08x * %08x at %d is %08x, want %08x", level, c.value, c.factor, i, got, c.want)
				}
			}
		}
	}
}
