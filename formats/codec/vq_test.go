package codec_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"modelfs/formats/codec"
	"modelfs/internal/cpulevel"
	"modelfs/internal/guardpage"
)

func TestGatherCopiesRowsUpToABadIndexAndStaysInBounds(t *testing.T) {
	const rows, count = 5, 40
	random := rand.New(rand.NewPCG(7, 8))
	for rowLen := 1; rowLen <= 66; rowLen++ {
		for _, edge := range guardpage.Edges {
			table := guardpage.Copy(t, awkwardBytes(random, 4*rows*rowLen), edge)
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
					if done := codec.Gather(codec.Floats(dst), codec.Floats(table), indices, rowLen); done != valid {
						t.Fatalf("rows of %d, %s: copied %d, want %d", rowLen, level, done, valid)
					}
					sameValues(t, fmt.Sprint("rows of ", rowLen), dst[:4*valid*rowLen], want[:4*valid*rowLen], 4)
				}
			}
		}
	}
}

func TestAddScaledKernelsEqualPortableCodeAndStayInBounds(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	for _, high := range specialWords {
		factor := math.Float32frombits(uint32(high)<<16 | uint32(random.IntN(2))*0x5555)
		for _, count := range blockCounts {
			for _, edge := range guardpage.Edges {
				src, dst := awkwardBytes(random, 4*count), guardpage.Alloc(t, 4*count, edge)
				codes := guardpage.Copy(t, awkwardBytes(random, count), edge)
				sameAtEveryLevel(t, "corrected", dst, 4, func() {
					copy(dst, src)
					codec.AddScaled(codec.Floats(dst), codes, factor)
				})
			}
		}
	}
}
