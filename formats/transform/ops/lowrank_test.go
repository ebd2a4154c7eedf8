package ops_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
	"modelfs/internal/cpulevel"
)

// smallIntegers have exact sums and products in every type and order.
func smallIntegers(random *rand.Rand, typ *codec.Type, shape ...int64) (*tensor.Tensor, []float32) {
	count, _ := tensor.CheckShape(shape)
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(random.IntN(9) - 4)
	}
	stored := make([]byte, typ.Size(count))
	codec.Convert(typ, codec.F32, stored, codec.Bytes(values))
	return tensor.New("t", typ, shape, blob.Bytes(stored)), values
}

// wantFloatsAnywhere reads all of a tensor, and then a stretch that starts and ends inside values.
func wantFloatsAnywhere(t *testing.T, got *tensor.Tensor, err error, want []float32) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	all, err := blob.ReadAll(got.Raw)
	if err != nil || !slices.Equal(codec.Floats(all), want) {
		t.Fatalf("shape %v at %s: the values are wrong (%v)", got.Shape, cpulevel.Current(), err)
	}
	off, part := len(all)/3|1, make([]byte, len(all)/2)
	if err := blob.Fill(got.Raw, part, int64(off)); err != nil || !slices.Equal(part, all[off:][:len(part)]) {
		t.Fatalf("shape %v: the bytes at %d are wrong (%v)", got.Shape, off, err)
	}
}

func TestAddProduct(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// These have several panels, several reads, and more of the left factor than is read at once.
	for i, size := range [][3]int64{{1, 1, 3}, {7, 16, 1100}, {300, 3, 1000}, {5, 200, 130}, {2100, 128, 2}} {
		rows, rank, columns := size[0], size[1], size[2]
		typ := []*codec.Type{codec.F32, codec.BF16, codec.F16}[i%3]
		w, want := smallIntegers(random, typ, rows, columns)
		left, l := smallIntegers(random, typ, rows, rank)
		right, r := smallIntegers(random, typ, rank, columns)
		for at := range rows * columns {
			for k := range rank {
				want[at] += l[at/columns*rank+k] * r[k*columns+at%columns] / 2
			}
		}
		sum, err := ops.AddProduct(w, left, right, 0.5)
		for range cpulevel.Each() {
			wantFloatsAnywhere(t, sum, err, want)
		}
		if _, err := ops.AddProduct(w, right, left, 1); err == nil {
			t.Errorf("%v: the factors were taken in the wrong order", size)
		}
	}
}

func TestNormsOfRowsAndColumns(t *testing.T) {
	const side = 1024 // so that every row and column of ±1 has the norm 32, and takes several reads
	random := rand.New(rand.NewPCG(3, 4))
	signs := make([]float32, side*side)
	for i := range signs {
		signs[i] = float32(2*random.IntN(2) - 1)
	}
	w := tensor.New("w", codec.F32, []int64{side, side}, blob.Bytes(codec.Bytes(signs)))
	norms, wanted := smallIntegers(random, codec.BF16, side)
	byRow, byColumn := slices.Clone(signs), slices.Clone(signs)
	for i := range signs {
		byRow[i] *= wanted[i/side] / 32
		byColumn[i] *= wanted[i%side] / 32
	}
	got, err := ops.WithRowNorms(w, norms)
	wantFloatsAnywhere(t, got, err, byRow)
	got, err = ops.WithColumnNorms(w, norms)
	wantFloatsAnywhere(t, got, err, byColumn)
}
