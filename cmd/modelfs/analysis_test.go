package main

import (
	"archive/zip"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"modelfs/formats/codec"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func analysisFile(t *testing.T, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	noErrors(t, os.WriteFile(path, data, 0o644))
	return path
}

// analysisModel writes a GGUF file with the given general.name.
func analysisModel(t *testing.T, name string, tensors ...mt.GGUFTensor) string {
	t.Helper()
	return analysisFile(t, name+".gguf", mt.GGUF{Keys: []mt.Key{{Name: "general.name", Value: name}}, Tensors: tensors}.Bytes())
}

func analysisUnknown(name string, typeID uint32) mt.GGUFTensor {
	return mt.GGUFTensor{Name: name, Shape: []uint64{32}, TypeID: typeID, Data: make([]byte, 32)}
}

// wantAnalysis requires a status, and standard output that holds each of the texts.
func wantAnalysis(t *testing.T, result mounttest.Result, status int, texts ...string) {
	t.Helper()
	if result.Status != status {
		t.Errorf("want status %d, got %+v", status, result)
	}
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(result.Stdout), " "), text) {
			t.Errorf("the output lacks %q:\n%s", text, result.Stdout)
		}
	}
}

// wantAnalysisJSON requires a status, and JSON that has all the members of want.
func wantAnalysisJSON(t *testing.T, result mounttest.Result, status int, want string) {
	t.Helper()
	var got, part any
	noErrors(t, json.Unmarshal([]byte(result.Stdout), &got), json.Unmarshal([]byte(want), &part))
	if result.Status != status || !jsonHolds(got, part) {
		t.Errorf("got status %d and\n%s\nwant %d and\n%s", result.Status, result.Stdout, status, want)
	}
}

func jsonHolds(whole, part any) bool {
	object, _ := whole.(map[string]any)
	wanted, _ := part.(map[string]any)
	for key, value := range wanted {
		if member, ok := object[key]; !ok || !jsonHolds(member, value) {
			return false
		}
	}
	return len(wanted) > 0 || reflect.DeepEqual(whole, part)
}

var analysisNaN, analysisInf = float32(math.NaN()), float32(math.Inf(1))

func TestDiffReportsEachKindOfDifference(t *testing.T) {
	f32 := mt.F32Tensor
	a := analysisModel(t, "a", f32("same", 1, analysisNaN), f32("changed", 3, 4), f32("nan", 3, 4, 1), f32("zero", 0),
		f32("shape", 1), f32("gone", 1), analysisUnknown("unknown", 200), analysisUnknown("retyped", 200))
	b := analysisModel(t, "b", f32("new\x1b", 1), f32("same", 1, -analysisNaN), f32("changed", 3, 0), f32("nan", 3, 0, analysisNaN), f32("zero", 2),
		f32("shape", 1, 2), analysisUnknown("unknown", 200), analysisUnknown("retyped", 201))
	wantAnalysisJSON(t, mounttest.Run(t, "diff", "--json", a, b), exitFound, `{"differs": true, "tensors": {
		"same": {"status": "same", "rel_l2": 0, "rmse": 0, "max_abs": 0, "cosine": 1},
		"changed": {"status": "changed", "dtype_a": "F32", "rel_l2": 0.8, "rmse": 2.8284271247461903, "max_abs": 4, "max_abs_index": [1], "cosine": 0.6, "changed_share": 0.5},
		"nan": {"status": "changed", "rel_l2": "Infinity", "cosine": null, "max_abs_index": [2], "nonfinite": 1, "finite": {"rel_l2": 0.8}},
		"zero": {"rel_l2": "Infinity", "rmse": 2, "cosine": null},
		"shape": {"status": "shape", "shape_a": [1], "shape_b": [2], "rel_l2": null},
		"gone": {"status": "only_a"}, "new\u001b": {"status": "only_b"},
		"unknown": {"status": "same", "dtype_a": null}, "retyped": {"status": "changed", "rel_l2": null}},
		"metadata": {"general.name": {"a": "a", "b": "b"}},
		"totals": {"tensors": {"same": 2, "changed": 4, "shape": 1, "only_a": 1, "only_b": 1}, "changed_values": 4}}`)
	wantAnalysis(t, mounttest.Run(t, "diff", a, b), exitFound, "changed F32 F32 0.800 2.83 4.00 [1] 0.600000 50.0%", "NaN or Inf in 1 place",
		`only in B new\x1b F32 [1]`, "shape shape F32 [1] → F32 [2]", "cannot be decoded: type id 200", `general.name "a" → "b"`)

	for glob, status := range map[string]int{"changed": exitFine, "nan": exitFound, "zero": exitFound, "shape": exitFound, "gone": exitFound, "retyped": exitFound} {
		wantAnalysis(t, mounttest.Run(t, "diff", a, b, glob, "--tolerance", "inf"), status)
	}
}

func TestDiffStatus(t *testing.T) {
	a, renamed := analysisModel(t, "a", mt.F32Tensor("w", 3, 4)), analysisModel(t, "b", mt.F32Tensor("w", 3, 4))
	tuned := analysisModel(t, "b", mt.F32Tensor("w", 3, 0))
	converted := analysisFile(t, "a.safetensors", []byte(mounttest.Output(t, "cat", a, "model.safetensors")))
	for _, c := range []struct {
		status int
		args   []string
	}{
		{exitFine, []string{a}}, {exitFine, []string{converted}},
		{exitFound, []string{renamed}}, {exitFine, []string{renamed, "*"}}, {exitFine, []string{renamed, "--tolerance=0"}},
		{exitFine, []string{tuned, "--tolerance=0.8"}}, {exitFound, []string{tuned, "--tolerance=0.79"}},
	} {
		wantAnalysis(t, mounttest.Run(t, append([]string{"diff", a}, c.args...)...), c.status)
	}
	for argument, cause := range map[string]string{
		"v*": "v*", "--tolerance=nan": "0 or more", "--top=-1": "0 or more", "--sort=size": "rel_l2", "--plot=x.pdf": ".png or .svg",
	} {
		wantRefusal(t, mounttest.Run(t, "diff", a, tuned, argument), cause)
	}
	result := mounttest.Run(t, "diff", a, analysisModel(t, "a", mt.F32Tensor("v", 1)))
	if result.Status != exitFound || !strings.Contains(result.Stderr, "no tensor in common") {
		t.Errorf("got %+v", result)
	}
}

func TestDiffOrderAndPlot(t *testing.T) {
	f32 := mt.F32Tensor
	a := analysisModel(t, "a", f32("h.2.w", 100), f32("h.0.w", 1), f32("h.1.w", 10), f32("h.3.w", 1))
	b := analysisModel(t, "a", f32("h.2.w", 110), f32("h.0.w", 2), f32("h.1.w", 12), f32("h.3.w", 1))
	for flags, want := range map[string]string{
		"": "201", "--all": "2013", "--top 2": "01", "--sort name": "012", "--sort max_abs": "210", "--sort rmse --top 1": "2",
	} {
		var got []byte
		for line := range strings.Lines(mounttest.Run(t, append([]string{"diff", a, b}, strings.Fields(flags)...)...).Stdout) {
			if strings.HasPrefix(line, "h.") {
				got = append(got, line[2])
			}
		}
		if string(got) != want {
			t.Errorf("%q lists the layers %s, want %s", flags, got, want)
		}
	}
	for name, start := range map[string]string{"plot.png": "\x89PNG", "plot.SVG": "<svg"} {
		path := filepath.Join(t.TempDir(), name)
		wantAnalysis(t, mounttest.Run(t, "diff", a, b, "--plot", path), exitFound)
		if picture, err := os.ReadFile(path); err != nil || !strings.HasPrefix(string(picture), start) {
			t.Errorf("%s starts with %.10q: %v", name, picture, err)
		}
	}
	noErrors(t, os.Symlink(a, a+".png"))
	wantAnalysis(t, mounttest.Run(t, "diff", a, b, "--plot", a+".png"), exitTrouble)
	wantAnalysis(t, mounttest.Run(t, "verify", a), exitFine)
}

func TestStats(t *testing.T) {
	const idI64 = 27
	model := analysisModel(t, "m", mt.F32Tensor("w", 0, 4, analysisNaN, analysisInf), mt.F32Tensor("empty"),
		mt.GGUFTensor{Name: "big", Shape: []uint64{1}, TypeID: idI64, Data: []byte{1, 0, 0, 0, 0, 0, 0, 0x40}}, analysisUnknown("unknown", 200))
	result := mounttest.Run(t, "stats", "--json", model)
	wantAnalysisJSON(t, result, exitFine, `{"tensors": {
		"w": {"min": 0, "max": 4, "mean": 2, "std": 2, "zero_share": 0.25, "nan": 1, "inf": 1,
			"histogram": {"start": 0, "width": 0.5, "counts": [1, 0, 0, 0, 0, 0, 0, 0, 1]}},
		"empty": {"count": 0, "min": null, "mean": null, "zero_share": null, "histogram": null},
		"unknown": {"dtype": null}}}`)
	wantAnalysis(t, result, exitFine, `"max":4611686018427387905`)
	wantAnalysis(t, mounttest.Run(t, "stats", model), exitFine, "w F32 [4] 0 4.00 2.00 2.00 25.0% 1 1 █ █", "cannot be decoded")
}

func TestVerify(t *testing.T) {
	experts := make([]float32, 4*2*8)
	experts[2*16+8+3], experts[63], experts[5] = analysisNaN, analysisNaN, -analysisInf
	bad := analysisModel(t, "m", mt.F32Tensor("fine", 1), mt.GGUFTensor{Name: "exps", Shape: []uint64{4, 2, 8}, Data: codec.Bytes(experts)})
	wantAnalysis(t, mounttest.Run(t, "verify", bad), exitFound, "exps: 2 NaN, first at [2, 1, 3]; 1 Inf, first at [0, 0, 5]")
	wantAnalysisJSON(t, mounttest.Run(t, "verify", "--json", bad), exitFound, `{"ok": false, "tensors": {
		"fine": {"status": "ok"}, "exps": {"status": "nonfinite", "nan": 2, "first_nan": [2, 1, 3], "first_inf": [0, 0, 5]}}}`)
	wantAnalysis(t, mounttest.Run(t, "verify", bad, "fine"), exitFine, "no damage")
	wantAnalysis(t, mounttest.Run(t, "verify", analysisModel(t, "m", analysisUnknown("u", 200))), exitFine, "u: not checked for NaN")

	whole, err := os.ReadFile(tinyLlama)
	noErrors(t, err)
	wantAnalysis(t, mounttest.Run(t, "verify", analysisFile(t, "long.gguf", append(whole, make([]byte, 100)...))), exitFound, "100 trailing bytes")
	cut := analysisFile(t, "cut.gguf", whole[:len(whole)/2])
	wantAnalysis(t, mounttest.Run(t, "verify", cut), exitFound, "truncated")
	wantAnalysisJSON(t, mounttest.Run(t, "verify", "--json", filepath.Dir(cut)), exitFound, `{"ok": false, "tensors": {}}`)
	for _, path := range []string{cut + ".missing", t.TempDir(), os.DevNull, analysisFile(t, "notes.txt", []byte("not a model"))} {
		wantRefusal(t, mounttest.Run(t, "verify", path), path)
	}
}

func TestVerifyChecksTheCRCsOfStoredMembers(t *testing.T) {
	storage := "(U\x07storagectorch\nByteStorage\nU\x010U\x03cpuK\x06tQ"
	array := mounttest.Output(t, "cat", analysisModel(t, "a", mt.F32Tensor("w", 1, 2)), "w.npy")
	checkpoint := mt.Zip(zip.Store, "m/data.pkl", "}U\x06weight"+storage+"s.", "m/data/0", "abcdef")
	for _, c := range []struct {
		name, old, with string
		file            []byte
	}{
		{"data.pt", "abcdef", "abcdeg", checkpoint},
		{"pickle.pt", "weight", "weighu", checkpoint},
		{"data.npz", "\x80\x3f", "\x81\x3f", mt.Zip(zip.Store, "w.npy", array)},
	} {
		wantAnalysis(t, mounttest.Run(t, "verify", analysisFile(t, c.name, c.file)), exitFine)
		flipped := analysisFile(t, c.name, []byte(strings.Replace(string(c.file), c.old, c.with, 1)))
		wantAnalysis(t, mounttest.Run(t, "verify", flipped), exitFound, "its CRC is")
		wantAnalysis(t, mounttest.Run(t, "stats", flipped), exitFine)
	}
}

func TestHashSeesContentsAlone(t *testing.T) {
	const idF16 = 1
	x, y := mt.F32Tensor("x", 1), mt.F32Tensor("y", 2)
	half := mt.GGUFTensor{Name: "x", Shape: []uint64{1}, TypeID: idF16, Data: []byte{0, 0x3C}}
	reshaped := mt.GGUFTensor{Name: "x", Shape: []uint64{1, 1}, Data: x.Data}
	base := analysisModel(t, "base", x, y)
	for _, c := range []struct {
		other           string
		stored, byValue bool
	}{
		{analysisModel(t, "reordered", y, x), true, true},
		{analysisFile(t, "m.safetensors", []byte(mounttest.Output(t, "cat", base, "model.safetensors"))), true, true},
		{analysisModel(t, "half", half, y), false, true},
		{analysisModel(t, "reshaped", reshaped, y), false, false},
		{analysisModel(t, "swapped", mt.F32Tensor("x", 2), mt.F32Tensor("y", 1)), false, false},
		{analysisModel(t, "renamed", x, mt.F32Tensor("z", 2)), false, false},
	} {
		for flag, want := range map[string]bool{"--values=false": c.stored, "--values": c.byValue} {
			a, b := mounttest.Output(t, "hash", flag, base), mounttest.Output(t, "hash", flag, c.other)
			if (a == b) != want || (a[len(a)-65:] == b[len(b)-65:]) != want {
				t.Errorf("%s %s:\n%s\n%s", flag, c.other, a, b)
			}
		}
	}
}
