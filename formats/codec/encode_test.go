package codec_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"modelfs/formats/codec"
	"modelfs/internal/cpulevel"
	"modelfs/internal/kerneltest"
)

// An encoding is what libggml made of a stretch of testdata/weights.bin. scripts/fixtures/encoders.py records them.
type encoding struct {
	Type, Input string
	// First and Count are in values. Importance is where one row of weights starts, or -1.
	First, Count, Columns, Importance int
	Fits                              bool
	SHA256                            string
}

func encodableTypes() []*codec.Type {
	return slices.DeleteFunc(codec.All(), func(t *codec.Type) bool { return !t.CanEncode() })
}

func encode(to *codec.Type, src, importance []float32) (dst []byte, fits bool) {
	dst = slices.Repeat([]byte{0xA5}, int(to.Size(int64(len(src)))))
	return dst, to.Encode(dst, src, importance)
}

func TestEveryEncoderGivesTheBytesOfGGML(t *testing.T) {
	values := codec.Floats(readFile(t, "testdata/weights.bin"))
	var all []encoding
	if err := json.Unmarshal(readFile(t, "testdata/encodings.json"), &all); err != nil {
		t.Fatal(err)
	}
	for _, to := range encodableTypes() {
		own := slices.DeleteFunc(slices.Clone(all), func(e encoding) bool { return e.Type != to.Name })
		if len(own) == 0 {
			t.Errorf("%s has no reference: add it to scripts/lib/encoders.py", to.Name)
		}
		for _, want := range own {
			var importance []float32
			if want.Importance >= 0 {
				importance = values[want.Importance:][:want.Columns]
			}
			for level := range cpulevel.Each() {
				got, fits := encode(to, values[want.First:][:want.Count], importance)
				if fmt.Sprintf("%x", sha256.Sum256(got)) != want.SHA256 || fits != want.Fits {
					t.Errorf("%v: fits is %v, or the bytes differ: %+v", level, fits, want)
				}
			}
		}
	}
}

func normalValues(seed uint64, n int) []float32 {
	random := rand.New(rand.NewPCG(seed, 0))
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(0.02 * random.NormFloat64())
	}
	return values
}

func importanceOf(columns int) []float32 {
	importance := normalValues(1, columns)
	for i, v := range importance {
		importance[i] = 1000 * v * v
	}
	return importance
}

// A view encodes whichever rows are read, so a row's bytes must not depend on its place in a tile.
func TestRowsEncodeIndependently(t *testing.T) {
	const rows = 7
	for _, to := range encodableTypes() {
		for _, columns := range []int{to.BlockLen, 5 * to.BlockLen, codec.EncodeTile + to.BlockLen} {
			src := normalValues(uint64(columns), rows*columns)
			for _, importance := range [][]float32{nil, importanceOf(columns)} {
				together, _ := encode(to, src, importance)
				var apart []byte
				for row := range slices.Chunk(src, columns) {
					encoded, _ := encode(to, row, importance)
					apart = append(apart, encoded...)
				}
				kerneltest.SameValues(t, fmt.Sprint(to.Name, " in rows of ", columns), together, apart, to.BlockBytes)
			}
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	const columns = 2048
	src := normalValues(0, 64*columns)
	for _, to := range encodableTypes() {
		dst := make([]byte, to.Size(int64(len(src))))
		for _, importance := range [][]float32{nil, importanceOf(columns)} {
			b.Run(fmt.Sprintf("%s/imatrix=%t", to.Name, importance != nil), func(b *testing.B) {
				b.SetBytes(int64(len(src))) // so MB/s is millions of weights
				for b.Loop() {
					to.Encode(dst, src, importance)
				}
			})
		}
	}
}
