package ops_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
	mt "modelfs/internal/modeltest"
)

// A pickCase is what NumPy made of some subscripts, as scripts/fixtures/slices.py records it: a
// view of the shape Result, whose values lie at First plus multiples of Strides.
type pickCase struct {
	Shape, Result, Strides []int64
	Subscripts             string
	First                  int64
	Refused                bool
}

func (c pickCase) appendPicked(dst, values []byte, size int, axis int, at int64) []byte {
	if axis == len(c.Result) {
		return append(dst, values[at*int64(size):][:size]...)
	}
	for i := range c.Result[axis] {
		dst = c.appendPicked(dst, values, size, axis+1, at+i*c.Strides[axis])
	}
	return dst
}

// counting is a source that does not lend its bytes, and counts those that are read.
type counting struct {
	blob.Blob
	read *atomic.Int64
}

func (c counting) ReadAt(p []byte, off int64) (int, error) {
	c.read.Add(int64(len(p)))
	return c.Blob.ReadAt(p, off)
}

func randomBytes(size int64) blob.Bytes {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // which never fails
	return data
}

func TestIndexPicksWhatNumPyDoes(t *testing.T) {
	var cases []pickCase
	if err := json.Unmarshal(mt.ReadFile(t, "testdata/subscripts.json"), &cases); err != nil || len(cases) == 0 {
		t.Fatal(err)
	}
	data := randomBytes(codec.C128.Size(7 * 7 * 7 * 768))
	for number, typ := range codec.All() {
		t.Run(typ.Name, func(t *testing.T) {
			t.Parallel()
			for i, c := range cases {
				elements, _ := tensor.CheckShape(c.Shape)
				var stored blob.Blob = data[:typ.Size(elements)]
				if (i+number)%2 == 0 {
					stored = counting{stored, new(atomic.Int64)}
				}
				c.check(t, tensor.New("w", typ, c.Shape, stored), (i+number)%16 < 2)
			}
		})
	}
}

func (c pickCase) check(t *testing.T, source *tensor.Tensor, atAllOffsets bool) {
	picked, err := ops.Index(source, c.Subscripts)
	if (err != nil) != c.Refused {
		t.Fatalf("%v%s: error %v", c.Shape, c.Subscripts, err)
	}
	if c.Refused {
		return
	}
	all, _ := source.Values()
	values, _ := blob.ReadAll(all)
	got, _ := picked.Values()
	contents, err := blob.ReadAll(got)
	if atAllOffsets {
		contents = mt.Contents(t, got)
	}
	want := c.appendPicked(nil, values, all.Type.BlockBytes, 0, c.First)
	if err != nil || !slices.Equal(picked.Shape, c.Result) || got.Type != all.Type || !bytes.Equal(contents, want) {
		t.Fatalf("%v%s: %s %v differs from NumPy's %v (error: %v)",
			c.Shape, c.Subscripts, got.Type.Name, picked.Shape, c.Result, err)
	}
}

func TestIndexReadsOnlyItsBlocks(t *testing.T) {
	q4K, _ := codec.ByName("Q4_K")
	shape := []int64{8, 64, 256 * 128}
	stored := randomBytes(q4K.Size(8 * 64 * 256 * 128))
	for subscripts, blocks := range map[string]int64{
		"[5]": 64 * 128, "[5,9,0:8]": 1, "[5,9,255:257]": 2, "[...,-1]": 8 * 64,
		"[::-2,3,512:256:-1]": 4 * 2, "[3:3]": 0,
	} {
		source := counting{stored, new(atomic.Int64)}
		picked, err := ops.Index(tensor.New("w", q4K, shape, source), subscripts)
		if err != nil || source.read.Load() != 0 {
			t.Fatalf("%s read at once, or failed: %v", subscripts, err)
		}
		values, _ := picked.Values()
		if _, err := blob.ReadAll(values); err != nil || source.read.Load() != blocks*int64(q4K.BlockBytes) {
			t.Errorf("%s read %d bytes for %d blocks (error: %v)", subscripts, source.read.Load(), blocks, err)
		}
	}
}

func TestIndexSaysWhatIsWrong(t *testing.T) {
	w := tensor.New("w", codec.F32, []int64{2, 3}, blob.Zeros(24))
	for subscripts, want := range map[string]string{
		"[2]":                                 "index 2 is out of bounds for axis 0 of length 2",
		"[0][-4]":                             `[-4] of tensor "w", of shape [3]: index -4`,
		"[0,0,0]":                             "too many indexes",
		"[]":                                  `"" is not an integer`,
		"[1.5]":                               `"1.5" is not an integer`,
		"[0:1:1:1]":                           `"1:1" is not an integer`,
		"[[0,1]]":                             "lists of indexes",
		"[0":                                  "square brackets",
		"[0]x":                                "square brackets",
		"[::0]":                               "zero",
		"[..., ...]":                          "only one",
		"[:" + strings.Repeat("9", 30) + "x]": "is not an integer",
		"[" + strings.Repeat("None,", tensor.MaxRank) + "]": "rank",
	} {
		if _, err := ops.Index(w, subscripts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", subscripts, err, want)
		}
	}
}

func FuzzIndex(f *testing.F) {
	for _, seed := range []string{"[1, ::-3]", "[..., None, 31:65:2][0]", "[-9:99999999999999999999,]"} {
		f.Add(seed)
	}
	q8, _ := codec.ByName("Q8_0")
	w := tensor.New("w", q8, []int64{3, 4, 96}, randomBytes(q8.Size(3*4*96)))
	f.Fuzz(func(t *testing.T, subscripts string) {
		picked, err := ops.Index(w, subscripts)
		if err != nil {
			return
		}
		values, _ := picked.Values()
		if got := int64(len(mt.Contents(t, values))); got != 4*picked.Elements() || picked.Elements() > w.Elements() {
			t.Errorf("%d bytes for the shape %v", got, picked.Shape)
		}
	})
}
