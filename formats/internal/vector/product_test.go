package vector_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"modelfs/formats/codec"
	"modelfs/formats/internal/vector"
	"modelfs/internal/cpulevel"
	"modelfs/internal/guardpage"
	"modelfs/internal/kerneltest"
)

func TestProductKernelsEqualPortableCodeAndStayInBounds(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 12))
	ordinary := func(_ *rand.Rand, size int) []byte {
		values := make([]float32, size/4)
		for i := range values {
			values[i] = float32(random.NormFloat64())
		}
		return codec.Bytes(values)
	}
	for round := range 200 {
		draw, edge := ordinary, guardpage.Edges[round/2%len(guardpage.Edges)]
		if round%2 == 1 {
			draw = kerneltest.AwkwardBytes
		}
		floats := func(n int) []float32 { return codec.Floats(guardpage.Copy(t, draw(random, 4*n), edge)) }
		rows, rank, columns := 1+random.IntN(9), 1+random.IntN(20), []int{1, 63, 64, 65, 128, 200}[random.IntN(6)]
		padded, rowLen := (columns+vector.StripLen-1)&^(vector.StripLen-1), columns+random.IntN(3)
		p := vector.Product{Rank: rank, Columns: columns, Factor: 1.7}
		p.Left, p.Strips = floats(rows*rank), floats(padded*rank)
		values, terms := floats((rows-1)*rowLen+columns), floats(columns)
		before := slices.Clone(values)
		var want []byte
		for level := range cpulevel.Each() {
			copy(values, before)
			p.AddTo(values, rowLen)
			vector.AddTimes(values[len(values)-columns:], terms, -0.3)
			values[0] = vector.OneNaN(values[0] + vector.SumOfSquares(terms))
			if level == cpulevel.Portable {
				want = slices.Clone(codec.Bytes(values))
			}
			kerneltest.SameValues(t, fmt.Sprint(level, " in round ", round), codec.Bytes(values), want, 4)
		}
	}
}

// Each sum is so near a tie that rounding it to float64 first would land on the tie.
func TestProductsAreRoundedOnce(t *testing.T) {
	for _, c := range [][3]float32{
		{1 + 0x1p-23, 1 + 0x1p-23, 0x1p-24 * (1 - 0x1p-23)},
		{0x1p-60, 1 + 0x1p-12, 1 + 0x1p-12},
		{-0x1p-60, 1 + 0x3p-12, 1 + 0x1p-12},
		{0x1p-127 + 0x1p-149, 0x1p-75 * (1 + 0x1p-23), 0x1p-75 * (1 - 0x1p-23)},
	} {
		exact := func(v float32) *big.Float { return big.NewFloat(float64(v)).SetPrec(400) }
		product := exact(c[1])
		want, _ := product.Mul(product, exact(c[2])).Add(product, exact(c[0])).Float32()
		if twice := float32(float64(c[1])*float64(c[2]) + float64(c[0])); twice == want {
			t.Errorf("%v is no hard case", c)
		}
		strips := make([]float32, 2*vector.StripLen)
		strips[0], strips[vector.StripLen] = c[0], c[2]
		for level := range cpulevel.Each() {
			got := []float32{0}
			vector.Product{Left: []float32{1, c[1]}, Rank: 2, Strips: strips, Columns: 1, Factor: 1}.AddTo(got, 1)
			if math.Float32bits(got[0]) != math.Float32bits(want) {
				t.Errorf("%v, %s: got %x, want %x", c, level, got[0], want)
			}
		}
	}
}
