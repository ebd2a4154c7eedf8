package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func TestACommandSaysWhichFileAConfigChose(t *testing.T) {
	folder := t.TempDir()
	noErrors(t, os.CopyFS(folder, os.DirFS("../../formats/transform/grouped/testdata/awq")))
	mounttest.Output(t, "info", folder)
	mt.WriteFile(t, folder+"/other.gguf", mt.ReadFile(t, tinyLlama))
	for _, args := range [][]string{
		{"info", folder}, {"hash", folder}, {"cat", folder, "metadata.json"},
		{"pack", folder, t.TempDir() + "/out.gguf"},
	} {
		got := mounttest.Run(t, args...)
		if got.Status != 0 || got.Stderr != "modelfs: "+folder+": using model.safetensors\n" {
			t.Errorf("%s gives status %d and %q", args[0], got.Status, got.Stderr)
		}
	}
}

func TestEveryCommandWithStoredHasOneShard(t *testing.T) {
	for _, cmd := range newRootCommand().Commands() {
		if (cmd.Flags().Lookup("stored") == nil) != (cmd.Flags().Lookup("one-shard") == nil) {
			t.Errorf("%s has only one of the flags", cmd.Name())
		}
	}
}

func TestPackOfAShard(t *testing.T) {
	shards, err := filepath.Glob("../../formats/transform/grouped/testdata/sharded/*.safetensors")
	noErrors(t, err)
	count := func(shard string, flags ...string) int {
		return len(mt.Open(t, packedFile(t, shard, "out.safetensors", flags...)).Tensors)
	}
	listed := mounttest.Output(t, "ls", "--stored", "--one-shard", shards[0])
	alone := mt.Open(t, packedFile(t, shards[0], "out.safetensors", "--stored", "--one-shard"))
	stored, err := alone.Stored()
	noErrors(t, err)
	if len(stored.Tensors) != strings.Count(listed, "\n")-1 {
		t.Errorf("alone it has %d tensors, but lists\n%s", len(stored.Tensors), listed)
	}
	if first, last := count(shards[0]), count(shards[len(shards)-1]); first != last {
		t.Errorf("the first shard packs %d tensors, and the last %d", first, last)
	}
}
