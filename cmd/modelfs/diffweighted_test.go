package main

import (
	"encoding/json"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/x448/float16"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func f16Tensor(name string, shape []uint64, values ...float32) mt.GGUFTensor {
	halves := make([]uint16, len(values))
	for i, value := range values {
		halves[i] = float16.Fromfloat32(value).Bits()
	}
	return mt.GGUFTensor{Name: name, Shape: shape, TypeID: 1, Data: mt.LittleEndian(halves)}
}

// importanceOf returns an imatrix's two tensors for a weight, with a count for each expert.
func importanceOf(name string, counts []float32, sums ...float32) []mt.GGUFTensor {
	experts := uint64(len(counts))
	return []mt.GGUFTensor{
		{Name: name + ".in_sum2", Shape: []uint64{experts, uint64(len(sums)) / experts}, Data: mt.LittleEndian(sums)},
		{Name: name + ".counts", Shape: []uint64{experts, 1}, Data: mt.LittleEndian(counts)},
	}
}

func tempImportances(t *testing.T, entries ...[]mt.GGUFTensor) string {
	return tempFile(t, "imatrix.gguf", mt.GGUF{Tensors: slices.Concat(entries...), Keys: []mt.Key{
		{Name: "imatrix.datasets", Value: []string{"text"}}, {Name: "imatrix.chunk_count", Value: uint32(1)},
	}}.Bytes())
}

type weightedRow struct {
	Shape    []uint64  `json:"shape_a"`
	Weighted float64   `json:"weighted_rel_l2"`
	Experts  []float64 `json:"experts"`
	Bytes    float64   `json:"bytes"`
	Added    float64   `json:"added_bytes"`
	PerByte  float64   `json:"per_byte"`
}

func (r weightedRow) figures() []float64 {
	return append([]float64{r.Weighted, r.Bytes, r.Added, r.PerByte}, r.Experts...)
}

// formulaModels builds the models and the imatrix of scripts/fixtures/weighted.py.
func formulaModels(t *testing.T, rows map[string]weightedRow) (a, b, imatrix string) {
	var before, after []mt.GGUFTensor
	var entries [][]mt.GGUFTensor
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		shape := rows[name].Shape
		stack := append([]uint64{1}, shape...)[len(shape)-2:]
		experts, columns := int(stack[0]), int(stack[2])
		var x, y, sums, counts []float32
		for i := range experts * int(stack[1]) * columns {
			x = append(x, float32(i*7919%251-125)/64)
			y = append(y, x[i]+float32((i*i%13-6)*(1+i%columns%3))/256)
		}
		for j := range experts * columns {
			root := float32(j * j % 17)
			sums = append(sums, root*root*root)
		}
		for expert := range experts {
			counts = append(counts, float32(2-expert%3))
		}
		before = append(before, mt.GGUFTensor{Name: name, Shape: shape, Data: mt.LittleEndian(x)})
		after = append(after, f16Tensor(name, shape, y...))
		if name != "token_embd.weight" {
			entries = append(entries, importanceOf(name, counts, sums...))
		}
	}
	return tempGGUF(t, "m", before...), tempGGUF(t, "m", after...), tempImportances(t, entries...)
}

func TestWeightedErrorsAreNumPys(t *testing.T) {
	var want, got struct{ Tensors, Groups map[string]weightedRow }
	noErrors(t, json.Unmarshal(mt.ReadFile(t, "testdata/weighted.json"), &want))
	a, b, imatrix := formulaModels(t, want.Tensors)
	outputs := map[string]bool{}
	var output string
	for cores, level := range map[string]string{"1": "portable", "2": "avx2", "7": "avx512"} {
		t.Setenv("GOMAXPROCS", cores)
		t.Setenv("MODELFS_CPU", level)
		output = mounttest.Run(t, "diff", a, b, "--imatrix", imatrix, "--upgrade=f32", "--by=role", "--json").Stdout
		outputs[output] = true
	}
	if len(outputs) != 1 {
		t.Errorf("the output depends on the processor: %v", outputs)
	}
	noErrors(t, json.Unmarshal([]byte(output), &got))
	maps.Copy(want.Tensors, want.Groups)
	maps.Copy(got.Tensors, got.Groups)
	near := func(x, y float64) bool { return math.Abs(x-y) <= 1e-12*y }
	for name, row := range want.Tensors {
		if !slices.EqualFunc(got.Tensors[name].figures(), row.figures(), near) {
			t.Errorf("%s: got %+v, want %+v", name, got.Tensors[name], row)
		}
	}

	plain := mounttest.Run(t, "diff", a, b, "--json")
	wantJSON(t, mounttest.Run(t, "diff", a, b, "--imatrix", imatrix, "--json"), exitFound, plain.Stdout)
	if text := mounttest.Run(t, "diff", a, b).Stdout; strings.Contains(text, "BYTES") {
		t.Errorf("the plain table has a new column:\n%s", text)
	}
	experts := want.Tensors["blk.1.ffn_up_exps.weight"].Experts
	wantOutput(t, mounttest.Run(t, "diff", a, b, "--imatrix", imatrix, "blk.1.ffn*"), exitFound,
		"worst expert "+"0123"[slices.Index(experts, slices.Max(experts)):][:1])
}

// The converter renames attn_q and permutes its rows, which must not change its figures.
func TestAnOriginalIsWeightedAsItsConversion(t *testing.T) {
	const name, rows, columns = "blk.0.attn_q.weight", 32, 16
	values, sums := make([]float32, rows*columns), make([]float32, columns)
	for i := range values {
		values[i], sums[i%columns] = float32(i%29)/32, float32(i%5)
	}
	other := tempGGUF(t, "m", f16Tensor(name, []uint64{rows, columns}, values...))
	imatrix := tempImportances(t, importanceOf(name, []float32{1}, sums...))
	original, converted := hfFamilies+"llama", hfFamilies+"llama.gguf"
	changed := filepath.Join(t.TempDir(), "changed.gguf")
	wantOutput(t, mounttest.Run(t, "pack", converted, changed, "--take", name+"="+other), exitFine)
	weighted := func(a string) float64 {
		var got struct{ Tensors map[string]weightedRow }
		result := mounttest.Run(t, "diff", a, changed, name, "--imatrix", imatrix, "--json")
		noErrors(t, json.Unmarshal([]byte(result.Stdout), &got))
		return got.Tensors[name].Weighted
	}
	if got, want := weighted(original), weighted(converted); got != want || want == 0 {
		t.Errorf("got %v, want %v", got, want)
	}
}

// rankedModels returns the arguments of a diff whose figures can be checked by hand:
//
//	          rel L2  weighted  bytes  added as F32
//	h.10.big  0.6     1         8      8
//	h.2.loud  0.8     0         4      4
//	h.2.tiny  0.6     0.75      4      4
//	head      0.3     no entry  4      4
//	h.10.full 0.8     0.8       8      none
func rankedModels(t *testing.T) []string {
	row, rows := []uint64{1, 2}, []uint64{2, 2}
	full, norm := mt.F32Tensor("h.10.full", 3, 0), mt.F32Tensor("h.2.norm", 1)
	full.Shape = row
	a := tempGGUF(t, "m", f16Tensor("h.10.big", rows, 3, 4, 3, 4), f16Tensor("h.2.loud", row, 3, 4),
		f16Tensor("h.2.tiny", row, 3, 4), f16Tensor("head", row, 3, 4), f16Tensor("h.10.full", row, 3, 4), norm)
	b := tempGGUF(t, "m", f16Tensor("h.10.big", rows, 0, 4, 0, 4), f16Tensor("h.2.loud", row, 3, 0),
		f16Tensor("h.2.tiny", row, 3, 1), f16Tensor("head", row, 1.5, 4), full, norm)
	once := []float32{1}
	return []string{"diff", a, b, "--imatrix", tempImportances(t,
		importanceOf("h.10.big", once, 1, 0), importanceOf("h.2.loud", once, 1, 0),
		importanceOf("h.2.tiny", once, 0, 1), importanceOf("h.10.full", once, 1, 1))}
}

func runWith(t *testing.T, args []string, flags string) mounttest.Result {
	return mounttest.Run(t, slices.Concat(args, strings.Fields(flags))...)
}

func TestDiffRanksUpgrades(t *testing.T) {
	diff := rankedModels(t)
	for flags, want := range map[string]string{
		"":                                       "h.2.loud h.2.tiny h.10.big h.10.full head",
		"--all h.2.*":                            "h.2.loud h.2.norm h.2.tiny",
		"--top 5":                                "h.10.big h.10.full h.2.tiny head h.2.loud",
		"--sort bytes --top 2":                   "h.10.big h.10.full",
		"--upgrade F32":                          "h.2.tiny h.10.big head h.2.loud",
		"--upgrade F32 --budget 12":              "h.2.tiny h.10.big",
		"--upgrade F32 --budget 11B":             "h.2.tiny head",
		"--upgrade F32 --budget 4 --sort rel_l2": "h.2.loud",
		"--upgrade F32 --budget 0":               "",
		"--upgrade Q8_0":                         "",
	} {
		result := runWith(t, diff, flags+" --names")
		if got := strings.Join(strings.Fields(result.Stdout), " "); got != want || result.Status != exitFound {
			t.Errorf("%s: got %+v, want %s", flags, result, want)
		}
	}
	for flags, lacksHead := range map[string]bool{"--names": true, "--names h.*": false} {
		if said := runWith(t, diff, flags).Stderr; strings.Contains(said, "imatrix lacks") != lacksHead {
			t.Errorf("%s: said %q", flags, said)
		}
	}
	wantOutput(t, runWith(t, diff, "--upgrade F32"), exitFound, "CHANGED BYTES WEIGHTED ADDED PER BYTE",
		"4 0.300 4 0.0225 not in the imatrix", "8 0.800 - - 6 tensors", "would add 20 B to 32 B")
	wantJSON(t, runWith(t, diff, "--json"), exitFound, `{"totals": {"bytes": 32, "not_in_imatrix": 1}, "tensors": {
		"head": {"in_imatrix": false, "weighted_rel_l2": 0.3}, "h.2.tiny": {"in_imatrix": true}}}`)

	plot := filepath.Join(t.TempDir(), "plot.svg")
	for flags, labels := range map[string][]string{
		"": {"imatrix-weighted error", ">full<"}, "--upgrade F32": {"per byte added by F32", ">0.141<"},
	} {
		runWith(t, diff, flags+" --plot "+plot)
		wantOutput(t, mounttest.Result{Stdout: string(mt.ReadFile(t, plot))}, exitFine, labels...)
	}
}

func TestDiffSumsUpGroups(t *testing.T) {
	plain := rankedModels(t)[:3]
	wantOutput(t, runWith(t, plain, "--by layer"), exitFound,
		"BYTES - 1 1 0.300", " 4 h.2 3 2 0.707 2.50 4.00 ", " 12 h.10 2 2 ")
	wantOutput(t, runWith(t, plain, "--by role --top 1"), exitFound, "BYTES loud 1 1 0.800", "… and 5 more")
	wantJSON(t, runWith(t, plain, "--by dtype --json"), exitFound, `{"groups": {
		"F16": {"tensors": 4, "bytes": 20},
		"F32": {"tensors": 2, "changed_tensors": 1, "rel_l2": 0.8, "bytes": 12}}}`)
	a, b := tempGGUF(t, "m", unknownTensor("w", 200)), tempGGUF(t, "m", unknownTensor("w", 201))
	wantJSON(t, mounttest.Run(t, "diff", a, b, "--by=role", "--json"), exitFound, `{"groups": {"w": {"rel_l2": null}}}`)
}

func TestWeightedDiffOfBadInput(t *testing.T) {
	diff, once := rankedModels(t), []float32{1}
	plain := diff[:3]
	for flags, cause := range map[string]string{
		"--imatrix " + tempImportances(t, importanceOf("h.11.big", once, 1, 1)):    `"h.11.big"`,
		"--imatrix " + tempImportances(t, importanceOf("h.10.big", once, 1, 1, 1)): `"h.10.big"`,
		"--imatrix " + diff[1]: "llama-imatrix did not write it",

		"--imatrix=": "--imatrix FILE", "--sort weighted": "--imatrix FILE", "--imatrix absent": "absent",
		"--budget 1": "--upgrade", "--sort per_byte": "--upgrade", "--upgrade Q4_K_M": "Q4_K,",
		"--budget 1,5GB": "200MB", "--by size": "role", "--names --json": "not both", "--names --by role": "not both",
	} {
		wantRefusal(t, runWith(t, plain, flags), cause)
	}
	result := runWith(t, plain, "--imatrix "+tempImportances(t, importanceOf("head", once, 1, nan32)))
	wantOutput(t, result, exitTrouble, "unreadable head the imatrix has NaN")

	asPlot := tempFile(t, "imatrix.png", mt.ReadFile(t, diff[4]))
	wantRefusal(t, runWith(t, plain, "--imatrix "+asPlot+" --plot "+asPlot), "is the imatrix")

	a, b := tempGGUF(t, "m", mt.F32Tensor("w", 1, 2)), tempGGUF(t, "m", mt.F32Tensor("w", 1, nan32))
	imatrix := tempImportances(t, importanceOf("w", once, 1, 0))
	wantJSON(t, mounttest.Run(t, "diff", a, b, "--imatrix", imatrix, "--json"), exitFound,
		`{"tensors": {"w": {"weighted_rel_l2": "Infinity"}}}`)
}
