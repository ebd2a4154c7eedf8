package numpy_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/numpy"
	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
)

var everyFloat = flag.Bool("every-float", false, "compare the text of every positive float32 with strconv's")

func textOf(t testing.TB, typ *codec.Type, shape []int64, data []byte) blob.Blob {
	t.Helper()
	text, err := numpy.Text(tensor.New("w", typ, shape, blob.Bytes(data)))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestTextIsWhatSavetxtWrites(t *testing.T) {
	var want map[string]string
	if err := json.Unmarshal(mt.ReadFile(t, "testdata/savetxt.json"), &want); err != nil {
		t.Fatal(err)
	}
	data := mt.ReadFile(t, "../codec/testdata/awkward.bin")
	for _, typ := range codec.All() {
		if values, _ := tensor.New("w", typ, nil, blob.Zeros(typ.BlockBytes)).Values(); values.Type != typ {
			continue // it is written as F32
		}
		count := int64(len(data) / typ.BlockBytes)
		for _, shape := range [][]int64{{count}, {4, count / 32, 8}} {
			name := fmt.Sprintf("%s of rank %d", typ.Name, len(shape))
			if mt.Digest(mt.Contents(t, textOf(t, typ, shape, data))) != want[name] {
				t.Errorf("%s differs from NumPy's", name)
			}
		}
	}
}

func TestTextOfAScalarAndOfNothing(t *testing.T) {
	if got := mt.Contents(t, textOf(t, codec.F16, nil, []byte{0, 0xbc})); string(got) != "-1.00000000e+00\n" {
		t.Errorf("a scalar is %q", got)
	}
	if got := mt.Contents(t, textOf(t, codec.F32, []int64{3, 0}, nil)); len(got) != 0 {
		t.Errorf("no values are %q", got)
	}
}

func checkAgainstStrconv(t *testing.T, values []float32) {
	t.Helper()
	text, _ := blob.Text(textOf(t, codec.F32, []int64{int64(len(values))}, codec.Bytes(values)))
	var want []byte
	for i, x := range values {
		want = strconv.AppendFloat(want[:0], float64(x), 'e', 8, 32)
		if got := strings.TrimLeft(text[16*i:][:15], " "); x-x == 0 && got != string(want) {
			t.Fatalf("%#x is %q, want %q", math.Float32bits(x), got, want)
		}
	}
}

// The hard values are those of few bits, which end halfway, and the neighbours of powers of ten.
func TestFloat32TextRoundsAsStrconv(t *testing.T) {
	var values []float32
	for bits := range uint32(1 << 19) {
		values = append(values, math.Float32frombits(bits<<13), math.Float32frombits(bits*8191))
	}
	for exponent := -45; exponent <= 38; exponent++ {
		for step := range uint32(5) {
			values = append(values, math.Float32frombits(math.Float32bits(float32(math.Pow10(exponent)))+step-2))
		}
	}
	checkAgainstStrconv(t, values)
	const batch = 1 << 16
	for first := uint32(0); *everyFloat && first < 1<<31; first += batch {
		for i := range uint32(batch) {
			values[i] = math.Float32frombits(first + i)
		}
		checkAgainstStrconv(t, values[:batch])
	}
}

func TestFloat64AndIntegerTextIsFmts(t *testing.T) {
	random := rand.New(rand.NewPCG(0, 0))
	var floats []float64
	var integers []int64
	for i := range 1 << 17 {
		fewBits := float64(random.Int64() >> random.IntN(64))
		nearPower := math.Float64frombits(math.Float64bits(math.Pow10(i%90-45)) + random.Uint64N(5) - 2)
		floats = append(floats, math.Ldexp(random.NormFloat64(), i%280-140), math.Ldexp(fewBits, -(i%40)), nearPower)
		integers = append(integers, int64(random.Uint64())>>random.IntN(64))
	}
	check := func(typ *codec.Type, format string, data []byte, value func(int) any) {
		text, _ := blob.Text(textOf(t, typ, []int64{int64(len(data) / 8)}, data))
		for i, line := range slices.Collect(strings.Lines(text)) {
			if want := fmt.Sprintf(format, value(i)); line != want {
				t.Fatalf("got %q, want %q", line, want)
			}
		}
	}
	check(codec.F64, "%24.16e\n", mt.LittleEndian(floats), func(i int) any { return floats[i] })
	check(codec.I64, "%20d\n", mt.LittleEndian(integers), func(i int) any { return integers[i] })
}

func BenchmarkText(b *testing.B) {
	random, values := rand.New(rand.NewPCG(0, 0)), make([]float32, 1<<16)
	for i := range values {
		values[i] = float32(random.NormFloat64() * 0.02)
	}
	for _, typ := range []*codec.Type{codec.F32, codec.F64, codec.I32, codec.U8} {
		b.Run(typ.Name, func(b *testing.B) {
			count := int64(4 * len(values) / typ.BlockBytes)
			text := textOf(b, typ, []int64{count}, codec.Bytes(values))
			buffer := make([]byte, text.Size())
			for b.Loop() {
				_ = blob.Fill(text, buffer, 0)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(count), "ns/value")
		})
	}
}
