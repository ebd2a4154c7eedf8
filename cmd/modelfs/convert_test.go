package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
	"modelfs/internal/ptytest"
)

// copyOfLlama returns a folder with a checkpoint.
func copyOfLlama(t *testing.T) string {
	folder := t.TempDir() + "/llama"
	noErrors(t, os.CopyFS(folder, os.DirFS(hfFamilies+"llama")))
	return folder
}

func TestConvertGivesOneFileEverywhere(t *testing.T) {
	folder, out := hfFamilies+"phi3", t.TempDir()
	m := mounttest.Start(t, folder)
	packs(t, folder, out+"/model.gguf")
	mounttest.Output(t, "diff", out+"/model.gguf", folder+".gguf", "*")
	packs(t, folder, out+"/model.Q4_K_M.gguf", "--type", "Q4_K_M")
	for _, name := range []string{"model.gguf", "model.Q4_K_M.gguf"} {
		want := string(modeltest.ReadFile(t, out+"/"+name))
		if string(modeltest.ReadFile(t, m.Path(name))) != want || mounttest.Output(t, "cat", folder, name) != want {
			t.Errorf("%s differs between pack, cat and the mount", name)
		}
	}
	inTwoSteps := mounttest.Output(t, "cat", out+"/model.gguf", "model.Q4_K_M.gguf")
	if inTwoSteps != string(modeltest.ReadFile(t, out+"/model.Q4_K_M.gguf")) {
		t.Error("a mix of the checkpoint is not the mix of its conversion")
	}
}

func TestConvertShards(t *testing.T) {
	folder, out := copyOfLlama(t), t.TempDir()+"/out.gguf"
	whole := hfFamilies + "llama/model.safetensors"
	noErrors(t, os.Remove(folder+"/model.safetensors"))
	packs(t, whole, folder+"/model-00001-of-00002.safetensors", "--drop", "model.layers.*")
	packs(t, whole, folder+"/model-00002-of-00002.safetensors", "--drop", "{lm_head,model.[en]}*")
	packs(t, folder, out)
	mounttest.Output(t, "diff", out, hfFamilies+"llama.gguf", "*")
	wantRefusal(t, mounttest.Run(t, "cat", "--one-shard", folder+"/model-00001-of-00002.safetensors", "model.gguf"),
		"one shard was opened alone")
}

func TestConvertSeesEditsOnBothSides(t *testing.T) {
	out := t.TempDir() + "/out.gguf"
	edits := []string{
		"--drop", "model.layers.1.*", "--set", "num_hidden_layers=1", "--set", "chat_template=new",
		"--set", "general.name=Mine", "--set", "llama.context_length=32", "--unset", "format", "--type", "f16",
	}
	packs(t, append([]string{hfFamilies + "llama", out}, edits...)...)
	for key, want := range map[string]string{
		"llama.block_count": "1", "tokenizer.chat_template": "new", "general.name": "Mine",
		"llama.context_length": "32", "general.file_type": "1",
	} {
		if got := strings.TrimSpace(mounttest.Output(t, "info", out, "--get", key)); got != want {
			t.Errorf("%s is %q, want %q", key, got, want)
		}
	}
	view := mounttest.Output(t, append([]string{"cat", hfFamilies + "llama", "model.gguf"}, edits...)...)
	if view != string(modeltest.ReadFile(t, out)) {
		t.Error("model.gguf is not what pack writes")
	}
}

func TestConvertRefusesASettingThatWouldMissConfig(t *testing.T) {
	out := t.TempDir() + "/out.gguf"
	for key, meant := range map[string]string{
		"rope_theta": "rope_parameters.rope_theta", "rope_scaling.factor": "config.rope_scaling.factor",
		"rms_norm_esp": "rms_norm_eps",
	} {
		wantRefusal(t, mounttest.Run(t, "pack", hfFamilies+"qwen3", out, "--set", key+"=4"), `did you mean "`+meant)
	}
	packs(t, hfFamilies+"qwen3", out, "--set", "note=mine", "--set", "rope_theta:u32=4")
}

func TestConvertRoundsNothingTwice(t *testing.T) {
	out := t.TempDir() + "/out.gguf"
	packs(t, hfFamilies+"llama", out, "--type", "f16", "--type", "{token_embd,output}.weight=f32")
	mounttest.Output(t, "diff", out, hfFamilies+"llama", "token_embd.weight", "output.weight", "--tolerance", "0")
}

func TestConvertRefusesAnUnknownSetting(t *testing.T) {
	folder, out := copyOfLlama(t), t.TempDir()+"/out.gguf"
	config := strings.Replace(string(modeltest.ReadFile(t, folder+"/config.json")), "{", `{"mystery": 3,`, 1)
	modeltest.WriteFile(t, folder+"/config.json", []byte(config))
	const cause = "mystery in config.json is 3"
	wantRefusal(t, mounttest.Run(t, "pack", folder, out), cause, "--unset", "--keep-names")
	if info := mounttest.Output(t, "info", folder); !strings.Contains(info, "for llama.cpp: "+cause) {
		t.Errorf("info: %s", info)
	}
	if _, err := os.Stat(mounttest.Start(t, folder).Path("model.gguf")); !os.IsNotExist(err) {
		t.Errorf("the mount: %v", err)
	}
	packs(t, folder, out, "--unset", "mystery")
}

func TestConvertApproximatesOnlyOnRequest(t *testing.T) {
	folder, out := copyOfLlama(t), t.TempDir()+"/out.gguf"
	words := string(modeltest.ReadFile(t, folder+"/tokenizer.json"))
	words = strings.Replace(words, `"lstrip": false`, `"lstrip": true`, 1)
	modeltest.WriteFile(t, folder+"/tokenizer.json", []byte(words))
	wantRefusal(t, mounttest.Run(t, "pack", folder, out), "lstrip", "--approximate")
	if _, err := os.Stat(mounttest.Start(t, folder).Path("model.gguf")); !os.IsNotExist(err) {
		t.Errorf("the mount: %v", err)
	}
	packs(t, folder, out, "--approximate")
	view := modeltest.ReadFile(t, mounttest.Start(t, folder, "--approximate").Path("model.gguf"))
	if string(view) != string(modeltest.ReadFile(t, out)) {
		t.Error("model.gguf is not what pack writes")
	}
}

func TestConvertKeepsNames(t *testing.T) {
	folder, out := copyOfLlama(t), t.TempDir()
	packs(t, folder, out+"/asked.gguf", "--keep-names")
	kept := string(modeltest.ReadFile(t, out+"/asked.gguf"))
	if !strings.Contains(kept, "model.embed_tokens.weight") || strings.Contains(kept, "general.") {
		t.Error("the checkpoint was converted")
	}
	if mounttest.Output(t, "cat", folder, "model.gguf", "--keep-names") != kept {
		t.Error("model.gguf is not what pack writes")
	}
	wantRefusal(t, mounttest.Run(t, "pack", folder, out+"/q.gguf", "--keep-names", "--type", "Q8_0"), "its own names")

	noErrors(t, os.Remove(folder+"/config.json"))
	alone := mounttest.Run(t, "pack", folder, out+"/alone.gguf")
	if !strings.Contains(alone.Stderr, "no config.json") || string(modeltest.ReadFile(t, out+"/alone.gguf")) != kept {
		t.Errorf("without config.json: %+v", alone)
	}
}

func TestConvertSaysThatATowerIsLeftOut(t *testing.T) {
	const note = "leaves out the vision tower"
	folder := hfFamilies + "qwen3vl"
	if packed := mounttest.Run(t, "pack", folder, t.TempDir()+"/out.gguf"); !strings.Contains(packed.Stderr, note) {
		t.Errorf("pack: %+v", packed)
	}
	var info struct {
		GGUF string `json:"model_gguf"`
	}
	noErrors(t, json.Unmarshal([]byte(mounttest.Output(t, "info", "--json", folder)), &info))
	if !strings.Contains(info.GGUF, note) {
		t.Errorf("info: %s", info.GGUF)
	}
	point := t.TempDir()
	screen, _ := ptytest.Run(t, 200, mounttest.Binary, "mount", folder, point, "--log", os.DevNull)
	mounttest.Output(t, "umount", point)
	if !strings.Contains(screen, note) {
		t.Errorf("mount: %s", screen)
	}
}

func TestConvertFollowsTheTokenizersFiles(t *testing.T) {
	folder := copyOfLlama(t)
	modeltest.WriteFile(t, folder+"/chat_template.jinja", []byte("template one"))
	m := mounttest.Start(t, folder)
	shows := func(template string) func() bool {
		return func() bool {
			data, _ := os.ReadFile(m.Path("model.gguf"))
			return strings.Contains(string(data), template)
		}
	}
	mounttest.Eventually(t, "the first template", shows("template one"))
	noErrors(t, replaceFile(folder+"/chat_template.jinja", []byte("template two"))) // the size stays
	mounttest.Eventually(t, "the second template", shows("template two"))
}
