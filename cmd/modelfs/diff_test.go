package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
	"modelfs/internal/ptytest"
)

func TestDiffReportsEachKindOfDifference(t *testing.T) {
	f32 := mt.F32Tensor
	a := tempGGUF(t, "a",
		f32("same", 1, nan32), f32("changed", 3, 4), f32("nan", 3, 4, 1), f32("zero", 0),
		f32("shape", 1), f32("gone", 1), unknownTensor("unknown", 200), unknownTensor("retyped", 200))
	b := tempGGUF(t, "b", f32("new\x1b", 1),
		f32("same", 1, -nan32), f32("changed", 3, 0), f32("nan", 3, 0, nan32), f32("zero", 2),
		f32("shape", 1, 2), unknownTensor("unknown", 200), unknownTensor("retyped", 201))
	wantJSON(t, mounttest.Run(t, "diff", "--json", a, b), exitFound, `{"differs": true, "tensors": {
		"same": {"status": "same", "rel_l2": 0, "rmse": 0, "max_abs": 0, "cosine": 1},
		"changed": {"status": "changed", "dtype_a": "F32", "rel_l2": 0.8, "rmse": 2.8284271247461903,
			"max_abs": 4, "max_abs_index": [1], "cosine": 0.6, "changed_share": 0.5},
		"nan": {"status": "changed", "rel_l2": "Infinity", "cosine": null, "max_abs_index": [2],
			"nonfinite": 1, "finite": {"rel_l2": 0.8}},
		"zero": {"rel_l2": "Infinity", "rmse": 2, "cosine": null},
		"shape": {"status": "shape", "shape_a": [1], "shape_b": [2], "rel_l2": null},
		"gone": {"status": "only_a"}, "new\u001b": {"status": "only_b"},
		"unknown": {"status": "same", "dtype_a": null}, "retyped": {"status": "changed", "rel_l2": null}},
		"metadata": {"general.name": {"a": "a", "b": "b"}},
		"totals": {"tensors": {"same": 2, "changed": 4, "shape": 1, "only_a": 1, "only_b": 1}, "changed_values": 4}}`)
	wantOutput(t, mounttest.Run(t, "diff", a, b), exitFound,
		"changed F32 F32 0.800 2.83 4.00 [1] 0.600000 50.0%", "NaN or Inf in 1 place",
		`only in B new\x1b F32 [1]`, "shape shape F32 [1] → F32 [2]",
		"cannot be decoded: type id 200", `general.name "a" → "b"`)

	for glob, status := range map[string]int{
		"changed": exitFine,
		"nan":     exitFound, "zero": exitFound, "shape": exitFound, "gone": exitFound, "retyped": exitFound,
	} {
		wantOutput(t, mounttest.Run(t, "diff", a, b, glob, "--tolerance", "inf"), status)
	}
}

func TestDiffStatus(t *testing.T) {
	a, renamed := tempGGUF(t, "a", mt.F32Tensor("w", 3, 4)), tempGGUF(t, "b", mt.F32Tensor("w", 3, 4))
	tuned := tempGGUF(t, "b", mt.F32Tensor("w", 3, 0))
	converted := tempFile(t, "a.safetensors", []byte(mounttest.Output(t, "cat", a, "model.safetensors")))
	for _, c := range []struct {
		status int
		args   []string
	}{
		{exitFine, []string{a}}, {exitFine, []string{converted}},
		{exitFound, []string{renamed}}, {exitFine, []string{renamed, "*"}},
		{exitFine, []string{renamed, "--tolerance=0"}},
		{exitFine, []string{tuned, "--tolerance=0.8"}}, {exitFound, []string{tuned, "--tolerance=0.79"}},
	} {
		wantOutput(t, mounttest.Run(t, append([]string{"diff", a}, c.args...)...), c.status)
	}
	for argument, cause := range map[string]string{
		"v*": "v*", "--tolerance=nan": "0 or more", "--top=-1": "0 or more",
		"--sort=size": "rel_l2", "--plot=x.pdf": ".png or .svg",
	} {
		wantRefusal(t, mounttest.Run(t, "diff", a, tuned, argument), cause)
	}
	result := mounttest.Run(t, "diff", a, tempGGUF(t, "a", mt.F32Tensor("v", 1)))
	if result.Status != exitFound || !strings.Contains(result.Stderr, "no tensor in common") {
		t.Errorf("got %+v", result)
	}
}

func TestDiffOrderAndPlot(t *testing.T) {
	f32 := mt.F32Tensor
	a := tempGGUF(t, "a", f32("h.2.w", 100), f32("h.0.w", 1), f32("h.1.w", 10), f32("h.3.w", 1))
	b := tempGGUF(t, "a", f32("h.2.w", 110), f32("h.0.w", 2), f32("h.1.w", 12), f32("h.3.w", 1))
	for flags, want := range map[string]string{
		"": "012", "--all": "0123", "--sort file": "201", "--top 2": "01", "--sort name": "012",
		"--sort max_abs": "210", "--sort rmse --top 1": "2",
	} {
		var got []byte
		result := mounttest.Run(t, append([]string{"diff", a, b}, strings.Fields(flags)...)...)
		for line := range strings.Lines(result.Stdout) {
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
		wantOutput(t, mounttest.Run(t, "diff", a, b, "--plot", path), exitFound)
		if picture, err := os.ReadFile(path); err != nil || !strings.HasPrefix(string(picture), start) {
			t.Errorf("%s starts with %.10q: %v", name, picture, err)
		}
	}
	noErrors(t, os.Symlink(a, a+".png"))
	wantOutput(t, mounttest.Run(t, "diff", a, b, "--plot", a+".png"), exitTrouble)
	wantOutput(t, mounttest.Run(t, "verify", a), exitFine)
}

func TestDiffOfModelsWithoutTensorsGoesByMetadata(t *testing.T) {
	a, b := tempGGUF(t, "a"), tempGGUF(t, "b")
	wantOutput(t, mounttest.Run(t, "diff", a, b, "--tolerance=1"), exitFound, "1 difference in metadata")
	wantOutput(t, mounttest.Run(t, "diff", a, a, "--tolerance=1"), exitFine)
}

func TestDiffDrawsItsHeatMapOnATerminalOnly(t *testing.T) {
	var before, after []mt.GGUFTensor
	for layer := range 30 {
		name := fmt.Sprintf("blk.%d.ffn_up.weight", layer)
		before = append(before, mt.F32Tensor(name, 1))
		after = append(after, mt.F32Tensor(name, float32(2+layer)))
	}
	a, b := tempGGUF(t, "m", before...), tempGGUF(t, "m", after...)
	for _, c := range []struct {
		noColour, terminal string
		colour             bool
	}{{"", "xterm", true}, {"1", "xterm", false}, {"", "dumb", false}} {
		t.Setenv("NO_COLOR", c.noColour)
		t.Setenv("TERM", c.terminal)
		screen, status := ptytest.Run(t, 70, mounttest.Binary, "diff", a, b)
		wantOutput(t, mounttest.Result{Stdout: screen, Status: status}, exitFound,
			"layer 0 5 10", "blk.29.ffn_up.weight", "… and 18 more; --all lists every tensor")
		hasColours := strings.Contains(screen, "\x1b[38;5;")
		if hasColours != c.colour || strings.Contains(screen, "█") == c.colour {
			t.Errorf("%+v: the colours are wrong:\n%s", c, screen)
		}
		if strings.Contains(screen, " AT ") {
			t.Errorf("a narrow terminal keeps every column:\n%s", screen)
		}
	}
	piped := mounttest.Run(t, "diff", a, b).Stdout
	if strings.Count(piped, "blk.") != 30 || strings.Contains(piped, "layer") || !strings.Contains(piped, " AT ") {
		t.Errorf("a pipe gets\n%s", piped)
	}
}

func TestDiffPairsAllTheModelsOfTwoFolders(t *testing.T) {
	other := mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor("v", 1)}}.Bytes()
	pipeline := func(unet []byte, more ...string) string {
		files := map[string][]byte{"top.gguf": ggufOf(1), "unet/m.gguf": unet, "vae/m.gguf": other}
		for _, name := range more {
			files[name] = ggufOf(1)
		}
		return folderOf(t, files)
	}
	base, tuned, extended := pipeline(ggufOf(3, 4)), pipeline(ggufOf(3, 0)), pipeline(ggufOf(3, 4), "text/m.gguf")
	cut := pipeline(ggufOf(3, 4)[:40])
	for _, c := range []struct {
		args   []string
		status int
		text   string
	}{
		{[]string{base, pipeline(ggufOf(3, 4))}, exitFine, "3 models: 3 same."},
		{[]string{base, tuned}, exitFound, "== unet/m.gguf: changed TENSOR"},
		{[]string{base, tuned, "--tolerance=0.8"}, exitFine, "3 models: 2 same, 1 within tolerance."},
		{[]string{base, tuned, "--tolerance=0.7"}, exitFound, "1 changed, 2 same."},
		{[]string{base, tuned, "v"}, exitFine, "1 model: 1 same."},
		{[]string{base, tuned, "v", "w"}, exitFound, "3 models"},
		{[]string{base, extended}, exitFound, "== text/m.gguf: only in B"},
		{[]string{extended, base, "--tolerance=inf"}, exitFound, "== text/m.gguf: only in A"},
		{[]string{extended, base, "w"}, exitFound, "only in A"},
		{[]string{extended, base, "v"}, exitFine, "1 same"},
		{[]string{base, cut}, exitTrouble, "3 models: 2 same, 1 unreadable."},
		{[]string{base, cut, "v"}, exitTrouble, "1 same, 1 unreadable."},
		{[]string{pipeline(other, "old.gguf"), pipeline(other, "new.gguf")}, exitFound, "1 only in A, 1 only in B"},
	} {
		wantOutput(t, mounttest.Run(t, append([]string{"diff"}, c.args...)...), c.status, c.text)
	}
	wantRefusal(t, mounttest.Run(t, "diff", base, tuned, "w", "typo"), `"typo"`)
	wantRefusal(t, mounttest.Run(t, "diff", base, base+"/top.gguf"), "unet/m.gguf")
	wantJSON(t, mounttest.Run(t, "diff", "--json", tuned, extended), exitFound, `{"differs": true, "models": {
		"top.gguf": {"status": "same", "differs": false},
		"unet/m.gguf": {"status": "changed", "tensors": {"w": {"max_abs": 4}}},
		"text/m.gguf": {"status": "only_b"}}}`)

	plot := filepath.Join(t.TempDir(), "plot.svg")
	wantOutput(t, mounttest.Run(t, "diff", tuned, extended, "--plot", plot), exitFound)
	for _, label := range []string{">top.gguf: w<", ">unet/m.gguf: w<", ">text/m.gguf: all<"} {
		if !bytes.Contains(mt.ReadFile(t, plot), []byte(label)) {
			t.Errorf("the plot lacks %s", label)
		}
	}
	noErrors(t, os.Remove(plot), os.Symlink(tuned+"/vae/m.gguf", plot))
	wantOutput(t, mounttest.Run(t, "diff", tuned, extended, "--plot", plot), exitTrouble)
	wantOutput(t, mounttest.Run(t, "verify", tuned), exitFine)
}

func TestDiffOfCheckpointsKeepsTheFormForOneModel(t *testing.T) {
	weights := []byte(mounttest.Output(t, "cat", tempFile(t, "m.gguf", ggufOf(1)), "model.safetensors"))
	checkpoint := func(name string, data []byte) string {
		return folderOf(t, map[string][]byte{"config.json": []byte("{}"), "model.safetensors": weights, name: data})
	}
	const same = `"tensors": {"w": {"status": "same"}}, "totals": {"values": 1}`
	first := checkpoint("optimizer.pt", checkpointOf("abcdef"))
	second := checkpoint("optimizer.pt", checkpointOf("ghijkl"))
	renamed := folderOf(t, map[string][]byte{"other.gguf": ggufOf(1)})
	for _, other := range []string{second, renamed, renamed + "/other.gguf"} {
		wantJSON(t, mounttest.Run(t, "diff", "--json", first, other), exitFine, `{"differs": false, `+same+`}`)
	}
	first, second = checkpoint("dense/m.gguf", ggufOf(1)), checkpoint("dense/m.gguf", ggufOf(2))
	wantJSON(t, mounttest.Run(t, "diff", "--json", first, second), exitFound, fmt.Sprintf(
		`{"a": %q, "differs": true, %s, "models": {"dense/m.gguf": {"differs": true}}}`, first, same))
}

func TestDiffShowsArraysOfMetadata(t *testing.T) {
	model := func(tag string, tokens int) string {
		keys := []mt.Key{{Name: "tags", Value: []string{tag}}, {Name: "tokens", Value: make([]string, tokens)}}
		return tempFile(t, "m.gguf", mt.GGUF{Keys: keys}.Bytes())
	}
	wantJSON(t, mounttest.Run(t, "diff", "--json", model("x", 1025), model("y", 1)), exitFound, `{"metadata": {
		"tags": {"a": ["x"], "b": ["y"]}, "tokens": {"a": {"count": 1025}, "b": [""]}}}`)
}

func TestShardingIsNoDifference(t *testing.T) {
	weights := []byte(mounttest.Output(t, "cat", tempFile(t, "m.gguf", ggufOf(1)), "model.safetensors"))
	sharded := folderOf(t, map[string][]byte{
		"part.safetensors": weights,
		"model.safetensors.index.json": []byte(`{"metadata": {"total_size": 4, "total_parameters": 1},
			"weight_map": {"w": "part.safetensors"}}`),
	})
	packed := []byte(mounttest.Output(t, "cat", sharded, "model.safetensors"))
	for _, whole := range [][]byte{weights, packed} {
		wantOutput(t, mounttest.Run(t, "diff", sharded, tempFile(t, "m.safetensors", whole)), exitFine, "1 same.")
	}
	merged := mt.GGUF{Keys: []mt.Key{
		{Name: "split.no", Value: uint16(0)},
		{Name: "split.count", Value: uint16(0)},
		{Name: "split.tensors.count", Value: int32(0)},
	}}
	original := tempFile(t, "m.gguf", mt.GGUF{}.Bytes())
	wantOutput(t, mounttest.Run(t, "diff", original, tempFile(t, "m.gguf", merged.Bytes())), exitFine)
}
