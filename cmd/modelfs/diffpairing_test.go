package main

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

// namedModel has a tensor for each name, whose value is the name's last byte.
func namedModel(t *testing.T, names string) string {
	var tensors []mt.GGUFTensor
	for name := range strings.FieldsSeq(names) {
		tensors = append(tensors, mt.F32Tensor(name, float32(name[len(name)-1])))
	}
	return tempGGUF(t, "m", tensors...)
}

func shaped(tensor mt.GGUFTensor, shape ...uint64) mt.GGUFTensor {
	tensor.Shape = shape
	return tensor
}

func TestDiffIgnoresAPrefixOfOneSide(t *testing.T) {
	for _, c := range []struct {
		a, b, says string
		status     int
	}{
		{"x.u x.v", "module.x.u module.x.v", `Only B has "module." in its names`, exitFine},
		{"_orig_mod.u _orig_mod.v", "module.u module.v", `Only A has "_orig_mod."`, exitFine},
		{"m._orig_mod.u m.v", "m.u m.v", "2 same", exitFine},
		{"state_dict.module.net.u state_dict.module.net.v", "u v", `Only A has "state_dict.net."`, exitFine},
		{"bert.u bert.v cls.w", "u v", "3 tensors: 2 same, 1 only in A.", exitFound},
		{"model.u model.v head.w", "u v head.w", "3 tensors: 3 same.", exitFine},
		// One tensor that was renamed, two candidates, two prefixes that may mean something, and a clash.
		{"enc.u v w", "u v w", "1 only in A, 1 only in B", exitFound},
		{"ema.u model.u", "u", "2 only in A, 1 only in B", exitFound},
		{"encoder.u", "decoder.u", "1 only in A, 1 only in B", exitFound},
		{"module.u module.v u", "u v", "1 same, 2 only in A, 1 only in B", exitFound},
	} {
		wantOutput(t, mounttest.Run(t, "diff", namedModel(t, c.a), namedModel(t, c.b)), c.status, c.says)
	}
	tuned := tempGGUF(t, "m", mt.F32Tensor("module.u", 2*'u'))
	wantJSON(t, mounttest.Run(t, "diff", "--json", namedModel(t, "u"), tuned, "u"), exitFound,
		`{"ignored_prefixes": {"a": [], "b": ["module."]}, "tensors": {"u": {"rel_l2": 1}}}`)
}

func TestDiffComparesTheRowsThatAResizedTensorKept(t *testing.T) {
	f32 := mt.F32Tensor
	a := tempGGUF(t, "m",
		shaped(f32("embed", 1, 2, 3, 4), 2, 2), shaped(f32("head", 0, 0, 3, 4, 9, 9), 3, 2),
		shaped(f32("wider", 1, 2), 2, 1))
	b := tempGGUF(t, "m",
		shaped(f32("embed", 1, 2, 3, 4, 5, 6), 3, 2), shaped(f32("head", 0, 0, 3, 0), 2, 2),
		shaped(f32("wider", 1, 2), 1, 2))
	wantOutput(t, mounttest.Run(t, "diff", a, b, "--tolerance=1"), exitFound,
		"F32 [2, 2] → F32 [3, 2]; 2 shared rows: same", "2 shared rows: rel L2 0.800, max abs 4.00, 25.0% changed",
		"F32 [2, 1] → F32 [1, 2] 3 tensors: 3 of another shape.")
	wantJSON(t, mounttest.Run(t, "diff", "--json", a, b, "--axis=0"), exitFound, `{"tensors": {
		"embed": {"status": "shape", "rel_l2": null, "shared_rows": {"status": "same", "shape_a": [2, 2]}},
		"head": {"shared_rows": {"rel_l2": 0.8, "max_abs_index": [1, 1], "along_axis": {"ranges": [[1, 2]]}}}}}`)
}

func TestDiffNamesTheEntriesThatChanged(t *testing.T) {
	// Rows of this length start anywhere within the pieces and tiles that values are compared in.
	const experts, rows, columns, idI64 = 12, 7, 5003, 27
	before, after := make([]float32, experts*rows*columns), make([]float32, experts*rows*columns)
	before[5], after[5] = nan32, -nan32
	for _, at := range [][3]int{{2, 6, columns - 1}, {3, 0, 0}, {4, 0, 17}, {10, 3, 0}} {
		after[(at[0]*rows+at[1])*columns+at[2]] = 1
	}
	model := func(values []float32, id int64) string {
		ids := mt.GGUFTensor{Name: "ids", Shape: []uint64{2}, TypeID: idI64}
		ids.Data = mt.LittleEndian([]int64{1 << 60, id})
		return tempGGUF(t, "m", shaped(mt.F32Tensor("exps", values...), experts, rows, columns), ids)
	}
	a, b := model(before, 1<<60), model(after, 1<<60+1)
	for axis, want := range map[string]string{
		"0": "exps 4 12 2-4, 10 ids 1 2 1 2 tensors", "1": "exps 3 7 0, 3, 6 2 tensors",
		"-1": "exps 3 5,003 0, 17, 5002 ids",
	} {
		wantOutput(t, mounttest.Run(t, "diff", a, b, "--axis="+axis), exitFound, want)
	}
	wantJSON(t, mounttest.Run(t, "diff", "--json", a, b, "--axis=0"), exitFound,
		`{"tensors": {"exps": {"along_axis": {"count": 4, "ranges": [[2, 5], [10, 11]]}}}}`)
}

func TestTablesCountAsPeopleDo(t *testing.T) {
	a := namedModel(t, "blk.10.u blk.2.u")
	b := tempGGUF(t, "m", mt.F32Tensor("blk.10.u", nan32), mt.F32Tensor("blk.2.u", nan32))
	run := folderOf(t, map[string][]byte{"blk.10/m.gguf": ggufOf(1), "blk.2/m.gguf": ggufOf(1)})
	for _, args := range [][]string{
		{"ls", a}, {"stats", a}, {"diff", a, b}, {"diff", a, b, "--by=layer"}, {"diff", a, b, "--json", "--sort=name"},
		{"verify", b}, {"ls", run}, {"verify", run}, {"diff", run, run},
	} {
		out := mounttest.Run(t, args...).Stdout
		if at := strings.Index(out, "blk.2"); at < 0 || at > strings.Index(out, "blk.10") {
			t.Errorf("%v gives\n%s", args, out)
		}
	}
	for _, command := range []string{"ls", "stats", "hash"} {
		out := mounttest.Output(t, command, "--json", a)
		if strings.Index(out, "blk.2") < strings.Index(out, "blk.10") {
			t.Errorf("the JSON of %s has changed its order:\n%s", command, out)
		}
	}
}

func TestAPlotTellsItsSidesApart(t *testing.T) {
	digestA, digestB := strings.Repeat("a", 40), strings.Repeat("b", 40)
	for _, c := range [][4]string{
		{"/m/f16.gguf", "/tmp/q4.gguf", "f16.gguf", "q4.gguf"},
		{"/r/step-5/m.pt", "/r/step-9/m.pt", "step-5/m.pt", "step-9/m.pt"},
		{"/r/base/unet/", "/r/tuned/unet", "base/unet", "tuned/unet"},
		{"/x/snapshots/" + digestA + "/m.pt", "/y/snapshots/" + digestB + "/m.pt", "x/…/m.pt", "y/…/m.pt"},
		{"/x/" + digestA, "/x/" + digestB, digestA, digestB},
		{"/m.pt", "/m.pt", "m.pt", "m.pt"},
	} {
		if a, b := distinctNames(c[0], c[1]); a != c[2] || b != c[3] {
			t.Errorf("%s and %s are called %s and %s", c[0], c[1], a, b)
		}
	}
	run := folderOf(t, map[string][]byte{"base/m.gguf": ggufOf(1), "tuned/m.gguf": ggufOf(2)})
	plot := filepath.Join(t.TempDir(), "plot.svg")
	wantOutput(t, mounttest.Run(t, "diff", run+"/base/m.gguf", run+"/tuned/m.gguf", "--plot", plot), exitFound)
	if title := "tuned/m.gguf (B) against base/m.gguf (A)"; !bytes.Contains(mt.ReadFile(t, plot), []byte(title)) {
		t.Errorf("the plot lacks %q", title)
	}
}

func TestLsTakesGlobs(t *testing.T) {
	model := namedModel(t, "blk.0.u blk.1.u head")
	wantOutput(t, mounttest.Run(t, "ls", model, "*.1.*", "head"), exitFine, "STORED blk.1.u F32 [1] 4 B head")
	if out := mounttest.Output(t, "ls", "--json", filepath.Dir(model), "blk.*"); strings.Count(out, `"name"`) != 2 {
		t.Errorf("a folder gives %s", out)
	}
	wantOutput(t, mounttest.Run(t, "ls", model, namedModel(t, "u")), exitFine, "MODEL")
	wantRefusal(t, mounttest.Run(t, "ls", model, "typo.gguf"), `"typo.gguf"`, "no file or folder")
}

func TestStatsSortsAndLimits(t *testing.T) {
	f32 := mt.F32Tensor
	model := tempGGUF(t, "m", f32("t3", 5, 5, 5), f32("t1", -9, 1), f32("t2", 0, 7), f32("t0"), f32("t4", nan32, -6))
	for flags, want := range map[string]string{
		"": "01234", "--sort=file": "31204", "--top=3": "412", "--top=9": "41230", "--sort=min": "14230",
		"--sort=max --top=1": "2", "--sort=mean": "43120", "--sort=std --top=2": "12", "--sort=zeros --top=1": "2",
		"--sort=nan --top=1": "4", "--sort=count": "31240",
	} {
		out := mounttest.Output(t, append([]string{"stats", model}, strings.Fields(flags)...)...)
		var got string
		for line := range strings.Lines(out) {
			if line[0] == 't' {
				got += line[1:2]
			}
		}
		if got != want || len(want) < 5 && !strings.Contains(out, fmt.Sprintf("… and %d more", 5-len(want))) {
			t.Errorf("%q lists %s, want %s:\n%s", flags, got, want, out)
		}
	}
	wantRefusal(t, mounttest.Run(t, "stats", model, "--sort=size"), "max_abs")
	wantRefusal(t, mounttest.Run(t, "stats", model, "--top=-1"), "0 or more")
}

func TestDiffPairsAnExportWithItsOriginal(t *testing.T) {
	const fixtures = "../../formats/transform/exported/testdata/"
	for _, exporter := range []string{"script", "dynamo"} {
		original, export := fixtures+exporter+".safetensors", fixtures+exporter+".onnx"
		wantOutput(t, mounttest.Run(t, "diff", original, export), exitFine, "20 tensors: 20 same.")
		wantOutput(t, mounttest.Run(t, "diff", export, original), exitFine, "20 tensors: 20 same.")
		wantOutput(t, mounttest.Run(t, "diff", original, export, "--rename", "*=module.*"), exitFine, "20 same.")
		for _, drop := range []string{"--stored", "--drop=pooler.bias"} {
			packed := filepath.Join(t.TempDir(), "packed.safetensors")
			wantOutput(t, mounttest.Run(t, "pack", export, packed, drop), exitFine)
			if out := mounttest.Run(t, "diff", export, packed, "*").Stdout; strings.Contains(out, "only in B") {
				t.Errorf("what was packed from the export does not pair with it:\n%s", out)
			}
		}
		swapped := mounttest.Run(t, "diff", original, export, "--names", "--rename", "layers.0.key.weight=layers.0.was",
			"--rename", "layers.1.key.weight=layers.0.key.weight")
		if swapped.Status != exitFound || swapped.Stdout != "layers.0.key.weight\n" {
			t.Errorf("a weight in a wrong place gives %+v", swapped)
		}
	}
}
