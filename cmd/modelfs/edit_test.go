package main

import (
	"bytes"
	"os"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func TestEditsAreTheSameInCatPackAndMount(t *testing.T) {
	t.Chdir(t.TempDir())
	const template = "{{ a }}=b,c\r\n\xff\n"
	a, b := mt.F32Tensor("a", 1), mt.F32Tensor("b", 1)
	takeFrom := func(value float32) []byte { return mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor("a", value)}}.Bytes() }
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
		Keys:    []mt.Key{{Name: "template", Value: template}, {Name: "n", Value: int16(-2)}, {Name: "handle", Value: "@a=b,c"}, {Name: "ids", Value: []uint8{1, 2}}},
		Tensors: []mt.GGUFTensor{mt.F32Tensor("a", 2)},
	}
	shows := func(path string) bool {
		got, _ := os.ReadFile(path)
		return bytes.Equal(got, want.Bytes())
	}
	if got := mounttest.Output(t, append([]string{"cat", "m.gguf", "model.gguf"}, edits...)...); got != string(want.Bytes()) {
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
	mounttest.Eventually(t, "the mount follows the model that it takes from", func() bool { return shows(m.Path("model.gguf")) })
}
