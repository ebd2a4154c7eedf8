package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

const hfFamilies = "../../formats/transform/hf/testdata/families/"

func TestHFThroughTheMount(t *testing.T) {
	m := mounttest.Start(t, hfFamilies+"gpt2.gguf")
	entries, err := os.ReadDir(m.Path("hf"))
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	want := strings.Fields("chat_template.jinja config.json model.safetensors tokenizer.json tokenizer_config.json")
	if err != nil || !slices.Equal(names, want) {
		t.Fatalf("got %v, want %v (error: %v)", names, want, err)
	}
	for _, name := range names {
		printed := mounttest.Output(t, "cat", hfFamilies+"gpt2.gguf", "hf/"+name)
		if string(modeltest.ReadFile(t, m.Path("hf/"+name))) != printed {
			t.Errorf("%s differs between the mount and cat", name)
		}
	}
	// The original is in BF16.
	mounttest.Output(t, "diff", m.Path("hf-bf16/model.safetensors"), hfFamilies+"gpt2/model.safetensors", "*")
}

func TestHFOfAnEditedEmbeddingModel(t *testing.T) {
	const pooling = `{"pooling_mode_cls_token": true}`
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS(hfFamilies+"llama")); err != nil {
		t.Fatal(err)
	}
	for name, contents := range map[string]string{
		"modules.json": `[{"path": ""}, {"path": "1_Pooling"}]`, "1_Pooling/config.json": pooling, "token": "secret",
	} {
		modeltest.WriteFile(t, folder+"/"+name, []byte(contents))
	}
	model := folder + "/model.safetensors"
	m := mounttest.Start(t, model, "--set", "rms_norm_eps=0.25", "--set", "chat_template=new")
	for name, want := range map[string]string{
		"1_Pooling/config.json": pooling, "config.json": `"rms_norm_eps": 0.25`, "chat_template.jinja": "new",
	} {
		if got := string(modeltest.ReadFile(t, m.Path("hf/"+name))); !strings.Contains(got, want) {
			t.Errorf("%s is %s", name, got)
		}
	}
	if _, err := os.Stat(m.Path("hf/token")); !os.IsNotExist(err) {
		t.Errorf("the token: %v", err)
	}
	cat := mounttest.Run(t, "cat", model, "--drop", "model.norm.*", "hf/config.json")
	if cat.Status != 2 || !strings.Contains(cat.Stderr, `"model.norm.weight" was dropped`) {
		t.Errorf("after --drop: %+v", cat)
	}
}

func TestHFIsRefusedForALinkToAToken(t *testing.T) {
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS(hfFamilies+"llama")); err != nil {
		t.Fatal(err)
	}
	token := modeltest.WriteFile(t, t.TempDir()+"/token", []byte("secret"))
	if err := os.Symlink(token, folder+"/vocab.txt"); err != nil {
		t.Fatal(err)
	}
	model := folder + "/model.safetensors"
	if info := mounttest.Run(t, "info", model).Stdout; !strings.Contains(info, `hf-f16/: "vocab.txt" is a link`) ||
		strings.Contains(info, "secret") {
		t.Errorf("info: %s", info)
	}
	if _, err := os.Stat(mounttest.Start(t, model).Path("hf/vocab.txt")); !os.IsNotExist(err) {
		t.Errorf("the mount: %v", err)
	}
}

func TestHFDiffPairsAConversion(t *testing.T) {
	for _, family := range []string{"llama3", "qwen3moe", "gemma2", "gemma3", "gpt2"} {
		mounttest.Output(t, "diff", hfFamilies+family, hfFamilies+family+".gguf")
		mounttest.Output(t, "diff", hfFamilies+family+".gguf", hfFamilies+family)
	}
	other := mounttest.Run(t, "diff", hfFamilies+"qwen2", hfFamilies+"qwen3.gguf")
	if other.Status != 1 || !strings.Contains(other.Stdout, "attn_q_norm") {
		t.Errorf("another model: %+v", other)
	}
}

func TestHFSaysWhyThereIsNone(t *testing.T) {
	const reason = `architecture "gpt9" is not one of`
	data := strings.ReplaceAll(string(modeltest.ReadFile(t, hfFamilies+"gpt2.gguf")), "gpt2", "gpt9")
	path := modeltest.WriteFile(t, t.TempDir()+"/model.gguf", []byte(data))
	if info := mounttest.Output(t, "info", path); !strings.Contains(info, reason) {
		t.Errorf("info: %s", info)
	}
	cat := mounttest.Run(t, "cat", path, "hf/config.json")
	if cat.Status != 2 || !strings.Contains(cat.Stderr, reason) {
		t.Errorf("cat: %+v", cat)
	}
	if _, err := os.Stat(mounttest.Start(t, path).Path("hf")); !os.IsNotExist(err) {
		t.Errorf("the mount: %v", err)
	}
}
