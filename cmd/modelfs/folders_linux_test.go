package main

import (
	"fmt"
	"os"
	"testing"

	"modelfs/formats/source"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func TestAMountFollowsALargeFolder(t *testing.T) {
	folder := t.TempDir()
	noErrors(t, os.CopyFS(folder, os.DirFS("../../formats/transform/hf/testdata/families/qwen3")))
	notes := mt.WriteFile(t, folder+"/notes", []byte("hello"))
	for i := range source.ManyNames {
		noErrors(t, os.Link(notes, fmt.Sprint(notes, i)))
	}
	m := mounttest.StartAt(t, folder+"/mnt", folder)
	exists := func(name string) bool {
		_, err := os.Stat(m.Path(name))
		return err == nil
	}
	if !exists("model.safetensors/hf/config.json") || exists("notes") || exists("mnt") {
		t.Fatal("want hf/, and neither the notes nor the mount itself")
	}
	for name, shownAs := range map[string]string{
		"new.gguf": "new.gguf", "vocab.txt": "model.safetensors/hf/vocab.txt",
		"a.tiktoken": "model.safetensors/hf/a.tiktoken",
	} {
		path := mt.WriteFile(t, folder+"/"+name, mt.GGUF{}.Bytes())
		mounttest.Eventually(t, shownAs+" comes", func() bool { return exists(shownAs) })
		noErrors(t, os.Remove(path))
		mounttest.Eventually(t, shownAs+" goes", func() bool { return !exists(shownAs) })
	}
}
