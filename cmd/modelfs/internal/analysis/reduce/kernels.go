package reduce

import (
	"math"

	"modelfs/internal/cpulevel"
)

// lanes is the number of partial results that a kernel keeps. Value i goes to lane i%lanes, whatever
// the width of the processor's vectors. A kernel takes a positive multiple of so many values.
const lanes = 8

// differenceLanes, weightedLanes and momentLanes are written by assembly, field after field.
type differenceLanes struct {
	aa, bb, ab, dd [lanes]float64
	// peak is the largest |a-b|, and peakRow the first i/lanes that has it.
	peak    [lanes]float64
	peakRow [lanes]int64
	changed [lanes]int64
}

type weightedLanes struct{ aa, dd [lanes]float64 }

type momentLanes struct {
	// offsets and squares sum x-origin and its square.
	sum, offsets, squares [lanes]float64
	least, most           [lanes]float64
	zeros                 [lanes]int64
}

// A kernelSet gives the same bits at every level, as long as the values are finite. If they are
// not, neither are the sums, and the other results mean nothing.
type kernelSet struct {
	difference func(out *differenceLanes, a, b []float32)
	weighted   func(out *weightedLanes, a, b, weights []float32)
	moments    func(out *momentLanes, values []float32, origin float64)
	// bins stores the low byte of floor(value * factor), which must fit 32 bits.
	bins func(out []byte, values []float32, factor float64)
}

var portableKernels = kernelSet{differencePortable[float32], weightedPortable, momentsPortable[float32], binsPortable}

var kernelsByLevel = [...]kernelSet{
	cpulevel.Portable: portableKernels,
	cpulevel.AVX2:     portableKernels,
	cpulevel.AVX512:   portableKernels,
}

func kernels() *kernelSet { return &kernelsByLevel[cpulevel.Current()] }

type float interface{ float32 | float64 }

// isModerate reports whether a sum of squares of float64 is far from overflowing, and so far from
// vanishing that the terms which did vanish do not count.
func isModerate(squares float64) bool { return 0x1p-600 < squares && squares < 0x1p600 }

func differencePortable[F float](out *differenceLanes, a, b []F) {
	b = b[:len(a)]
	for lane := range lanes {
		var aa, bb, ab, dd, peak float64
		var peakAt, changed int
		for i := lane; i < len(a); i += lanes {
			x, y := float64(a[i]), float64(b[i])
			d := math.Abs(x - y)
			aa, bb, ab, dd = aa+float64(x*x), bb+float64(y*y), ab+float64(x*y), dd+float64(d*d)
			if d > peak {
				peak, peakAt = d, i
			}
			if math.Float64bits(d) != 0 {
				changed++
			}
		}
		out.aa[lane], out.bb[lane], out.ab[lane], out.dd[lane] = aa, bb, ab, dd
		out.peak[lane], out.peakRow[lane], out.changed[lane] = peak, int64(peakAt/lanes), int64(changed)
	}
}

func weightedPortable(out *weightedLanes, a, b, weights []float32) {
	b, weights = b[:len(a)], weights[:len(a)]
	for lane := range lanes {
		var aa, dd float64
		for i := lane; i < len(a); i += lanes {
			x, w := float64(a[i]), float64(weights[i])
			d := float64(b[i]) - x
			aa, dd = aa+float64(w*float64(x*x)), dd+float64(w*float64(d*d))
		}
		out.aa[lane], out.dd[lane] = aa, dd
	}
}

func momentsPortable[F float](out *momentLanes, values []F, origin float64) {
	for lane := range lanes {
		var sum, offsets, squares float64
		least, most, zeros := origin, origin, int64(0)
		for i := lane; i < len(values); i += lanes {
			x := float64(values[i])
			d := x - origin
			sum, offsets, squares = sum+x, offsets+d, squares+float64(d*d)
			if x < least {
				least = x
			}
			if x > most {
				most = x
			}
			if math.Float64bits(x)<<1 == 0 {
				zeros++
			}
		}
		out.sum[lane], out.offsets[lane], out.squares[lane] = sum, offsets, squares
		out.least[lane], out.most[lane], out.zeros[lane] = least, most, zeros
	}
}

func binsPortable(out []byte, values []float32, factor float64) {
	for i, x := range values {
		out[i] = byte(int32(math.Floor(float64(x) * factor)))
	}
}

func total[T int64 | float64](l *[lanes]T) T {
	return ((l[0] + l[1]) + (l[2] + l[3])) + ((l[4] + l[5]) + (l[6] + l[7]))
}
