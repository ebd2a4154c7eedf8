package ops_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
)

func TestReshapeKeepsTheOrder(t *testing.T) {
	eachRandom(func(what string, _ *rand.Rand, input *tensor.Tensor) {
		values, rows := floatsOf(input), input.Shape[0]
		check(t, what, must(ops.Reshape(input, -1, rows)), []int64{input.Elements() / rows, rows},
			func(i []int64) float32 { return values[i[0]*rows+i[1]] })
		for _, shape := range [][]int64{{-1, input.Elements() + 1}, {-1, -1}, {-1, 0}, {1 << 62, 4}} {
			if _, err := ops.Reshape(input, shape...); err == nil {
				t.Fatalf("%s: shape %v is accepted", what, shape)
			}
		}
	})
}

func TestSwapAxes(t *testing.T) {
	eachRandom(func(what string, random *rand.Rand, input *tensor.Tensor) {
		axis, source := random.IntN(len(input.Shape)-1), arrayOf(input)
		swapped := func(s []int64) []int64 {
			s = slices.Clone(s)
			s[axis], s[axis+1] = s[axis+1], s[axis]
			return s
		}
		check(t, what, must(ops.SwapAxes(input, axis)), swapped(input.Shape),
			func(i []int64) float32 { return source.at(swapped(i)) })
	})
}

func TestConcat(t *testing.T) {
	eachRandom(func(what string, random *rand.Rand, first *tensor.Tensor) {
		axis, shape := random.IntN(len(first.Shape)), slices.Clone(first.Shape)
		shape[axis] *= 1 + random.Int64N(3)
		second := noise(random, []string{first.DType, first.DType, "F16"}[random.IntN(3)], shape...)
		a, b, joined := arrayOf(first), arrayOf(second), must(ops.Concat(axis, first, second))
		shape = slices.Clone(shape)
		shape[axis] += first.Shape[axis]
		check(t, what, joined, shape, func(i []int64) float32 {
			if i[axis] < first.Shape[axis] {
				return a.at(i)
			}
			i[axis] -= first.Shape[axis]
			return b.at(i)
		})
		if data := must(joined.Data()); data.Size() < 1<<10 {
			if err := iotest.TestReader(blob.Reader(data.Blob), must(blob.ReadAll(data.Blob))); err != nil {
				t.Fatalf("%s: %v", what, err)
			}
		}
	})
	random := rand.New(rand.NewPCG(0, 0))
	if _, err := ops.Concat(0, noise(random, "F32", 2, 3), noise(random, "F32", 2, 4)); err == nil {
		t.Error("rows of different lengths are joined")
	}
}

// PyTorch's exponential may be a step to either side. Close to 0, BF16 is finer than its exponential.
func TestLogOfNegatedGivesBackBF16(t *testing.T) {
	var values []float32
	for bits := range uint32(1 << 16) {
		if x := math.Float32frombits(bits << 16); math.Abs(float64(x)) > 1e-3 && math.Abs(float64(x)) < 80 {
			values = append(values, x)
		}
	}
	vector := func(values []float32) *tensor.Tensor {
		return tensor.New("a", codec.F32, []int64{int64(len(values))}, blob.Bytes(codec.Bytes(values)))
	}
	for _, step := range []int32{-1, 0, 1} {
		powers := floatsOf(must(ops.NegatedExp(vector(values))))
		for i, y := range powers {
			powers[i] = math.Float32frombits(uint32(int32(math.Float32bits(y)) + step))
		}
		if !slices.Equal(floatsOf(must(ops.LogOfNegated(vector(powers)))), values) {
			t.Errorf("a step of %d changes the values", step)
		}
	}
}

func TestRepackMXFP4(t *testing.T) {
	random := rand.New(rand.NewPCG(0, 0))
	codes, scales := make(blob.Bytes, 5*16), blob.Bytes{127, 120, 3, 200, 128}
	for i := range codes {
		codes[i] = byte(random.Uint32())
	}
	levels := floatsOf(tensor.New("w", codec.F4, []int64{160}, codes))
	weight := noise(random, "F32", 5, 32)
	for i, got := range floatsOf(must(ops.RepackMXFP4(weight, codes, scales))) {
		if want := float32(math.Ldexp(float64(levels[i]), int(scales[i/32])-127)); got != want {
			t.Fatalf("value %d is %g, want %g", i, got, want)
		}
	}
	if _, err := ops.RepackMXFP4(weight, codes, scales[1:]); err == nil {
		t.Error("a scale may be missing")
	}
}
