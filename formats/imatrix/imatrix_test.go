package imatrix_test

import (
	"slices"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/imatrix"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
)

// experts is the tensor that both files describe.
var experts = tensor.New("w", codec.F32, []int64{2, 5, 2}, blob.Zeros(80))

func asGGUF() []byte {
	return mt.GGUF{
		Keys: []mt.Key{
			{Name: "imatrix.datasets", Value: []string{"a"}},
			{Name: "imatrix.chunk_count", Value: uint32(7)},
		},
		Tensors: []mt.GGUFTensor{
			{Name: "w.in_sum2", Shape: []uint64{2, 2}, Data: mt.LittleEndian([]float32{2, 6, 9, 9})},
			mt.F32Tensor("w.counts", 2, 0),
		},
	}.Bytes()
}

func asDat() []byte {
	return slices.Concat(mt.LittleEndian([]int32{1, 1}), []byte("w"), mt.LittleEndian([]int32{4, 4}),
		mt.LittleEndian([]float32{4, 12, 4, 4}), mt.LittleEndian([]int32{7, 1}), []byte("a"))
}

func read(data []byte) (*imatrix.Matrix, error) {
	return imatrix.Read(source.Input{Blob: blob.Bytes(data), Name: "imatrix", Siblings: source.Memory(nil)})
}

func TestBothFormsGiveMeans(t *testing.T) {
	for _, data := range [][]byte{asGGUF(), asDat()} {
		m, err := read(data)
		if err != nil {
			t.Fatal(err)
		}
		got := make([]float32, 4)
		for expert := range 2 {
			if err := m.For(experts).Read(got[2*expert:][:2], int64(expert)); err != nil {
				t.Fatal(err)
			}
		}
		if !slices.Equal(got, []float32{1, 3, 1, 1}) || m.Chunks != 7 || !slices.Equal(m.Datasets, []string{"a"}) {
			t.Errorf("got %v from %+v", got, m)
		}
	}
}

func TestATruncatedDatIsRefused(t *testing.T) {
	const trailer = 9 // which the oldest files lack
	data := asDat()
	for size := range data {
		if _, err := read(data[:size]); (err == nil) != (size == len(data)-trailer) {
			t.Errorf("%d bytes give %v", size, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(asGGUF())
	f.Add(asDat())
	f.Fuzz(func(t *testing.T, data []byte) {
		m, _ := read(data)
		entry := m.For(experts)
		weights := make([]float32, 2)
		if entry != nil && entry.Read(weights, 1) == nil && !codec.AllFinite(codec.F32, codec.Bytes(weights)) {
			t.Errorf("the weights are %v", weights)
		}
	})
}
