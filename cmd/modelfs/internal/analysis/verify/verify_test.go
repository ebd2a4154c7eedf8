package verify

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

const rows, columns = 64, 256

// A holed blob has a hole under each run of zeros, but for the overhang at the run's start.
type holed struct {
	blob.Bytes
	overhang int64
}

func (h holed) Holes(off, size int64) (holes int64) {
	for _, run := range findZeroRuns(h.Bytes, 0) {
		if run.size() >= minRun {
			holes += max(min(run.end, off+size)-max(run.start+h.overhang, off), 0)
		}
	}
	return holes
}

// matrix returns F32 weights that are zero where isZero says so.
func matrix(name string, isZero func(row, column int) bool) *tensor.Tensor {
	random := rand.New(rand.NewPCG(1, 2))
	values := make([]float32, rows*columns)
	for i := range values {
		if !isZero(i/columns, i%columns) {
			values[i] = float32(random.NormFloat64())
		}
	}
	return tensor.New(name, codec.F32, []int64{rows, columns}, blob.Bytes(codec.Bytes(values)))
}

// between is for matrix, and takes flat indexes.
func between(first, end int) func(row, column int) bool {
	return func(row, column int) bool { return first <= row*columns+column && row*columns+column < end }
}

func dense(name string) *tensor.Tensor { return matrix(name, between(0, 0)) }

func zeros(name string) *tensor.Tensor { return matrix(name, between(0, rows*columns)) }

func vector(t *tensor.Tensor) *tensor.Tensor {
	return tensor.New(t.Name, codec.F32, []int64{rows * columns}, t.Raw)
}

// widened gives a matrix rows of 2048 values, which have room for a run.
func widened(t *tensor.Tensor) *tensor.Tensor {
	return tensor.New(t.Name, codec.F32, []int64{rows * columns / 2048, 2048}, t.Raw)
}

func integers(t *tensor.Tensor) *tensor.Tensor { return tensor.New(t.Name, codec.I32, t.Shape, t.Raw) }

// grouped returns a weight that has the values of t, and is stored as the given codes and a scale.
func grouped(t *tensor.Tensor, codes []byte) *tensor.Tensor {
	t.Raw, t.Extra = blob.Bytes(codes), []blob.Blob{blob.Bytes("s")}
	return t
}

func several(n int, kind func(name string) *tensor.Tensor) (tensors []*tensor.Tensor) {
	for i := range n {
		tensors = append(tensors, kind(fmt.Sprint("t", i)))
	}
	return tensors
}

// unwritten returns the names of the tensors that are reported.
func unwritten(tensors []*tensor.Tensor) string {
	var names []string
	for _, r := range Tensors(new(term.Progress), &tensor.Container{Tensors: tensors}, tensors) {
		if r.Damaged() {
			names = append(names, r.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestWhichZerosAreUnwritten(t *testing.T) {
	type list = []*tensor.Tensor
	const all = rows * columns
	const four, eight = "t0 t1 t2 t3", "t0 t1 t2 t3 t4 t5 t6 t7"
	zeroVector := func(name string) *tensor.Tensor { return vector(zeros(name)) }
	zeroBlocks := func(name string) *tensor.Tensor {
		q8, _ := codec.ByName("Q8_0")
		return tensor.New(name, q8, []int64{2, 32}, blob.Zeros(68))
	}
	zerosNamed := func(n int, format string) list {
		return several(n, func(name string) *tensor.Tensor { return zeros(fmt.Sprintf(format, name)) })
	}
	random := rand.New(rand.NewPCG(3, 4))
	for _, c := range []struct {
		name    string
		tensors list
		// What is reported if the zeros are stored, overhang their holes, or fit them.
		filled, overhanging, fitting string
	}{
		{"a gap in the middle", list{matrix("w", between(1000, 5000))}, "w", "w", "w"},
		{"a gap with one edge between rows", list{matrix("w", between(4*columns, 5000))}, "w", "w", "w"},
		{"a gap from the first row on", list{matrix("w", between(100, all))}, "w", "w", "w"},
		{"a gap in embeddings", list{matrix("wte", between(1000, 5000))}, "wte", "wte", "wte"},
		{"a padded vector", list{vector(matrix("w", between(1000, all)))}, "", "", "w"},
		{"a gap in integers", list{integers(matrix("w", between(1000, 5000)))}, "", "w", "w"},
		{"a gap within a long row", list{widened(matrix("w", between(4400, 5800)))}, "", "w", "w"},
		{"a long row that is padded", list{widened(matrix("w", between(4400, 6144)))}, "", "", ""},
		{"a short run", list{matrix("w", between(1000, 2000))}, "", "", ""},
		{"a gap that starts in the last row", list{matrix("v", between(all-100, all)), zeroVector("w")},
			"v w", "v w", "v w"},
		{"unused tokens", list{matrix("embed_tokens.weight", between(40*columns, all))}, "", "", ""},
		{"pruned rows", list{matrix("w", between(4*columns, 40*columns))}, "", "", "w"},
		{"a matrix that starts as zeros", list{zeros("o_proj.weight")}, "", "", "o_proj.weight"},
		{"a norm that is centred on zero", list{zeroVector("norm.weight")}, "", "", ""},
		{"padded rows and columns", list{matrix("emb", func(r, c int) bool { return r > 40 || c > 200 })}, "", "", ""},
		{"a triangle", list{matrix("w", func(r, c int) bool { return c > r })}, "", "", ""},
		{"sparse data", list{matrix("w", func(r, _ int) bool { return r%16 < 8 || random.IntN(20) > 0 })},
			"", "", ""},
		{"zero integers", list{integers(zeros("w"))}, "", "", ""},
		{"zero blocks", list{zeroBlocks("w")}, "w", "w", "w"},
		{"a quantized fresh adapter", list{zeroBlocks("blk.0.attn_q.weight.lora_b")}, "", "", ""},
		{"zero codes", list{grouped(dense("w"), make([]byte, 1000))}, "w", "w", "w"},
		{"some zero codes", list{grouped(dense("w"), append(make([]byte, 9000), 1))}, "", "w", "w"},
		{"a layer", slices.Concat(several(8, zeros), several(9, dense)), eight, eight, eight},
		{"all the norms", slices.Concat(several(8, zeroVector), several(9, dense)), "", "", ""},
		{"most of a small model", several(4, zeroVector), four, four, four},
		{"a fresh ControlNet", zerosNamed(9, "controlnet_%s"), "", "", ""},
		{"a fresh optimizer", zerosNamed(9, "%s.weight.m"), "", "", ""},
		{"a fresh adapter of any method", zerosNamed(9, "base_model.model.%s.miss_block"), "", "", ""},
		{"an adapter that was cut", list{matrix("v", between(all-100, all)), zeros("base_model.model.w")},
			"v base_model.model.w", "v base_model.model.w", "v base_model.model.w"},
		{"LoRA's first factor", list{zeros("q.lora_A.weight")}, "", "q.lora_A.weight", "q.lora_A.weight"},
	} {
		tensors := slices.Concat(c.tensors, list{dense("last")})
		if got := unwritten(tensors); got != c.filled {
			t.Errorf("%s, as zeros: got %q, want %q", c.name, got, c.filled)
		}
		for overhang, want := range map[int64]string{100: c.overhanging, 0: c.fitting} {
			if got := unwritten(withHoles(overhang, tensors...)); got != want {
				t.Errorf("%s, as holes with an overhang of %d: got %q, want %q", c.name, overhang, got, want)
			}
		}
	}
}

func withHoles(overhang int64, tensors ...*tensor.Tensor) []*tensor.Tensor {
	for _, t := range tensors {
		stored, _ := blob.ReadAll(t.Raw)
		t.Raw = holed{stored, overhang}
		if data, _ := t.Data(); len(t.Extra) == 0 {
			*t = *tensor.New(t.Name, data.Type, t.Shape, t.Raw)
		}
	}
	return tensors
}

func TestHolesAreJudgedByTheWholeModel(t *testing.T) {
	pruned := func(name string) *tensor.Tensor { return matrix(name, between(4*columns, 40*columns)) }
	for _, c := range []struct {
		name                 string
		overhanging, fitting []*tensor.Tensor
		want                 string
	}{
		{"rows that fit their hole by chance", several(1, pruned), []*tensor.Tensor{pruned("w")}, ""},
		{"a cut is no sign of a sparse copy",
			[]*tensor.Tensor{matrix("v", between(1000, 5000))}, []*tensor.Tensor{pruned("w")}, "v w"},
		{"one matrix at the end", []*tensor.Tensor{dense("v"), zeros("w")}, nil, ""},
		{"two at the end", []*tensor.Tensor{dense("u"), zeros("v")}, []*tensor.Tensor{zeros("w")}, "v w"},
	} {
		got := unwritten(append(withHoles(100, c.overhanging...), withHoles(0, c.fitting...)...))
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

// A halfHoled blob is short, and a hole starts in its middle.
type halfHoled struct{ blob.Blob }

func (halfHoled) Holes(_, size int64) int64 { return size / 2 }

func TestAShortTensorMayBeTheOverhang(t *testing.T) {
	bias := tensor.New("bias", codec.F32, []int64{columns}, halfHoled{blob.Zeros(4 * columns)})
	if got := unwritten(append([]*tensor.Tensor{dense("v"), bias}, withHoles(0, zeros("w"))...)); got != "" {
		t.Errorf("got %s", got)
	}
}

func TestAnAdapterOfZerosAloneIsUnwritten(t *testing.T) {
	factor := func(name string) *tensor.Tensor { return zeros("base_model.model." + name + ".lora_A.weight") }
	if got := strings.Fields(unwritten(several(4, factor))); len(got) != 4 {
		t.Errorf("got %s", got)
	}
}

func TestACRCVouchesForZeros(t *testing.T) {
	tensors := several(9, zeros)
	for _, zeros := range tensors {
		zeros.Raw = blob.WithCRC(zeros.Raw, zeros.Name, crc32.ChecksumIEEE(make([]byte, zeros.Raw.Size())))
	}
	if got := unwritten(tensors); got != "" {
		t.Errorf("got %s", got)
	}
}

func TestWhatCannotBeDecodedIsCheckedAsFarAsItCanBe(t *testing.T) {
	unknown := errors.New("unknown")
	opaque := func(name string) *tensor.Tensor {
		return tensor.Opaque(name, "", []int64{rows, columns}, blob.Zeros(100), unknown)
	}
	if got := unwritten(several(4, opaque)); got != "t0 t1 t2 t3" {
		t.Errorf("of tensors that are zero bytes, got %q", got)
	}
	codes := tensor.New("w", codec.F32, []int64{1}, blob.Bytes(codec.Bytes([]float32{float32(math.NaN())})))
	unscaled := tensor.Opaque("w", codes.DType, codes.Shape, codes.Raw, unknown)
	unscaled.Members = []*tensor.Tensor{codes}
	if got := unwritten([]*tensor.Tensor{unscaled}); got != "w" {
		t.Errorf("of codes that hold a NaN, got %q", got)
	}
}

func TestRunsAreFoundHoweverTheDataIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 200 {
		var data []byte
		var want []span
		for range 1 + random.IntN(8) {
			size := []int{1, 300, minRun - 1, minRun, 3*minRun + 7}[random.IntN(5)]
			run := span{int64(len(data)), int64(len(data) + size)}
			if run.size() >= minRun {
				want = append(want, run)
			}
			others := bytes.Repeat([]byte{1}, 1+random.IntN(2)*random.IntN(9000))
			data = slices.Concat(data, make([]byte, size), others)
		}
		data = data[:len(data)-random.IntN(2)]
		var got []span
		step := 1 + random.IntN(4*minRun)
		for at := 0; at < len(data); at += step {
			got = joinRuns(got, findZeroRuns(data[at:min(at+step, len(data))], int64(at)))
		}
		got = slices.DeleteFunc(got, func(run span) bool { return run.size() < minRun })
		if !slices.Equal(got, want) {
			t.Fatalf("in pieces of %d: got %v, want %v", step, got, want)
		}
	}
}
