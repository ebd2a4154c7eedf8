package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

// npyOf returns a .npy file of one value.
func npyOf(t *testing.T, value float32) []byte {
	t.Helper()
	model := mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor("w", value)}}
	return []byte(mounttest.Output(t, "cat", mt.WriteFile(t, t.TempDir()+"/m.gguf", model.Bytes()), "w.npy"))
}

func TestAMountFollowsTheArraysSavedInAFolder(t *testing.T) {
	model, folder := mt.WriteFile(t, t.TempDir()+"/m.gguf", layeredModel(2).Bytes()), t.TempDir()
	m := mounttest.Start(t, "--layers", "0,1,1", "--take", "*="+folder, model)
	m.ExpectLog("--layers|--take")
	shows := func(name string, want float32) func() bool {
		return func() bool {
			got, _ := os.ReadFile(m.Path(name))
			return bytes.Equal(got, mt.LittleEndian([]float32{want}))
		}
	}
	for _, value := range []float32{5, 7} {
		noErrors(t, replaceFile(folder+"/blk.2.w.npy", npyOf(t, value)))
		mounttest.Eventually(t, "the saved array shows", shows("blk.2.w.f32", value))
	}
	if !shows("blk.1.w.f32", 1)() {
		t.Error("the layer that was repeated has changed too")
	}
	noErrors(t, os.Remove(folder+"/blk.2.w.npy"))
	mounttest.Eventually(t, "the source shows again", shows("blk.2.w.f32", 1))
	wantRefusal(t, mounttest.Run(t, "pack", model, model+".gguf", "--take", "*="+folder), "holds no model")
}

func TestTakingOneArray(t *testing.T) {
	t.Chdir(t.TempDir())
	mt.WriteFile(t, "m.gguf", layeredModel(2).Bytes())
	mt.WriteFile(t, "new.npy", npyOf(t, 5))
	mt.WriteFile(t, "blk.1.w.npy", npyOf(t, 5))
	for _, take := range []string{"blk.1.w=new.npy", "*.1.*=new.npy", "*=blk.1.w.npy", "blk.1.w.npy"} {
		if got := mounttest.Output(t, "cat", "m.gguf", "blk.1.w.npy", "--take", take); got != string(npyOf(t, 5)) {
			t.Errorf("--take %s gives %q", take, got)
		}
	}
	wantRefusal(t, mounttest.Run(t, "hash", "m.gguf", "--take", "new.npy"), "write NAME=FILE")
}

func TestEveryCommandTakesEdits(t *testing.T) {
	t.Chdir(t.TempDir())
	mt.WriteFile(t, "3.gguf", layeredModel(3).Bytes())
	mt.WriteFile(t, "2.gguf", layeredModel(2).Bytes())
	for _, command := range []string{"ls", "stats", "hash"} {
		got, want := mounttest.Output(t, command, "3.gguf", "--layers", "0,2"), mounttest.Output(t, command, "2.gguf")
		if got != want {
			t.Errorf("%s: got %s, want %s", command, got, want)
		}
	}
	if got := mounttest.Output(t, "info", "3.gguf", "--layers", "1"); !strings.Contains(got, "in 1 tensors") {
		t.Errorf("info: %s", got)
	}
	mounttest.Output(t, "diff", "3.gguf", "2.gguf", "--layers", "0,2")
	wantRefusal(t, mounttest.Run(t, "verify", "2.gguf", "--layers", "0,2"), "there is no layer 2")
}
