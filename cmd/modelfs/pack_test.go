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
)

func packedFile(t *testing.T, from, name string, flags ...string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), name)
	if result := mounttest.Run(t, append([]string{"pack", from, out}, flags...)...); result.Status != 0 {
		t.Fatalf("pack %s %q: %+v", from, flags, result)
	}
	return out
}

func wantTinyLlama(t *testing.T, got string) {
	t.Helper()
	if !bytes.Equal(mt.ReadFile(t, got), mt.ReadFile(t, tinyLlama)) {
		t.Errorf("%s differs from its source", got)
	}
}

func TestPackKeepsTheReferenceValues(t *testing.T) {
	for _, fixture := range mt.Fixtures(t, "../../formats/gguf/testdata/*") {
		for _, name := range []string{"out.gguf", "out.safetensors"} {
			c := mt.Open(t, packedFile(t, fixture.Source, name))
			fixture.Check(t, c)
			if "out."+c.Format != name {
				t.Errorf("%s is %s", name, c.Format)
			}
		}
	}
}

func TestPackOfAMountAndOfItsCopy(t *testing.T) {
	m := mounttest.Start(t, "--view", "raw", tinyLlama)
	wantTinyLlama(t, m.Path("model.gguf"))
	wantTinyLlama(t, packedFile(t, m.Dir, "live.gguf"))
	wantTinyLlama(t, packedFile(t, copyOfMount(t, m), "anything", "--format", "gguf"))

	fixture := mt.Fixtures(t, strings.TrimSuffix(tinyLlama, ".gguf"))[0]
	fixture.Check(t, mt.Open(t, packedFile(t, copyOfMount(t, mounttest.Start(t, tinyLlama)), "values.gguf")))

	twice := copyOfMount(t, mounttest.Start(t, "--view", "f16,npy", tinyLlama))
	wantRefusal(t, mounttest.Run(t, "pack", twice, t.TempDir()+"/out.gguf"), ".f16 and ", ".npy are two files")
}

func TestPackConverts(t *testing.T) {
	out := packedFile(t, tinyLlama, "out.safetensors", "--type", "f16")
	for _, each := range mt.Open(t, out).Tensors {
		want := mounttest.Output(t, "cat", tinyLlama, each.Name+".f16")
		if each.DType != "F16" || string(mt.Contents(t, each.Raw)) != want {
			t.Errorf("%s is %s, or has other values", each.Name, each.DType)
		}
	}
}

func TestPackRefusals(t *testing.T) {
	folder := t.TempDir()
	model := mt.WriteFile(t, folder+"/m.gguf", mt.ReadFile(t, tinyLlama))
	old := mt.WriteFile(t, folder+"/old.gguf", []byte("old"))
	noErrors(t, os.Link(model, folder+"/linked.gguf"))
	out := folder + "/out.gguf"
	for want, args := range map[string][]string{
		"add --force":           {model, old},
		"m.gguf is one of":      {model, model, "--force"},
		"linked.gguf is one of": {tinyLlama, folder + "/linked.gguf", "--force", "--take", "*=" + model},
		"add --format":          {model, folder + "/out.onnx"},
		`not write "onnx"`:      {model, out, "--format", "onnx"},
		"llama-quantize":        {model, out, "--type", "iq2_xs"},
		"no such file":          {model, folder + "/absent/out.gguf"},
		"as llmc-tokens":        {model, folder + "/out.bin"},
		"write name=VALUE":      {model, out, "--set", "name"},
		"write @@":              {model, out, "--set", "name=@absent"},
		"GLOB=MODEL":            {model, out, "--take", model},
		`matches "blk.9.*"`:     {model, out, "--drop", "blk.9.*"},
	} {
		wantRefusal(t, mounttest.Run(t, append([]string{"pack"}, args...)...), want)
	}
	if !listsNames(folder, "linked.gguf m.gguf old.gguf")() || string(mt.ReadFile(t, old)) != "old" {
		t.Error("a refusal changed the folder")
	}
	mounttest.Output(t, "pack", model, old, "--force")
	wantTinyLlama(t, old)
}

func TestPackDoesNotTakeOneArrayForItsFolder(t *testing.T) {
	folder, array := t.TempDir(), mt.ReadFile(t, "../../formats/numpy/testdata/version1.npy")
	noErrors(t, os.Mkdir(folder+"/layer", 0o755))
	mt.WriteFile(t, folder+"/a.npy", array)
	mt.WriteFile(t, folder+"/layer/b.npy", array)
	wantRefusal(t, mounttest.Run(t, "pack", folder, filepath.Join(t.TempDir(), "out.gguf")), "2 models")
}

// copyOfMount returns what cp -r makes of a mount.
func copyOfMount(t *testing.T, m *mounttest.Mount) string {
	folder := t.TempDir() + "/copy"
	runShell(t, `cp -r "$1" "$2"; chmod -R u+w "$2"`, m.Dir, folder)
	return folder
}

func TestPackOfOtherFormatsStoredBytes(t *testing.T) {
	for _, fixture := range mt.Fixtures(t, "../../formats/fermion/testdata/*") {
		folder := copyOfMount(t, mounttest.Start(t, "--view", "raw", fixture.Source))
		fixture.Check(t, mt.Open(t, packedFile(t, folder, "out.gguf")))
	}
	for _, fixture := range mt.Fixtures(t, "../../formats/nct/testdata/*") {
		m := mounttest.Start(t, "--view", "raw", fixture.Source)
		folder := copyOfMount(t, m)
		wantRefusal(t, mounttest.Run(t, "pack", folder, t.TempDir()+"/out.nct"), ".raw", "NAME.parts")
		runShell(t, `cd "$2"; for raw in *.raw; do rm "$raw"; cp -r "$1/${raw%.raw}.parts" .; done; chmod -R u+w .`,
			m.Dir, folder)
		fixture.Check(t, mt.Open(t, packedFile(t, folder, "out.nct")))
	}
}

func TestPackOfMoreFilesThanDescriptors(t *testing.T) {
	var many mt.GGUF
	for i := range 600 {
		many.Tensors = append(many.Tensors, mt.F32Tensor(fmt.Sprint(i), float32(i)))
	}
	m := mounttest.Start(t, mt.WriteFile(t, t.TempDir()+"/m.gguf", many.Bytes()))
	for _, folder := range []string{m.Dir, copyOfMount(t, m)} {
		out := t.TempDir() + "/out.gguf"
		runShell(t, `ulimit -n 64; "$1" pack "$2" "$3"`, mounttest.Binary, folder, out)
		if !bytes.Equal(mt.ReadFile(t, out), many.Bytes()) {
			t.Errorf("%s packs to other bytes", folder)
		}
	}
}

func TestPackRebuildsTokenShards(t *testing.T) {
	for _, fixture := range mt.Fixtures(t, "../../formats/llmc/testdata/tokens-*") {
		for _, from := range []string{fixture.Source, copyOfMount(t, mounttest.Start(t, fixture.Source))} {
			if !bytes.Equal(mt.ReadFile(t, packedFile(t, from, "out.bin")), mt.ReadFile(t, fixture.Source)) {
				t.Errorf("%s packs to other bytes", from)
			}
		}
	}
}

func TestPackOfGroupedWeights(t *testing.T) {
	fixture := mt.Fixtures(t, "../../formats/transform/grouped/testdata/awq")[0]
	fixture.Check(t, mt.Open(t, packedFile(t, fixture.Source, "values.gguf")))
	folder := copyOfMount(t, mounttest.Start(t, "--view", "raw", fixture.Source))
	wantRefusal(t, mounttest.Run(t, "pack", folder, t.TempDir()+"/codes.gguf"), "config.json")
	for _, members := range []string{
		packedFile(t, folder, "out.safetensors"), packedFile(t, fixture.Source, "out.safetensors", "--stored"),
	} {
		if !bytes.Equal(mt.ReadFile(t, members), mt.ReadFile(t, fixture.Source)) {
			t.Errorf("%s differs from its source", members)
		}
	}
}
