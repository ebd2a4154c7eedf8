package ops

import (
	"math"

	"github.com/x448/float16"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// NegatedExp is -exp(x) of every value, correctly rounded to F32. PyTorch's is a step off for about one in a hundred.
func NegatedExp(t *tensor.Tensor) (*tensor.Tensor, error) {
	return mapped(t, "negated exponential", negatedExp)
}

// LogOfNegated undoes [NegatedExp], and PyTorch's. Several values have the same exponential, so where
// a BF16 or an F16 value is among them it gives that, which is what a checkpoint will have had.
func LogOfNegated(t *tensor.Tensor) (*tensor.Tensor, error) {
	return mapped(t, "logarithm of the negated", func(y float32) float32 {
		x := float32(math.Log(-float64(y)))
		asBF16 := math.Float32frombits((math.Float32bits(x) + 0x8000) &^ 0xFFFF)
		for _, short := range []float32{asBF16, float16.Fromfloat32(x).Float32()} {
			if back := negatedExp(short); math.Nextafter32(back, y) == y {
				return short
			}
		}
		return x
	})
}

func negatedExp(x float32) float32 { return -float32(math.Exp(float64(x))) }

func mapped(t *tensor.Tensor, rule string, f func(float32) float32) (*tensor.Tensor, error) {
	data, err := inF32(t)
	if err != nil {
		return nil, err
	}
	data.Blob = blob.Changed(data.Blob, codec.F32.BlockBytes, func(run []byte) {
		floats := codec.Floats(run)
		for i, x := range floats {
			floats[i] = f(x)
		}
	})
	return derive(rule, t.Shape, data, t), nil
}
