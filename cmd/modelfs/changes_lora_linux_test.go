package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"modelfs/internal/fakehub"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

const adaptedName = "model.layers.0.self_attn.q_proj.weight.bf16"

// adapterCase returns a base, an adapter for it, and the tensors that PEFT's merge changes.
func adapterCase(t *testing.T, name string) (base, adapter, merged string) {
	transform := mt.ModuleRoot(t) + "/formats/transform/"
	adapter = transform + "lora/testdata/cases/" + name
	return transform + "hf/testdata/families/llama", adapter, adapter + "/merged.safetensors"
}

// succeed is [mounttest.Output] for a command that says what it does.
func succeed(t *testing.T, args ...string) string {
	t.Helper()
	result := mounttest.Run(t, args...)
	if result.Status != 0 {
		t.Fatalf("%q: %+v", args, result)
	}
	return result.Stdout
}

func TestPackMergesAnAdapter(t *testing.T) {
	base, adapter, merged := adapterCase(t, "llama-plain")
	t.Chdir(t.TempDir())
	succeed(t, "pack", base, "ours.gguf", "--lora", adapter)
	succeed(t, "pack", base, "theirs.gguf", "--take", "*="+merged)
	if !bytes.Equal(mt.ReadFile(t, "ours.gguf"), mt.ReadFile(t, "theirs.gguf")) {
		t.Error("the file is not that of PEFT's merge")
	}
	succeed(t, "diff", base+".gguf", "theirs.gguf", "*", "--lora", adapter)
	succeed(t, "diff", base, base, "--lora", adapter+":0")
	if got := mounttest.Run(t, "diff", base, base, "--lora", adapter); got.Status != 1 {
		t.Errorf("diff finds no change: %+v", got)
	}
	wantRefusal(t, mounttest.Run(t, "hash", base, "--lora", adapter+":nan"), "not a number")
	wantRefusal(t, mounttest.Run(t, "verify", base, "--lora", base+".gguf"), "no LoRA adapter")
}

func TestAMountFollowsItsAdapter(t *testing.T) {
	base, first, _ := adapterCase(t, "llama-plain")
	run := t.TempDir()
	noErrors(t, os.CopyFS(run, os.DirFS(first)))
	m := mounttest.Start(t, base+"/model.safetensors", "--lora", run)
	for _, name := range []string{"llama-plain", "llama-patterns"} {
		_, adapter, merged := adapterCase(t, name)
		for _, file := range []string{"/adapter_model.safetensors", "/adapter_config.json"} {
			noErrors(t, replaceFile(run+file, mt.ReadFile(t, adapter+file)))
		}
		m.ExpectLog("cannot merge") // the two files are not replaced at once
		want := mounttest.Output(t, "cat", merged, adaptedName)
		mounttest.Eventually(t, "the mount shows "+name, func() bool {
			got, _ := os.ReadFile(m.Path(adaptedName))
			return string(got) == want
		})
	}
	if got, want := succeed(t, "hash", m.Dir), succeed(t, "hash", base, "--lora", run); got != want {
		t.Error("a command that is given the mount does not merge its adapter")
	}
}

func TestInfoDescribesAnAdapter(t *testing.T) {
	_, adapter, _ := adapterCase(t, "llama-plain")
	for flag, want := range map[string][]string{
		"--all":  {"PEFT LoRA, rank 3, scale 2.33333", "base", "tiny/llama"},
		"--json": {`"adapter"`, `"ranks"`, "2.3333333333333335"},
	} {
		got := succeed(t, "info", adapter, flag)
		for _, text := range want {
			if !strings.Contains(got, text) {
				t.Errorf("%q is not in %s", text, got)
			}
		}
	}
}

func TestAMountWaitsForAnAdapterThatIsSavedAgain(t *testing.T) {
	base, adapter, _ := adapterCase(t, "llama-plain")
	run := t.TempDir() + "/run"
	noErrors(t, os.CopyFS(run, os.DirFS(adapter)))
	m := mounttest.Start(t, base+"/model.safetensors", "--lora", run)
	m.ExpectLog("--lora|cannot merge")
	says := func(text string) func() bool {
		return func() bool {
			got, _ := os.ReadFile(m.Path("error.txt"))
			return strings.Contains(string(got), text)
		}
	}
	noErrors(t, os.RemoveAll(run))
	mounttest.Eventually(t, "the folder is missed", says("no such file"))
	noErrors(t, os.MkdirAll(run+"/checkpoint-2", 0o755))
	mounttest.Eventually(t, "the folder is back", says("holds no model"))
	noErrors(t, os.CopyFS(run+"/checkpoint-2", os.DirFS(adapter)))
	mounttest.Eventually(t, "the adapter is back", func() bool {
		_, err := os.Stat(m.Path(adaptedName))
		return err == nil
	})
}

func TestWhereAnAdapterMayLie(t *testing.T) {
	base, adapter, _ := adapterCase(t, "llama-plain")
	t.Chdir(t.TempDir())
	_, err := fakehub.ForTest(t).Add("runs/first", "main", adapter, fakehub.Public)
	noErrors(t, err, os.Symlink(adapter, "run-10:30"))
	for path, local := range map[string]string{
		"run-10:30": adapter, "run-10:30:0.5": adapter + ":0.5",
		"hf://runs/first": adapter, "hf://runs/first@main:0.5": adapter + ":0.5",
	} {
		if succeed(t, "hash", base, "--lora", path) != succeed(t, "hash", base, "--lora", local) {
			t.Errorf("%s is not merged as %s is", path, local)
		}
	}
	noErrors(t, os.Symlink(adapter, "run-10"))
	wantRefusal(t, mounttest.Run(t, "hash", base, "--lora", "run-10:30"), "both")
}
