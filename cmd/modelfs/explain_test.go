package main

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
	"modelfs/internal/ptytest"
)

func TestMistypedNamesGetASuggestion(t *testing.T) {
	list := "@" + tempFile(t, "names", []byte("output_nrom.weight\n"))
	out := filepath.Join(t.TempDir(), "out.gguf")
	for _, test := range []struct{ command, meant string }{
		{"stats token_embed.weight", "token_embd.weight"},
		{"ls blk.0.attn_q", "blk.0.attn_q.weight"},
		{"ls attn_q", "*attn_q*"},
		{"stats token_embd.weight.f32", "token_embd.weight"},
		{"stats --rename token_embed.weight=w", "token_embd.weight"},
		{"stats --take *=" + tempGGUF(t, "new", mt.F32Tensor("output_nrom.weight", 1)), "output_norm.weight"},
		{"sats", "stats"},
		{"pack " + out + " --type Q4_KM", "Q4_K_M"},
		{"pack " + out + " --type *=Q4K", "Q4_K"},
		{"cat model.Q4_KM.gguf", "Q4_K_M"},
		{"cat token_embed.weight.parts/scale.f32", "token_embd.weight.parts"},
		{"hash " + list, "output_norm.weight"},
		{"pack " + out + " --drop output_norm.wieght", "output_norm.weight"},
		{"cat token_embed.weight.npy", "token_embd.weight.npy"},
		{"cat token_embed.weight[3,0:8].txt", "token_embd.weight[3,0:8].txt"},
		{"cat token_embd", "token_embd.weight.f32"},
		{"cat token_embd.weight.fp16", "f16"},
		{"cat model.safetensor", "model.safetensors"},
		{"cat model-Q8_0.gguf", "model.Q8_0.gguf"},
		{"cat hf-fp16/config.json", "hf-f16"},
		{"cat metadata.json --view npz", "npy"},
		{"info --get block_count", "llama.block_count"},
		{"info --get general.nmae", "general.name"},
	} {
		args := slices.Insert(strings.Fields(test.command), 1, tinyLlama)
		wantRefusal(t, mounttest.Run(t, args...), `did you mean "`+test.meant+`"?`)
	}
	for _, args := range [][]string{{"cat", tinyLlama, "lm_head.weight.f32"}, {"stats", tinyLlama, "lm_head.weight"}} {
		result := mounttest.Run(t, args...)
		if result.Status != exitTrouble || strings.Contains(result.Stderr, "mean") {
			t.Errorf("nothing is near, but got %+v", result)
		}
	}
}

func TestHabitsFromOtherToolsAreAnswered(t *testing.T) {
	wantRefusal(t, mounttest.Run(t, "quantize", tinyLlama), "to quantize, run modelfs pack MODEL OUT.gguf --type")
	wantRefusal(t, mounttest.Run(t, "info", "owner/Name-1.5B"), "no such file", "write hf://owner/Name-1.5B")
	for _, path := range []string{"testdata/absent", "absent/model.gguf"} {
		if result := mounttest.Run(t, "info", path); strings.Contains(result.Stderr, "hf://") {
			t.Errorf("%s is no name on the Hub, but got %+v", path, result)
		}
	}
}

func TestALayerThatOnlyTheDonorHasIsNoSlip(t *testing.T) {
	deeper := tempGGUF(t, "deeper", mt.F32Tensor("blk.20.attn_norm.weight", 1))
	wantRefusal(t, mounttest.Run(t, "stats", tinyLlama, "--take", "*="+deeper), "narrow the pattern")
}

func TestLsSaysOnATerminalThatItListsModels(t *testing.T) {
	args := []string{"ls", tinyLlama, tempGGUF(t, "other", mt.F32Tensor("w", 1))}
	if screen, _ := ptytest.Run(t, 100, mounttest.Binary, args...); !strings.Contains(screen, "these are models") {
		t.Errorf("the terminal shows %q", screen)
	}
	if result := mounttest.Run(t, args...); result.Stderr != "" {
		t.Errorf("a script gets %q", result.Stderr)
	}
}

func TestAPathInAGlobsPlaceIsCalledThat(t *testing.T) {
	other := tempGGUF(t, "other", mt.F32Tensor("w", 1))
	for _, args := range [][]string{
		{"stats", tinyLlama, other}, {"verify", tinyLlama, other}, {"hash", tinyLlama, other},
		{"diff", tinyLlama, tinyLlama, other}, {"mount", tinyLlama, t.TempDir(), "--drop", other},
	} {
		wantRefusal(t, mounttest.Run(t, args...), `other.gguf" is a path`, "@FILE")
	}
	t.Chdir(filepath.Dir(other))
	mt.WriteFile(t, "w", nil)
	wantOutput(t, mounttest.Run(t, "stats", other, "w"), exitFine, "w F32")
}

// TestInfoKnowsWhichViewsOpen holds what info says against cat.
func TestInfoKnowsWhichViewsOpen(t *testing.T) {
	const header = "\x93NUMPY\x01\x00\x36\x00{'descr':'<i4','fortran_order':False,'shape':(1,)}   \n"
	for _, test := range []struct{ model, tensor, present, absent string }{
		{tinyLlama, "token_embd.weight", "model.gguf", "model.Q8_0.gguf"},
		{hfFamilies + "gpt2.gguf", "token_embd.weight", "hf/", "tokens.bin"},
		{hfFamilies + "llama", "model.norm.weight", "model.gguf", "model.Q4_K_M.gguf"},
		{tempGGUF(t, "m", unknownTensor("w", 137)), "w", "TENSOR.raw", "TENSOR.npy"},
		{tempFile(t, "ids.npy", []byte(header+"\x07\x00\x00\x00")), "array", "tokens.bin", "hf/"},
	} {
		var info struct {
			Present []string          `json:"views"`
			Absent  map[string]string `json:"absent_views"`
		}
		noErrors(t, json.Unmarshal([]byte(mounttest.Output(t, "info", "--json", test.model)), &info))
		if !slices.Contains(info.Present, test.present) || info.Absent[test.absent] == "" {
			t.Errorf("%s: want %s but not %s, got %+v", test.model, test.present, test.absent, info)
		}
		wantOutput(t, mounttest.Run(t, "info", test.model), exitFine, test.present, info.Absent[test.absent])
		file := strings.NewReplacer("TENSOR", test.tensor, "/", "/config.json").Replace
		for _, view := range info.Present {
			mounttest.Output(t, "cat", test.model, file(view))
		}
		for view, reason := range info.Absent {
			wantRefusal(t, mounttest.Run(t, "cat", test.model, file(view)), reason)
		}
	}
}

func TestCompletion(t *testing.T) {
	const noFiles, noFilesOrSpace, files = ":4", ":6", ":0"
	library := t.TempDir()
	mt.WriteFile(t, library+"/tiny.gguf", mt.ReadFile(t, tinyLlama))
	mt.WriteFile(t, library+"/active.gguf", mt.GGUF{Tensors: []mt.GGUFTensor{
		mt.F32Tensor("a", 1), mt.F32Tensor("a$(b)", 1), mt.F32Tensor("a\x1b[2J", 1), mt.F32Tensor("a`b`", 1),
	}}.Bytes())
	paths := strings.NewReplacer("MODEL", tinyLlama, "LIBRARY", library, "CHECKPOINT", hfFamilies+"llama")
	for line, want := range map[string]string{
		"stats ":                              files,
		"stats MODEL tok":                     "token_embd.weight " + noFiles,
		"hash LIBRARY/active.gguf ":           "a " + noFiles,
		"diff MODEL ":                         files,
		"diff MODEL MODEL out":                "output_norm.weight " + noFiles,
		"diff CHECKPOINT CHECKPOINT.gguf tok": "token_embd.weight " + noFiles,
		"ls MODEL ../":                        files,
		"pack MODEL o --drop tok":             "token_embd.weight " + noFiles,
		"pack MODEL o --take tok":             "token_embd.weight= " + noFilesOrSpace,
		"pack MODEL o --take a=":              files,
		"pack MODEL o --type Q4_K":            "Q4_K_S Q4_K_M " + noFiles,
		"pack MODEL o --type tok":             "token_embd.weight= " + noFilesOrSpace,
		"pack MODEL o --type blk.*=Q4_K":      "blk.*=Q4_K " + noFiles,
		"mount MODEL --set llama.bl":          "llama.block_count= " + noFilesOrSpace,
		"info CHECKPOINT --get config.v":      "config.vocab_size " + noFiles,
		"cat MODEL tok":                       "token_embd.weight.f32 " + noFiles,
		"cat MODEL token_embd.weight.n":       "token_embd.weight.npy " + noFiles,
		"cat MODEL model.Q8":                  "model.Q8_0.gguf " + noFiles,
		"cat MODEL hf-b":                      "hf-bf16/ " + noFilesOrSpace,
		"cat CHECKPOINT hf/conf":              "hf/config.json " + noFiles,
		"cat LIBRARY t":                       "tiny.gguf/ " + noFilesOrSpace,
		"cat LIBRARY tiny.gguf/model.g":       "tiny.gguf/model.gguf " + noFiles,
	} {
		result := mounttest.Run(t, strings.Split("__complete "+paths.Replace(line), " ")...)
		if got := strings.Join(strings.Fields(result.Stdout), " "); got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}
