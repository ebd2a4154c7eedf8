package lora_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/edit"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf"
	mt "modelfs/internal/modeltest"
)

func apply(t *testing.T, edits edit.Edits, c *tensor.Container) *tensor.Container {
	t.Helper()
	edited, err := edits.Apply(c)
	if err != nil {
		t.Fatal(err)
	}
	return edited
}

// inFP8 returns the llama with other weights in its linear layers: FP8 codes and a scale.
func inFP8(t *testing.T) *tensor.Container {
	base := *mt.Open(t, bases+"llama/model.safetensors")
	var stored []*tensor.Tensor
	for _, each := range base.Tensors {
		if !strings.HasSuffix(each.Name, "_proj.weight") {
			stored = append(stored, each)
			continue
		}
		codes := make(blob.Bytes, each.Elements())
		for i := range codes {
			codes[i] = byte(i % 0x70)
		}
		scale := floatTensor(each.Name+"_scale_inv", nil, 0.3)
		stored = append(stored, tensor.New(each.Name, codec.F8E4M3, each.Shape, codes), scale)
	}
	folder := source.Memory{}
	for _, name := range []string{"config.json", "tokenizer.json", "tokenizer_config.json"} {
		folder[name] = mt.ReadFile(t, bases+"llama/"+name)
	}
	settings := `{"quantization_config": {"quant_method": "fp8"},`
	folder["config.json"] = append([]byte(settings), folder["config.json"][1:]...)
	base.Siblings = folder
	grouped, err := formats.Group(with(t, &base, stored...))
	if err != nil || !slices.ContainsFunc(grouped.Tensors, (*tensor.Tensor).IsGrouped) {
		t.Fatal("the model is not quantized:", err)
	}
	return grouped
}

func TestAQuantizedCheckpointBecomesAFloatModel(t *testing.T) {
	for _, name := range []string{"llama-plain", "llama-patterns"} { // the second leaves some weights quantized
		quantized := inFP8(t)
		merged := mustMerge(t, name, quantized, 1)
		decoded := mustMerge(t, name, apply(t, edit.Edits{Type: codec.F32}, quantized), 1)
		for i, got := range merged.Changed {
			if got.DType != codec.F32.Name {
				t.Errorf("%s is %s", got.Name, got.DType)
			}
			wantValues(t, got, decoded.Changed[i], 0)
		}
		files, err := hf.Folder(merged.Container, nil)
		if err != nil || bytes.Contains(mt.Contents(t, files["config.json"]), []byte("quantization")) {
			t.Errorf("%s: hf/ is no float model: %v", name, err)
		}
		apply(t, edit.Edits{For: "gguf"}, merged.Container)
	}
}

// OpenAI's own GPT-2 is saved without "transformer.", and an encoder's adapter may lack its "bert.".
func TestEitherSideMayBeOfTheBaseModelAlone(t *testing.T) {
	base, adapter := mt.Open(t, bases+"gpt2/model.safetensors"), openAdapter(t, "gpt2-conv1d")
	bare := edit.Edits{Rename: []edit.Rename{{From: "*transformer.*", To: "**"}}}
	want := mustMerge(t, "gpt2-conv1d", base, 1)
	for _, pair := range [][2]*tensor.Container{{adapter, apply(t, bare, base)}, {apply(t, bare, adapter), base}} {
		got, err := merge(pair[0], pair[1], 1)
		if err != nil {
			t.Fatal(err)
		}
		for i, each := range want.Tensors {
			wantValues(t, got.Tensors[i], each, 0)
		}
	}
}

func TestAdaptersAreMergedInTurnBeforeLayersMove(t *testing.T) {
	base := mt.Open(t, bases+"llama/model.safetensors")
	got := apply(t, edit.Edits{
		Adapters: []edit.Adapter{
			{From: openAdapter(t, "llama-plain")}, {From: openAdapter(t, "llama-dora"), Scale: new(0.5)},
		},
		Layers: []int{1},
	}, base)
	want := mustMerge(t, "llama-dora", mustMerge(t, "llama-plain", base, 1).Container, 0.5)
	moved, _ := got.Tensor("model.layers.0.mlp.up_proj.weight")
	original, _ := want.Tensor("model.layers.1.mlp.up_proj.weight")
	wantValues(t, moved, original, 0)
}

// PEFT saves the embeddings beside their factors, even if they are still the base's.
func TestACopyOfTheBaseUndoesNoEarlierAdapter(t *testing.T) {
	const name = "model.embed_tokens.weight"
	base, plain := mt.Open(t, bases+"qwen2/model.safetensors"), openAdapter(t, "qwen2-embedding")
	original, _ := base.Tensor(name)
	saved := original.Renamed("base_model.model.model.embed_tokens.base_layer.weight")
	withCopy := with(t, plain, append(slices.Clone(plain.Tensors), saved)...)
	got, _ := apply(t, edit.Edits{Adapters: []edit.Adapter{{From: withCopy}, {From: withCopy}}}, base).Tensor(name)
	want, _ := mustMerge(t, "qwen2-embedding", mustMerge(t, "qwen2-embedding", base, 1).Container, 1).Tensor(name)
	wantValues(t, got, want, 0)
}
