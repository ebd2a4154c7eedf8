package main

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func TestEditsAreTheSameInCatPackAndMount(t *testing.T) {
	t.Chdir(t.TempDir())
	const template = "{{ a }}=b,c\r\n\xff\n"
	a, b := mt.F32Tensor("a", 1), mt.F32Tensor("b", 1)
	takeFrom := func(value float32) []byte {
		return mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor("a", value)}}.Bytes()
	}
	mt.WriteFile(t, "m.gguf", mt.GGUF{
		Keys:    []mt.Key{{Name: "template", Value: ""}, {Name: "gone", Value: true}, {Name: "n", Value: int16(1)}},
		Tensors: []mt.GGUFTensor{a, b},
	}.Bytes())
	mt.WriteFile(t, "lr=0.1,x.gguf", takeFrom(2))
	mt.WriteFile(t, "chat.jinja", []byte(template))
	edits := []string{
		"--set", "template=@chat.jinja", "--set", "n=-2", "--set", "handle=@@a=b,c", "--set", "ids:[]u8=[1,2]",
		"--unset", "gone", "--take", "a=lr=0.1,x.gguf", "--drop", "b",
	}
	want := mt.GGUF{
		Keys: []mt.Key{
			{Name: "template", Value: template}, {Name: "n", Value: int16(-2)},
			{Name: "handle", Value: "@a=b,c"}, {Name: "ids", Value: []uint8{1, 2}},
		},
		Tensors: []mt.GGUFTensor{mt.F32Tensor("a", 2)},
	}
	shows := func(path string) bool {
		got, _ := os.ReadFile(path)
		return bytes.Equal(got, want.Bytes())
	}
	got := mounttest.Output(t, append([]string{"cat", "m.gguf", "model.gguf"}, edits...)...)
	if got != string(want.Bytes()) {
		t.Errorf("cat gives %q", got)
	}
	if !shows(packedFile(t, "m.gguf", "out.gguf", edits...)) {
		t.Error("pack gives other bytes")
	}
	m := mounttest.Start(t, append(edits, "m.gguf")...)
	if !shows(m.Path("model.gguf")) {
		t.Error("the mount gives other bytes")
	}
	want.Tensors[0] = mt.F32Tensor("a", 3)
	noErrors(t, os.Remove("chat.jinja"), replaceFile("lr=0.1,x.gguf", takeFrom(3)))
	mounttest.Eventually(t, "the mount follows the model that it takes from", func() bool {
		return shows(m.Path("model.gguf"))
	})
}

func TestPackAndMountSayWhatTheEditsMatched(t *testing.T) {
	model := mt.WriteFile(t, t.TempDir()+"/m.gguf", layeredModel(30).Bytes())
	edits := []string{"--drop", "blk.{20..29}.*", "--set", "n=1"}
	const want = `modelfs: --drop "blk.{20..29}.*": removes 10 tensors (layers 20-29): blk.20.w, blk.21.w, blk.22.w, …
modelfs: --set "n": a new key of type u32, 1
`
	out := t.TempDir() + "/out.gguf"
	if got := mounttest.Run(t, append([]string{"pack", model, out}, edits...)...); got.Stderr != want {
		t.Errorf("pack gives %+v", got)
	}
	if kept := mt.Open(t, out).Tensors; len(kept) != 20 || kept[19].Name != "blk.19.w" {
		t.Errorf("%d tensors are left", len(kept))
	}
	m := mounttest.Start(t, append(edits, model)...)
	if m.Stderr != want {
		t.Errorf("mount says %q", m.Stderr)
	}
	// The daemon edits the new version in silence: the test fails on any line in its log.
	noErrors(t, replaceFile(model, layeredModel(31).Bytes()))
	mounttest.Eventually(t, "the mount follows its source", func() bool {
		_, err := os.Stat(m.Path("blk.30.w.f32"))
		return err == nil
	})
	refused := mounttest.Run(t, "pack", model, out+"2.gguf", "--drop", "blk.0.*", "--drop", "blk.[20-29].*")
	wantRefusal(t, refused, "{20..29}")
}

func layeredModel(count int) (file mt.GGUF) {
	for i := range count {
		file.Tensors = append(file.Tensors, mt.F32Tensor(fmt.Sprintf("blk.%d.w", i), 1))
	}
	return file
}

func TestAForgottenAt(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"chat", "README.md", "1.5", "MIT"} {
		mt.WriteFile(t, name, []byte("text"))
	}
	for arg, refused := range map[string]bool{
		"tokenizer.chat_template=chat":              true,
		"tokenizer.chat_template=~/absent.JINJA":    true,
		"general.description=README.md":             true,
		"tokenizer.chat_template:string=chat":       false,
		"tokenizer.chat_template=chatml":            false,
		"tokenizer.chat_template={{ a }} chat.json": false,
		"general.description=absent.md":             false,
		"general.description=.":                     false,
		"general.license.link=README.md":            false,
		"general.license=MIT":                       false,
		"general.version=1.5":                       false,
		"quantize.imatrix.file=README.md":           false,
	} {
		setting, err := parseSetting(arg)
		if refused != (err != nil) || refused && !strings.Contains(err.Error(), "=@") || setting.FromFile {
			t.Errorf("%s gives %+v, %v", arg, setting, err)
		}
	}
}
