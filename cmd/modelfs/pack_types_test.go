package main

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func TestNoCastMakesAnInfinity(t *testing.T) {
	folder := t.TempDir()
	large := mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor("w", 1, 70000)}}
	model, out := mt.WriteFile(t, folder+"/m.gguf", large.Bytes()), mt.WriteFile(t, folder+"/out.gguf", []byte("old"))
	wantRefusal(t, mounttest.Run(t, "pack", model, out, "--force", "--type", "f16"), `"w" has 70000 at index 1`)
	if !listsNames(folder, "m.gguf out.gguf")() || string(mt.ReadFile(t, out)) != "old" {
		t.Error("the refusal changed the folder")
	}
	if got := mounttest.Run(t, "cat", model, "model.f16.safetensors"); got.Status != exitTrouble {
		t.Errorf("the view gives %+v", got)
	}
	packedFile(t, model, "out.gguf", "--type", "bf16")
	if got := mounttest.Output(t, "cat", model, "w.f16"); got != "\x00\x3c\x00\x7c" {
		t.Errorf("a single tensor rounds as NumPy does, but got %q", got)
	}
}

// runnableModel has the tensors of a llama.cpp model that differ in the types they may have.
func runnableModel() mt.GGUF {
	const idF16, idI32 = 1, 26
	return mt.GGUF{
		Keys: []mt.Key{{Name: "general.architecture", Value: "llama"}, {Name: "llama.block_count", Value: uint32(1)}},
		Tensors: []mt.GGUFTensor{
			mt.F32Tensor("output_norm.weight", 0, 0),
			{Name: "output.weight", Shape: []uint64{1, 2}, Data: make([]byte, 8)},
			{Name: "blk.0.ffn_gate_inp.weight", Shape: []uint64{1, 2}, Data: make([]byte, 8)},
			{Name: "its_own.bias", Shape: []uint64{2}, TypeID: idF16, Data: make([]byte, 4)},
			{Name: "indices", Shape: []uint64{2}, TypeID: idI32, Data: make([]byte, 8)},
		},
	}
}

// saveArray writes the values 1 and 2 as NAME.npy, in the shape of the tensor whose place they take.
func saveArray(t *testing.T, folder string, place *tensor.Tensor, typ *codec.Type) {
	t.Helper()
	array := map[*codec.Type]struct {
		descr  string
		values any
	}{
		codec.F64: {"<f8", []float64{1, 2}},
		codec.F16: {"<f2", []uint16{0x3c00, 0x4000}},
		codec.I64: {"<i8", []int64{1, 2}},
	}[typ]
	shape := strings.Repeat("1, ", len(place.Shape)-1) + "2,"
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s)}\n", array.descr, shape)
	file := fmt.Appendf(nil, "\x93NUMPY\x01\x00%c\x00%s%s", len(header), header, mt.LittleEndian(array.values))
	mt.WriteFile(t, folder+"/"+place.Name+".npy", file)
}

func TestAnArrayIsStoredInATypeThatRuns(t *testing.T) {
	model := mt.WriteFile(t, t.TempDir()+"/m.gguf", runnableModel().Bytes())
	m := mounttest.Start(t, "--view", "raw", model)
	places := mt.Open(t, model).Tensors
	for typ, want := range map[*codec.Type]string{
		codec.F64: "F32 F32 F32 F16 I32", codec.F16: "F32 F16 F32 F16 I32", codec.I64: "F32 F32 F32 F16 I32",
	} {
		arrays, copied := t.TempDir(), copyOfMount(t, m)
		for _, place := range places[:3] {
			saveArray(t, arrays, place, typ)
			saveArray(t, copied, place, typ)
			noErrors(t, os.Remove(copied+"/"+place.Name+".raw"))
		}
		out := t.TempDir() + "/out.gguf"
		said := mounttest.Run(t, "pack", model, out, "--take", "*="+arrays).Stderr
		if !strings.Contains(said, typ.Name+", which would not run, so it is stored as F32, like") {
			t.Errorf("pack says %s", said)
		}
		var types []string
		for i, each := range mt.Open(t, out).Tensors {
			types = append(types, each.DType)
			values, err := each.As(codec.F32)
			noErrors(t, err)
			if got := codec.Floats(mt.Contents(t, values)); i < 3 && !slices.Equal(got, []float32{1, 2}) {
				t.Errorf("%s from %s is %v", each.Name, typ.Name, got)
			}
		}
		if strings.Join(types, " ") != want {
			t.Errorf("%s is stored as %s", typ.Name, types)
		}
		if !bytes.Equal(mt.ReadFile(t, packedFile(t, copied, "out.gguf")), mt.ReadFile(t, out)) {
			t.Errorf("a directory with %s arrays packs to other bytes", typ.Name)
		}
	}
	indices := t.TempDir()
	saveArray(t, indices, places[4], codec.I64)
	wantRefusal(t, mounttest.Run(t, "pack", model, indices+"/out.gguf", "--take", "*="+indices), "expects I32")
}

func TestAnArrayKeepsItsTypeOutsideLlamaCpp(t *testing.T) {
	plain := runnableModel()
	plain.Keys = nil
	model, arrays := mt.WriteFile(t, t.TempDir()+"/m.gguf", plain.Bytes()), t.TempDir()
	saveArray(t, arrays, mt.Open(t, model).Tensors[0], codec.F64)
	if got := mt.Open(t, packedFile(t, model, "out.gguf", "--take", "*="+arrays)).Tensors[0]; got.DType != "F64" {
		t.Errorf("it is stored as %s", got.DType)
	}
}

func TestPackRefusesTheAlignmentOfADirectory(t *testing.T) {
	model := runnableModel()
	model.Keys = append(model.Keys, mt.Key{Name: "general.alignment", Value: uint32(32)})
	folder := copyOfMount(t, mounttest.Start(t, mt.WriteFile(t, t.TempDir()+"/m.gguf", model.Bytes())))
	index := string(mt.ReadFile(t, folder+"/metadata.json"))
	mt.WriteFile(t, folder+"/metadata.json", []byte(strings.Replace(index, `alignment": 32`, `alignment": 48`, 1)))
	wantRefusal(t, mounttest.Run(t, "pack", folder, t.TempDir()+"/out.gguf"), "power of two")
	packedFile(t, folder, "out.gguf", "--unset", "general.alignment")
}

func TestCodesInACopyOfAStoredMountDoNotPassForWeights(t *testing.T) {
	for _, fixture := range []string{"fp8-no-config", "fp8-mistral"} { // the second needs settings, which a copy lacks
		fp8 := "../../formats/transform/grouped/testdata/" + fixture + "/model.safetensors"
		codes := copyOfMount(t, mounttest.Start(t, "--stored", fp8))
		for _, flag := range []string{"--force", "--type=bf16"} {
			result := mounttest.Run(t, "pack", codes, t.TempDir()+"/out.safetensors", flag)
			wantRefusal(t, result, "would pass for the weight")
		}
		packedFile(t, copyOfMount(t, mounttest.Start(t, fp8)), "out.safetensors")
	}
}
