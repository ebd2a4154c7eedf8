package main

import (
	"os"
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func TestSlicesAndTextByName(t *testing.T) {
	matrix := mt.F32Tensor("w", 1, 2, 3, 4, 5, 6)
	matrix.Shape = []uint64{2, 3}
	const idQ8_0, one = 8, "\x00\x3c"
	blocks := one + strings.Repeat("\x07", 32) + one + strings.Repeat("\xfe", 32)
	model := mt.WriteFile(t, t.TempDir()+"/m.gguf", mt.GGUF{Tensors: []mt.GGUFTensor{
		matrix, mt.F32Tensor("w[0]", 8, 9), mt.F32Tensor("a/b", 7, 8),
		{Name: "q", Shape: []uint64{2, 32}, TypeID: idQ8_0, Data: []byte(blocks)},
	}}.Bytes())
	floats := func(values ...float32) string { return string(mt.LittleEndian(values)) }
	m := mounttest.Start(t, model)
	for name, want := range map[string]string{
		"w[1].f32":         floats(4, 5, 6),
		"w[:, -1].raw":     floats(3, 6),
		"w[0].f32":         floats(8, 9),
		"w[0][1].f32":      floats(9),
		"w[0,].f32":        floats(1, 2, 3),
		"a%2Fb[::-1].bf16": "\x00\x41\xe0\x40",
		"w[0,0].f16":       "\x00\x3c",
		"w[...,1:].txt":    " 2.00000000e+00  3.00000000e+00\n 5.00000000e+00  6.00000000e+00\n",
		"q[:,31].txt":      " 7.00000000e+00\n-2.00000000e+00\n",
		"q[1].raw":         blocks[34:],
		"w[2:].f32":        "",
	} {
		mounted, err := os.ReadFile(m.Dir + "/" + name)
		if piped := mounttest.Output(t, "cat", model, name); err != nil || string(mounted) != want || piped != want {
			t.Errorf("%s is %q in a mount and %q from cat, want %q (error: %v)", name, mounted, piped, want, err)
		}
	}
	if npy := mounttest.Output(t, "cat", model, "w[None,:,0].npy"); !strings.Contains(npy, "'shape': (1, 2)") {
		t.Errorf("the .npy is %q", npy)
	}
	for name, cause := range map[string]string{
		"w[2].f32":   "out of bounds",
		"q[1,3].raw": "whole blocks",
		"w[1].parts": "no parts",
		"w[1,...]":   "as in w[1,...].f32",
		"v[1].f32":   "no such tensor",
	} {
		wantRefusal(t, mounttest.Run(t, "cat", model, name), cause)
		if _, err := os.Stat(m.Dir + "/" + name); !os.IsNotExist(err) {
			t.Errorf("%s in a mount: %v", name, err)
		}
	}
}
