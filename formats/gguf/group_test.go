package gguf_test

import (
	"bytes"
	"slices"
	"testing"

	mt "modelfs/internal/modeltest"
)

// scaledNVFP4 is two experts of one block each. Scale byte 0x38 is 1/2 and code 2 is 2, so every
// value is 1 before the tensor's scale.
func scaledNVFP4(scales ...float32) []mt.GGUFTensor {
	block := slices.Concat(bytes.Repeat([]byte{0x38}, 4), bytes.Repeat([]byte{0x22}, 32))
	return []mt.GGUFTensor{
		{Name: "x.weight", Shape: []uint64{2, 1, 64}, TypeID: idNVFP4, Data: slices.Concat(block, block)},
		mt.F32Tensor("between", 0),
		mt.F32Tensor("x.scale", scales...),
	}
}

func TestNVFP4TakesItsScale(t *testing.T) {
	for _, scales := range [][]float32{{3}, {3, -0.1}} {
		c := mustRead(t, mt.GGUF{Tensors: scaledNVFP4(scales...)})
		values, err := c.Tensors[0].Values()
		if err != nil || len(c.Tensors) != 2 || c.Tensors[0].RawIsComplete() {
			t.Fatalf("the weight and its scale are not one tensor: %v", err)
		}
		want := slices.Concat(slices.Repeat(scales[:1], 64), slices.Repeat(scales[len(scales)-1:], 64))
		if !bytes.Equal(mt.Contents(t, values), mt.LittleEndian(want)) {
			t.Errorf("scales %v were not applied", scales)
		}
		if stored, _ := c.Stored(); len(stored.Tensors) != 3 || stored.Tensors[2].Name != "x.scale" {
			t.Error("the stored tensors are not in the file's order")
		}
	}
	if _, err := mustRead(t, mt.GGUF{Tensors: scaledNVFP4(1, 2, 3)}).Tensors[0].Values(); err == nil {
		t.Error("codes whose scale does not fit were passed off as the weight")
	}
}

// withScale returns a layer's weight, all ones, and its scale.
func withScale(layer string, shape []uint64, scales ...float32) []mt.GGUFTensor {
	count := 1
	for _, dim := range shape {
		count *= int(dim)
	}
	weight := mt.F32Tensor(layer+".weight", slices.Repeat([]float32{1}, count)...)
	weight.Shape = shape
	return []mt.GGUFTensor{weight, mt.F32Tensor(layer+".scale", scales...)}
}

func TestWhichScalesAreAWeights(t *testing.T) {
	matrix, experts := []uint64{2, 2}, []uint64{2, 1, 2}
	down := withScale("blk.3.ffn_down_exps", experts, 2, 3)
	up := withScale("blk.3.ffn_up_exps", experts, 2, 3)
	fused := withScale("blk.3.ffn_gate_up_exps", experts, 2, 3)
	for name, test := range map[string]struct {
		architecture string
		tensors      []mt.GGUFTensor
		grouped      bool
	}{
		"attention":               {"bitnet", withScale("blk.0.attn_q", matrix, 2), true},
		"experts":                 {"qwen3moe", down, true},
		"Gemma 4's router":        {"gemma4", down, false},
		"Gemma 4, requantized":    {"gemma4", slices.Concat(down, up), true},
		"one for each row":        {"llama", withScale("blk.0.attn_q", matrix, 2, 3), false},
		"a norm":                  {"llama", withScale("blk.0.attn_norm", []uint64{2}, 2), false},
		"Mamba's input":           {"nemotron_h", withScale("blk.0.ssm_in", matrix, 2), true},
		"the head":                {"llama", withScale("output", matrix, 2), true},
		"DiffusionGemma's router": {"diffusion-gemma", down, false},
		"Gemma 4, fused experts":  {"gemma4", slices.Concat(down, fused), true},
		"Gemma 4's router input":  {"gemma4", withScale("blk.3.ffn_gate_inp", matrix, 2, 3), false},
		"Gemma's attention":       {"gemma4", withScale("blk.0.attn_q", matrix, 2), true},
		"another kind of model":   {"flux", withScale("double_blocks.0.ffn_up", matrix, 2), false},
	} {
		keys := []mt.Key{{Name: "general.architecture", Value: test.architecture}}
		weight := mustRead(t, mt.GGUF{Keys: keys, Tensors: test.tensors}).Tensors[0]
		if weight.IsGrouped() != test.grouped {
			t.Errorf("%s: grouped is %v", name, weight.IsGrouped())
		}
	}
}

func TestScalesOfUnusualShapes(t *testing.T) {
	nvfp4 := func(shape []uint64, scales ...float32) []mt.GGUFTensor {
		tensors := scaledNVFP4(scales...)
		tensors[0].Shape = shape
		return tensors
	}
	fp8Rows := withScale("x", []uint64{2, 2}, 2, 3)
	fp8Rows[0].TypeID = idFP8
	byInteger := scaledNVFP4(2)
	byInteger[2].TypeID = idI32
	reshaped := []mt.Key{{Name: "comfy.gguf.orig_shape.x.weight", Value: []int32{4, 1, 32}}}
	for name, test := range map[string]struct {
		file    mt.GGUF
		decoded bool
	}{
		"for each row of NVFP4": {mt.GGUF{Tensors: nvfp4([]uint64{2, 64}, 2, 3)}, true},
		"for each row of FP8":   {mt.GGUF{Tensors: fp8Rows}, false},
		"an integer":            {mt.GGUF{Tensors: byInteger}, false},
		"for no experts":        {mt.GGUF{Tensors: nvfp4([]uint64{0, 1, 64})}, false},
		"for half a block":      {mt.GGUF{Tensors: scaledNVFP4(1, 2, 3, 4), Keys: reshaped}, false},
	} {
		if _, err := mustRead(t, test.file).Tensors[0].Values(); (err == nil) != test.decoded {
			t.Errorf("%s: got error %v", name, err)
		}
	}
}

func TestAnExpertLongerThanOneRead(t *testing.T) {
	const values = 300_001
	weight := mustRead(t, mt.GGUF{Tensors: withScale("blk.0.ffn_up_exps", []uint64{2, 1, values}, 2, 3)}).Tensors[0]
	got, err := weight.Values()
	if err != nil {
		t.Fatal(err)
	}
	want := slices.Concat(slices.Repeat([]float32{2}, values), slices.Repeat([]float32{3}, values))
	if !bytes.Equal(mt.Contents(t, got), mt.LittleEndian(want)) {
		t.Error("the scales were not applied")
	}
}

// The same bytes hold other values in another byte order, even if the scale's do not.
func TestALayoutHasTheByteOrderOfTheCodes(t *testing.T) {
	tensors := withScale("output", []uint64{2, 2}, 0)
	tensors[1].TypeID, tensors[1].Data = idFP8, []byte{0x40}
	little := mustRead(t, mt.GGUF{Tensors: tensors}).Tensors[0]
	big := mustRead(t, mt.GGUF{Tensors: tensors, BigEndian: true}).Tensors[0]
	if little.Layout != "scaled by F8_E4M3" || big.Layout != "scaled by F8_E4M3; codes big-endian" {
		t.Errorf("the layouts are %q and %q", little.Layout, big.Layout)
	}
}
