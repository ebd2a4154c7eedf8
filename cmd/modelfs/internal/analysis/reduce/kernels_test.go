package reduce

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"modelfs/formats/codec"
	"modelfs/internal/cpulevel"
	"modelfs/internal/guardpage"
)

func TestKernelsEqualThePortableOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draws := []func() float32{
		func() float32 { return float32(random.NormFloat64()) },
		func() float32 { return float32(random.IntN(5) - 2) },                        // ties and zeros
		func() float32 { return math.Float32frombits(random.Uint32() &^ (1 << 23)) }, // any finite size
	}
	for _, n := range []int{lanes, 5 * lanes, tileLen} {
		for _, draw := range draws {
			for _, edge := range guardpage.Edges {
				a, b := codec.Floats(guardpage.Alloc(t, 4*n, edge)), codec.Floats(guardpage.Alloc(t, 4*n, edge))
				peak := 0.0
				for i := range a {
					a[i], b[i] = draw(), draw()
					peak = max(peak, math.Abs(float64(a[i])))
				}
				factor := math.Ldexp(1, 20-exponent(peak))
				var want, got tileSpace
				differencePortable(&want.differences, a, b)
				weightedPortable(&want.weighted, a, b, b)
				momentsPortable(&want.moments, a, float64(a[0]))
				binsPortable(want.bins[:n], a, factor)
				for level := range cpulevel.Each() {
					bins := guardpage.Alloc(t, n, edge)
					kernels().difference(&got.differences, a, b)
					kernels().weighted(&got.weighted, a, b, b)
					kernels().moments(&got.moments, a, float64(a[0]))
					kernels().bins(bins, a, factor)
					if got.differences != want.differences || got.moments != want.moments ||
						got.weighted != want.weighted || !bytes.Equal(bins, want.bins[:n]) {
						t.Errorf("%v, %d values: got\n%v\n%v\nwant\n%v\n%v",
							level, n, got.differences, got.moments, want.differences, want.moments)
					}
				}
			}
		}
	}
}

func TestTilesHoldWholeBlocks(t *testing.T) {
	for _, typ := range codec.All() {
		if tileLen%typ.BlockLen != 0 {
			t.Errorf("a block of %s has %d values", typ.Name, typ.BlockLen)
		}
	}
}
