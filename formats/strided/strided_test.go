package strided_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/strided"
	"modelfs/internal/modeltest"
)

// byDefinition gathers one element at a time.
func byDefinition(src []byte, elemBytes int, shape, strides []int64) (out []byte) {
	if len(shape) == 0 {
		return src[:elemBytes]
	}
	for i := range shape[0] {
		out = append(out, byDefinition(src[min(int(i*strides[0])*elemBytes, len(src)):], elemBytes, shape[1:], strides[1:])...)
	}
	return out
}

func noise(size int64) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// checkView compares Gather with the definition, over a source that lends its bytes and one that does not.
func checkView(t *testing.T, elemBytes int, shape, strides []int64) {
	t.Helper()
	span, _ := strided.Span(shape, strides)
	src := noise(span * int64(elemBytes))
	want := byDefinition(src, elemBytes, shape, strides)
	for _, from := range []blob.Blob{blob.Bytes(src), bytes.NewReader(src)} {
		if !bytes.Equal(modeltest.Contents(t, strided.Gather(from, elemBytes, shape, strides)), want) {
			t.Fatalf("shape %v, strides %v of %d bytes from a %T: wrong contents", shape, strides, elemBytes, from)
		}
	}
}

func TestRandomViews(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 400 {
		rank := random.IntN(5)
		shape, strides, step := make([]int64, rank), make([]int64, rank), int64(1)
		for _, i := range random.Perm(rank) {
			shape[i] = random.Int64N(int64(48/rank)) + min(random.Int64N(20), 1)
			strides[i] = []int64{step, step, step, step, 2 * step, step + 3, 0, 1}[random.IntN(8)]
			step = max(step, strides[i]*shape[i])
		}
		checkView(t, []int{1, 2, 3, 4, 8, 16, 40}[random.IntN(7)], shape, strides)
	}
}

func TestLargeViews(t *testing.T) {
	checkView(t, 4, []int64{700, 501}, []int64{1, 700})
	checkView(t, 2, []int64{9001, 70}, []int64{1, 9001})
	checkView(t, 1, []int64{70, 20011}, []int64{1, 70})
	checkView(t, 4, []int64{64, 100, 3, 3}, []int64{900, 1, 300, 100})
	checkView(t, 300_000, []int64{2, 3}, []int64{1, 2})
	checkView(t, 4, []int64{5, 7, 3}, []int64{5000, 30000, 0})
}
