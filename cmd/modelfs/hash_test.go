package main

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func TestHashSeesContentsAlone(t *testing.T) {
	const idF16 = 1
	x, y := mt.F32Tensor("x", 1), mt.F32Tensor("y", 2)
	half := mt.GGUFTensor{Name: "x", Shape: []uint64{1}, TypeID: idF16, Data: []byte{0, 0x3C}}
	reshaped := mt.GGUFTensor{Name: "x", Shape: []uint64{1, 1}, Data: x.Data}
	base := tempGGUF(t, "base", x, y)
	for _, c := range []struct {
		other           string
		stored, byValue bool
	}{
		{tempGGUF(t, "reordered", y, x), true, true},
		{tempFile(t, "m.safetensors", []byte(mounttest.Output(t, "cat", base, "model.safetensors"))), true, true},
		{tempGGUF(t, "half", half, y), false, true},
		{tempGGUF(t, "reshaped", reshaped, y), false, false},
		{tempGGUF(t, "swapped", mt.F32Tensor("x", 2), mt.F32Tensor("y", 1)), false, false},
		{tempGGUF(t, "renamed", x, mt.F32Tensor("z", 2)), false, false},
	} {
		for flag, want := range map[string]bool{"--values=false": c.stored, "--values": c.byValue} {
			a, b := mounttest.Output(t, "hash", flag, base), mounttest.Output(t, "hash", flag, c.other)
			if (a == b) != want || (a[len(a)-65:] == b[len(b)-65:]) != want {
				t.Errorf("%s %s:\n%s\n%s", flag, c.other, a, b)
			}
		}
	}
}

func TestHashJSONHasTheDigestsOfTheText(t *testing.T) {
	model := tempGGUF(t, "m", mt.F32Tensor("y", 2), mt.F32Tensor("x", 1))
	words := strings.Fields(mounttest.Output(t, "hash", model))
	if len(words) != 5 || words[1] != "x" || words[3] != "y" {
		t.Fatalf("got %q", words)
	}
	wantJSON(t, mounttest.Run(t, "hash", "--json", model), exitFine,
		fmt.Sprintf(`{"model": %q, "tensors": {"x": %q, "y": %q}}`, words[4], words[0], words[2]))

	damaged := tempFile(t, "m.pt", bytes.Replace(checkpointOf("abcdef"), []byte("abcdef"), []byte("abcdeg"), 1))
	wantJSON(t, mounttest.Run(t, "hash", "--json", damaged), exitTrouble,
		`{"model": null, "tensors": {"weight": null}}`)
}
