package reduce_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"modelfs/cmd/modelfs/internal/analysis/digest"
	"modelfs/cmd/modelfs/internal/analysis/reduce"
	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/internal/cpulevel"
)

var nan, inf = math.NaN(), math.Inf(1)

func of[T any](typ *codec.Type, values ...T) reduce.Values {
	stored, err := binary.Append(nil, binary.LittleEndian, values)
	if err != nil {
		panic(err)
	}
	return reduce.Values{Type: typ, Stored: stored, Len: len(values)}
}

// floats stores values in a type, and rounds them in place to what it holds.
func floats(typ *codec.Type, values []float64) reduce.Values {
	if typ == codec.F64 {
		return of(typ, values...)
	}
	if typ.Class != codec.Float {
		whole := reduce.Values{Type: typ, Len: len(values)}
		for i, x := range values {
			if typ.Class == codec.Unsigned {
				x = math.Abs(x)
			}
			values[i] = math.Trunc(x)
			whole.Stored = binary.LittleEndian.AppendUint64(whole.Stored, uint64(int64(x)))[:(i+1)*typ.BlockBytes]
		}
		return whole
	}
	narrow := make([]float32, len(values))
	for i, x := range values {
		narrow[i] = float32(x)
		values[i] = float64(narrow[i])
	}
	return of(typ, narrow...)
}

// The reference is arithmetic in 300 bits, whose exponents do not run out.
func wide(x float64) *big.Float { return big.NewFloat(x).SetPrec(300) }

func sumOf(n int, term func(i int) *big.Float) *big.Float {
	sum := wide(0)
	for i := range n {
		sum.Add(sum, term(i))
	}
	return sum
}

func mul(x, y *big.Float) *big.Float { return wide(0).Mul(x, y) }
func sub(x, y *big.Float) *big.Float { return wide(0).Sub(x, y) }
func quo(x, y *big.Float) *big.Float { return wide(0).Quo(x, y) }
func sqrt(x *big.Float) *big.Float   { return wide(0).Sqrt(x) }

func wantNear(t *testing.T, what string, got float64, exact *big.Float) {
	t.Helper()
	if want, _ := exact.Float64(); got != want && !(math.Abs(got-want) <= 1e-10*math.Abs(want)+5e-324) {
		t.Errorf("%s is %g, want %g", what, got, want)
	}
}

func TestFiguresAgreeWithExactArithmetic(t *testing.T) {
	const n = 3*2048 + 13
	random := rand.New(rand.NewPCG(3, 4))
	around := func(mean, spread float64) func(int) float64 {
		return func(int) float64 { return mean + spread*(2*random.Float64()-1) }
	}
	cases := []struct {
		name string
		typ  *codec.Type
		draw func(i int) float64
	}{
		{"usual", codec.F32, around(0, 1)},
		{"large", codec.F32, around(0, 3e38)},
		{"subnormal", codec.F32, around(0, 1e-44)},
		{"large mean", codec.F32, around(-1e7, 2)},
		{"outlier first", codec.F32, func(i int) float64 {
			if i == 0 {
				return 1e20
			}
			return random.Float64()
		}},
		{"tokens", codec.U32, around(64_000, 64_000)},
		{"past float32", codec.U32, around(1<<24, 20)},
		{"any", codec.U32, around(1<<31, 1<<31-1)},
		{"small", codec.I32, around(0, 1<<24)},
		{"past float32", codec.I32, around(-1<<24, 20)},
		{"any", codec.I32, around(0, 1<<31-1)},
		{"small", codec.I64, around(0, 1000)},
		{"large mean", codec.I64, around(-1<<52, 1000)},
		{"large", codec.I64, around(0, 1<<62)},
		{"usual", codec.F64, around(0, 1)},
		{"usual mean", codec.F64, around(1e12, 1)},
		{"squares overflow", codec.F64, around(0, 1e153)},
		{"squares vanish", codec.F64, around(0, 1e-160)},
		{"large", codec.F64, around(0, 1e300)},
		{"largest", codec.F64, around(0, math.MaxFloat64)},
		{"small", codec.F64, around(0, 1e-300)},
		{"subnormal", codec.F64, around(0, 1e-320)},
		{"large mean", codec.F64, around(1e300, 1e286)},
		{"growing", codec.F64, func(i int) float64 { return math.Ldexp(random.NormFloat64(), i/4-900) }},
		{"zeros, then small", codec.F64, func(i int) float64 { return float64(i/5000) * 1e-300 * random.Float64() }},
	}
	for _, c := range cases {
		t.Run(c.typ.Name+" "+c.name, func(t *testing.T) {
			a, b := make([]float64, n), make([]float64, n)
			for i := range n {
				a[i], b[i] = c.draw(i), c.draw(i)
			}
			checkSummary(t, c.typ, a)
			checkDifference(t, c.typ, a, b)
			copy(b, a)
			b[n-99] *= 0.5
			b[n-50] = -b[n-50]
			checkDifference(t, c.typ, a, b)
		})
	}
}

func checkDifference(t *testing.T, typ *codec.Type, a, b []float64) {
	x, y := floats(typ, a), floats(typ, b)
	d := reduce.Compare(x, y)
	dot := func(p, q []float64) *big.Float {
		return sumOf(len(a), func(i int) *big.Float { return mul(wide(p[i]), wide(q[i])) })
	}
	var changed, peakAt int64
	peak := 0.0
	dd := sumOf(len(a), func(i int) *big.Float {
		if a[i] != b[i] {
			changed++
		}
		if gap := math.Abs(a[i] - b[i]); gap > peak {
			peak, peakAt = gap, int64(i)
		}
		gap := sub(wide(a[i]), wide(b[i]))
		return mul(gap, gap)
	})
	wantNear(t, "rel_l2", d.RelL2(), sqrt(quo(dd, dot(a, a))))
	wantNear(t, "rmse", d.RMSE(), sqrt(quo(dd, wide(float64(len(a))))))
	wantNear(t, "cosine", d.Cosine(), quo(dot(a, b), sqrt(mul(dot(a, a), dot(b, b)))))
	if d.Changed != changed || d.MaxAbs != peak || d.MaxAt != peakAt {
		t.Errorf("got %+v, want %d changed and %g at %d", d, changed, peak, peakAt)
	}
	for level := range cpulevel.Each() {
		if again := reduce.Compare(x, y); again != d {
			t.Errorf("%v gives %+v, not %+v", level, again, d)
		}
	}
}

func checkSummary(t *testing.T, typ *codec.Type, values []float64) {
	const cut, maxBins = 2048, 16
	s := reduce.Summarise(floats(typ, values[:cut]), true)
	s.Append(reduce.Summarise(floats(typ, values[cut:]), true))
	n := wide(float64(len(values)))
	mean := quo(sumOf(len(values), func(i int) *big.Float { return wide(values[i]) }), n)
	wantNear(t, "mean", s.Mean(), mean)
	wantNear(t, "std", s.Std(), sqrt(quo(sumOf(len(values), func(i int) *big.Float {
		d := sub(wide(values[i]), mean)
		return mul(d, d)
	}), n)))
	if s.Min.Re != slices.Min(values) || s.Max.Re != slices.Max(values) {
		t.Errorf("the range is %v to %v", s.Min, s.Max)
	}

	var zeros int64
	counts := map[int64]int64{}
	first := int64(math.MaxInt64)
	for _, x := range values {
		bin, accuracy := quo(wide(x), wide(s.Histogram.Width())).Int64()
		if accuracy == big.Above {
			bin--
		}
		counts[bin]++
		first = min(first, bin)
		if x == 0 {
			zeros++
		}
	}
	got := s.Histogram.Counts()
	for i, count := range got {
		if count != counts[first+int64(i)] || s.Histogram.Start() != float64(first)*s.Histogram.Width() {
			t.Fatalf("the histogram is %+v, want %v", s.Histogram, counts)
		}
		delete(counts, first+int64(i))
	}
	if len(counts) > 0 || len(got) <= maxBins/2 || s.Zeros != zeros {
		t.Errorf("got %+v, which leaves out %v; want %d zeros", s, counts, zeros)
	}
}

// digestOf returns what hash --values makes of a run.
func digestOf(v reduce.Values) digest.Sum {
	values := tensor.New("", v.Type, []int64{int64(v.Len)}, blob.Bytes(v.Stored))
	return digest.Tensors(new(term.Progress), []*tensor.Tensor{values}, true)[0].Sum
}

func TestEqualityIsByExactValue(t *testing.T) {
	negativeZero := math.Copysign(0, -1)
	cases := []struct {
		a, b reduce.Values
		gap  float64
	}{
		{of[int64](codec.I64, 1<<53+1), of[int64](codec.I64, 1<<53), 1},
		{of[int64](codec.I64, 1<<53+1), of[float64](codec.F64, 1<<53), 1},
		{of[int64](codec.I64, math.MaxInt64), of[float32](codec.F32, 1<<63), 1},
		{of[int64](codec.I64, math.MinInt64), of[float32](codec.F32, -1<<63), 0},
		{of[int64](codec.I64, math.MinInt64+3), of[int64](codec.I64, math.MinInt64), 3},
		{of[int64](codec.I64, math.MaxInt64), of[uint64](codec.U64, math.MaxInt64), 0},
		{of[int64](codec.I64, -1), of[uint64](codec.U64, math.MaxUint64), 1 << 64},
		{of[uint64](codec.U64, math.MaxUint64), of[uint64](codec.U64, math.MaxUint64-1), 1},
		{of[int32](codec.I32, 1<<24+1), of[float32](codec.F32, 1<<24), 1},
		{of[uint32](codec.U32, 1<<31), of[int32](codec.I32, -1<<31), 1 << 32},
		{of[int8](codec.I8, -7), of[int64](codec.I64, -7), 0},
		{of[uint8](codec.Boolean, 2), of[uint16](codec.F16, 0x3C00), 0},
		{of(codec.F64, 1+0x1p-52), of[float32](codec.F32, 1), 0x1p-52},
		{of(codec.F64, 5e-324), of[float32](codec.F32, 0), 5e-324},
		{of(codec.F64, negativeZero, nan, inf), of[uint32](codec.F32, 0, 0xFFC0_0123, 0x7F80_0000), 0},
		{of(codec.F64, 0.1, negativeZero, nan), of(codec.F64, 0.1, 0, -nan), 0},
		{of(codec.F32, float32(negativeZero)), of[uint8](codec.U8, 0), 0},
		{of[complex64](codec.C64, 1+2i), of(codec.C128, 4+6i), 5},
		{of[complex64](codec.C64, 1+2i), of(codec.C128, 1+2i), 0},
		{of(codec.C128, 1+0x1p-60i), of[float32](codec.F32, 1), 0x1p-60},
		{of(codec.C128, 3+0i), of[int16](codec.I16, 3), 0},
		{reduce.Values{Type: codec.F4, Stored: []byte{0x22, 0x72}, Len: 3}, of[float32](codec.F32, 1, 1, 1), 0},
	}
	for _, c := range cases { // and again, long enough for the kernels
		if c.a.Type.BlockLen == 1 {
			c.a.Stored, c.b.Stored = bytes.Repeat(c.a.Stored, 8), bytes.Repeat(c.b.Stored, 8)
			c.a.Len, c.b.Len = 8*c.a.Len, 8*c.b.Len
			cases = append(cases, c)
		}
	}
	for _, c := range cases {
		d, same := reduce.Compare(c.a, c.b), c.gap == 0
		if d.MaxAbs != c.gap || (d.Changed == 0) != same || (digestOf(c.a) == digestOf(c.b)) != same {
			t.Errorf("%s %x and %s %x: got %+v, want a gap of %g",
				c.a.Type.Name, c.a.Stored, c.b.Type.Name, c.b.Stored, d, c.gap)
		}
	}
}

func TestNonFiniteValuesAreCountedAndLeftOut(t *testing.T) {
	for level := range cpulevel.Each() {
		a, b := slices.Repeat([]float64{2}, 3*2048), slices.Repeat([]float64{2}, 3*2048)
		a[5], b[5] = nan, nan
		a[6], b[6] = inf, inf
		b[2050], a[4100], b[4100] = nan, -inf, inf
		b[9] = 5
		d := reduce.Compare(floats(codec.F32, a), floats(codec.F32, b))
		if d.Changed != 3 || d.NonFinite != (reduce.Occurrences{Count: 2, First: 2050}) ||
			d.MaxAbs != 3 || d.MaxAt != 9 {
			t.Errorf("%v: got %+v", level, d)
		}
		wantNear(t, "rmse", d.RMSE(), sqrt(wide(9.0/(3*2048-4))))

		s := reduce.Summarise(floats(codec.F32, b), true)
		if s.NaN != (reduce.Occurrences{Count: 2, First: 5}) ||
			s.Inf != (reduce.Occurrences{Count: 2, First: 6}) || s.Max.Re != 5 {
			t.Errorf("%v: got %+v", level, s)
		}
		wantNear(t, "mean", s.Mean(), wide(2+3.0/(3*2048-4)))
	}
}

func TestDegenerateRuns(t *testing.T) {
	figures := func(a, b float32) string {
		d := reduce.Compare(of(codec.F32, a), of(codec.F32, b))
		return fmt.Sprint(d.RelL2(), d.RMSE(), d.Cosine())
	}
	summary := func(v reduce.Values) string {
		s := reduce.Summarise(v, true)
		return fmt.Sprint(s.Mean(), s.Std(), s.Histogram.Start(), s.Histogram.Counts())
	}
	large := reduce.Summarise(of[uint64](codec.U64, math.MaxUint64, math.MaxUint64-2), true)
	for _, c := range [][2]string{
		{figures(0, 0), "0 0 1"},
		{figures(0, 2), "+Inf 2 NaN"},
		{figures(2, 0), "1 2 NaN"},
		{summary(of(codec.F64, nan)), "NaN NaN 0 []"},
		{summary(of(codec.F32, make([]float32, 4096)...)), "0 0 0 [4096]"},
		{summary(of(codec.F32, slices.Repeat([]float32{-1.5}, 4096)...)), "-1.5 0 -1.5 [4096]"},
		{summary(of[int8](codec.I8, -1, 1, -1, 1, -1, 1, -1, 1)), "0 1 -1 [4 0 4]"},
		{summary(of(codec.C128, 3+4i, -5+0i)), "5 0 5 [2]"},
		{fmt.Sprint(large.Min.Int(), large.Max.Int(), large.Std()), "18446744073709551613 18446744073709551615 1"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}

func BenchmarkReductions(b *testing.B) {
	const n = 1 << 17
	for _, typ := range []*codec.Type{codec.F32, codec.F64} {
		x, y := make([]float64, n), make([]float64, n)
		for i := range n {
			x[i], y[i] = rand.NormFloat64(), rand.NormFloat64()
		}
		p, q := floats(typ, x), floats(typ, y)
		for name, work := range map[string]func(){
			"compare":   func() { reduce.Compare(p, q) },
			"summarise": func() { reduce.Summarise(p, true) },
			"digest":    func() { digestOf(p) },
		} {
			b.Run(typ.Name+"/"+name, func(b *testing.B) {
				b.SetBytes(int64(len(p.Stored)))
				for b.Loop() {
					work()
				}
			})
		}
	}
}

func TestScreeningFindsWhatASummaryDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, typ := range codec.All() {
		for round := range 64 {
			n := typ.BlockLen * (1 + random.IntN(5000/typ.BlockLen))
			v := reduce.Values{Type: typ, Stored: make([]byte, typ.Size(int64(n))), Len: n}
			// Some rounds start with ordinary values. Bytes of 0xff are NaN in most types.
			for i := range min(len(v.Stored), round%2*typ.BlockBytes) {
				v.Stored[i] = 0x11
			}
			for range round / 2 % 4 {
				block := v.Stored[typ.BlockBytes*random.IntN(n/typ.BlockLen):][:typ.BlockBytes]
				copy(block, bytes.Repeat([]byte{0xff}, len(block)))
			}
			got, want := reduce.Screen(v), reduce.Summarise(v, false)
			if got.Len != want.Len || got.NaN != want.NaN || got.Inf != want.Inf ||
				(got.Zeros == got.Len) != (want.Zeros == want.Len) {
				t.Fatalf("%s, round %d: got %+v, want %+v", typ.Name, round, got, want)
			}
		}
	}
}
