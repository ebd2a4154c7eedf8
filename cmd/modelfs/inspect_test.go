package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func wantLines(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + pattern + "$").MatchString(output) {
			t.Errorf("no line matches %s in:\n%s", pattern, output)
		}
	}
}

func TestLsListsTensors(t *testing.T) {
	wantLines(t, mounttest.Output(t, "ls", tinyLlama), `token_embd.weight +Q6_K +\[264, 256\] +54 KiB`,
		`output_norm.weight +F32 +\[256\] +1.0 KiB`)
}

func TestLsListsModels(t *testing.T) {
	root := t.TempDir()
	named := mt.Key{Name: "general.basename", Value: "b"}
	mt.WriteFile(t, root+"/tiny/m.gguf", mt.ReadFile(t, tinyLlama))
	mt.WriteFile(t, root+"/vl/m.gguf", mt.GGUF{Keys: []mt.Key{named}}.Bytes())
	mt.WriteFile(t, root+"/vl/mmproj.gguf",
		mt.GGUF{Keys: []mt.Key{named, {Name: "clip.has_audio_encoder", Value: true}}}.Bytes())
	wantLines(t, mounttest.Output(t, "ls", root), `tiny/m.gguf +gguf +llama +Tiny +412.4 k +Q4_K +272 KiB +-`,
		`vl/m.gguf .* vl/mmproj.gguf \(score 60, audio\)`)

	mt.WriteFile(t, root+"/z.gguf", nil)
	result := mounttest.Run(t, "ls", "--json", root)
	var rows []struct {
		Path, Error string
		General     map[string]string
		Projector   struct{ Score int }
	}
	noErrors(t, json.Unmarshal([]byte(result.Stdout), &rows))
	if len(rows) != 4 || rows[0].General["general.name"] != "Tiny" || rows[1].Projector.Score != 60 ||
		!strings.Contains(rows[3].Error, "empty") {
		t.Errorf("got %+v", result)
	}
}

func TestLsTakesACheckpointsArchitectureFromItsConfig(t *testing.T) {
	wantLines(t, mounttest.Output(t, "ls", "../../formats/transform/hf/testdata/families/llama"),
		`model.safetensors +safetensors +llama .*`)
}

func TestLsOfAFolderHeedsStored(t *testing.T) {
	const awq = "../../formats/transform/grouped/testdata/awq"
	wantLines(t, mounttest.Output(t, "ls", awq), `model.safetensors .* AWQ_INT4 .*`)
	wantLines(t, mounttest.Output(t, "ls", "--stored", awq), `model.safetensors .* I32 .*`)
}

func TestInfoIsShortAndInert(t *testing.T) {
	const hostile = "\x1b]0;title\x07\u009b2J"
	template := strings.Repeat("{{ a }}\r\n", 1000) + hostile
	file := mt.GGUF{
		Keys: []mt.Key{{Name: "general.name", Value: hostile}, {Name: "tokens", Value: make([]string, 150_000)},
			{Name: "template", Value: template}},
		Tensors: []mt.GGUFTensor{mt.F32Tensor(hostile, 1)},
	}
	for i := range 500 {
		file.Keys = append(file.Keys, mt.Key{Name: fmt.Sprint(hostile, i), Value: uint8(i)})
	}
	folder := t.TempDir()
	path := mt.WriteFile(t, folder+"/"+hostile+".gguf", file.Bytes())
	info := mounttest.Output(t, "info", folder)
	wantLines(t, info, `tokens +\[\]string +\["", .*\(150000 entries\)`, `… and 423 more keys.*`)
	if strings.Count(info, "\n") > 100 {
		t.Errorf("info is too long:\n%s", info)
	}
	for _, args := range [][]string{{"info", path}, {"info", "--json", path}, {"ls", path}, {"ls", "--json", path},
		{"ls", folder}, {"cat", path, "metadata.json"}} {
		if strings.ContainsAny(mounttest.Output(t, args...), "\x1b\x07\u009b") {
			t.Errorf("%q lets control characters through", args)
		}
	}
	if mounttest.Output(t, "info", path, "--get", "template") != template ||
		mounttest.Output(t, "info", path, "--get", hostile+"7") != "7\n" {
		t.Error("--get does not print values as they are")
	}
	wantRefusal(t, mounttest.Run(t, "info", path, "--get", "absent"), `no key "absent"`)
}

func TestCatFindsFilesInFolders(t *testing.T) {
	root := t.TempDir()
	tensor := mt.F32Tensor("w", 1, 2)
	mt.WriteFile(t, root+"/sub/m.gguf", mt.GGUF{Tensors: []mt.GGUFTensor{tensor}}.Bytes())
	for _, name := range []string{"w.f32", "./w.f32", "sub/m.gguf/w.f32"} {
		if mounttest.Output(t, "cat", root, name) != string(tensor.Data) {
			t.Errorf("%s: wrong bytes", name)
		}
	}
	wantRefusal(t, mounttest.Run(t, "cat", root, "w.f32", "w"), "add a view, as in w.f32")
}

func TestAPipeIsRefusedAsOne(t *testing.T) {
	wantRefusal(t, mounttest.RunProgram(t, "bash", "-c", `"$0" info <(true)`, mounttest.Binary), "not a regular file")
}

func TestUsageErrorsAreOneLine(t *testing.T) {
	wantRefusal(t, mounttest.Run(t, "mont"), `did you mean "mount"?`)
	wantRefusal(t, mounttest.Run(t, "info"), "usage: modelfs info MODEL")
	wantRefusal(t, mounttest.Run(t, "ls", "--colour"), "see modelfs ls --help")
}

func TestEveryCommandHasExamples(t *testing.T) {
	for _, command := range newRootCommand().Commands() {
		if !strings.Contains(command.Example, "modelfs "+command.Name()) {
			t.Errorf("%s has no example", command.Name())
		}
	}
}

func TestLsMarksWhatCannotBeDecoded(t *testing.T) {
	unknown := mt.GGUFTensor{Name: "odd", Shape: []uint64{32}, TypeID: 9999, Data: make([]byte, 32)}
	path := mt.WriteFile(t, t.TempDir()+"/m.gguf",
		mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor("w", 1), unknown}}.Bytes())
	wantLines(t, mounttest.Output(t, "ls", path), `w +F32 +\[1\] +4 B`, `odd .* B +cannot be decoded: .*9999.*`)
	if listed := mounttest.Output(t, "ls", "--json", path); strings.Count(listed, `"error":"cannot be decoded`) != 1 {
		t.Errorf("got %s", listed)
	}
}

func TestCatGivesTheCauseOfDamage(t *testing.T) {
	root := t.TempDir()
	mt.WriteFile(t, root+"/m.gguf", nil)
	wantRefusal(t, mounttest.Run(t, "cat", root, "m.gguf/w.f32"), "the file is empty")
}
