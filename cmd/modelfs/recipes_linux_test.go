package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"modelfs/formats/codec"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

// recipesModel counts up in each tensor. nudge is added to the last value of expert 2.
func recipesModel(name string, nudge float32) []byte {
	values := make([]float32, 24)
	for i := range values {
		values[i] = float32(i)
	}
	values[17] += nudge
	return mt.GGUF{Keys: []mt.Key{{Name: "general.name", Value: name}}, Tensors: []mt.GGUFTensor{
		{Name: "token_embd.weight", Shape: []uint64{3, 4}, Data: codec.Bytes(values[:12])},
		{Name: "blk.0.attn_norm.weight", Shape: []uint64{4}, Data: codec.Bytes(values[:4])},
		{Name: "blk.0.ffn_up_exps.weight", Shape: []uint64{4, 2, 3}, Data: codec.Bytes(values)},
	}}.Bytes()
}

// TestRecipes replays the page as one shell session, which must print the page's own transcript.
func TestRecipes(t *testing.T) {
	home, _ := os.UserHomeDir()
	references := cmp.Or(os.Getenv("MODELFS_WORK"), filepath.Join(home, ".cache/modelfs-dev"))
	t.Setenv("PATH", filepath.Dir(mounttest.Binary)+":"+references+"/python/bin:"+os.Getenv("PATH"))
	t.Setenv("LC_ALL", "C")
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	mounttest.RequireFUSE(t)
	requirePrograms(t, "jq", "git", "awk")
	mounttest.Require(t, exec.Command("python3", "-c", "import numpy").Run() == nil, "python3 with NumPy")

	page, err := os.ReadFile("../../docs/recipes.md")
	folder := t.TempDir()
	noErrors(t, err,
		os.WriteFile(folder+"/base.gguf", recipesModel("base", 0), 0o644),
		os.WriteFile(folder+"/tuned.gguf", recipesModel("tuned", 0.5), 0o644))
	t.Cleanup(func() { // in case the session ends early
		mounttest.Run(t, "umount", "--lazy", folder+"/base")
		mounttest.Run(t, "umount", "--lazy", folder+"/tuned")
	})

	var want strings.Builder
	var commands []string
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		want.WriteString(block[1])
		for line := range strings.Lines(block[1]) {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				commands = append(commands, command)
			}
		}
	}
	const replay = `cd "$0"; for command; do printf '$ %s' "$command"; eval "$command" 2>&1; done`
	got := mounttest.RunProgram(t, "bash", append([]string{"-c", replay, folder}, commands...)...).Stdout
	if len(commands) == 0 || got != want.String() {
		t.Errorf("the session is\n%s\nbut the page has\n%s", got, &want)
	}
}
