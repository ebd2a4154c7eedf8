package lora_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/lora"
	mt "modelfs/internal/modeltest"
)

// withSettings changes or adds keys of adapter_config.json.
func withSettings(t testing.TB, name, settings string) *tensor.Container {
	adapter := *openAdapter(t, name)
	fields, _ := hfconfig.Fields(mt.ReadFile(t, cases+name+"/adapter_config.json"))
	for _, field := range fields {
		if !strings.Contains(settings, `"`+field.Name+`":`) {
			settings += fmt.Sprintf(",%q: %s", field.Name, field.Value)
		}
	}
	adapter.Siblings = source.Memory{"adapter_config.json": []byte("{" + settings + "}")}
	return &adapter
}

func TestSettingsThatAreNotUnderstoodAreRefused(t *testing.T) {
	base := mt.Open(t, bases+"llama/model.safetensors")
	for settings, want := range map[string]string{
		`"peft_type": "IA3"`:                       "only LORA",
		`"init_lora_weights": "pissa_niter_4"`:     "path_initial_model_for_weight_conversion",
		`"init_lora_weights": []`:                  "init_lora_weights",
		`"alora_invocation_tokens": [1]`:           `"alora_invocation_tokens" is set`,
		`"layer_replication": [[0, 1]]`:            `"layer_replication" is set`,
		`"use_next_years_method": true`:            `"use_next_years_method" is set`,
		`"r": 4`:                                   "has rank 3, but the adapter's settings say 4",
		`"lora_alpha": NaN`:                        "lora_alpha is not a number",
		`"lora_alpha": 1e300`:                      "too large",
		`"use_dora": true`:                         "do not agree with use_dora",
		`"alpha_pattern": {"(?!q_proj).*proj": 2}`: "not a regular expression that is understood",
	} {
		_, err := merge(withSettings(t, "llama-plain", settings), base, 1)
		wantError(t, err, want)
	}
	if _, err := merge(withSettings(t, "llama-plain", `"use_next_years_method": false, "x": {}`), base, 1); err != nil {
		t.Error(err)
	}
}

func TestAdaptersForAnotherBaseAreRefused(t *testing.T) {
	for _, c := range []struct{ adapter, base, want string }{
		{"llama-plain", bases + "qwen2/model.safetensors", "does not fit the base"},
		{"llama-plain", bases + "gpt2/model.safetensors", "has no place"},
		{"llama-gguf", bases + "qwen2.gguf", `for the architecture "llama"`},
		{"llama-gguf", bases + "llama/model.safetensors", "must be a GGUF"},
		{"unet-kohya", bases + "llama/model.safetensors", "has no place"},
		{"mixtral-experts", bases + "llama/model.safetensors", "has no place"},
	} {
		_, err := merge(openAdapter(t, c.adapter), mt.Open(t, c.base), 1)
		wantError(t, err, c.want)
	}
	_, err := lora.Read(mt.Open(t, bases+"llama.gguf"))
	wantError(t, err, lora.ErrNotAdapter.Error())
}

func floatTensor(name string, shape []int64, values ...float32) *tensor.Tensor {
	return tensor.New(name, codec.F32, shape, blob.Bytes(codec.Bytes(values)))
}

func with(t *testing.T, c *tensor.Container, tensors ...*tensor.Tensor) *tensor.Container {
	t.Helper()
	changed, err := c.With(c.Metadata, tensors)
	if err != nil {
		t.Fatal(err)
	}
	return changed
}

func TestStrayAndMissingTensorsAreRefused(t *testing.T) {
	peft, kohya, gguf := openAdapter(t, "llama-plain"), openAdapter(t, "unet-kohya"), openAdapter(t, "llama-gguf")
	plus := func(c *tensor.Container, name string) *tensor.Container {
		return with(t, c, append(slices.Clone(c.Tensors), floatTensor(name, []int64{1}, 1))...)
	}
	alone, activated := *peft, *gguf
	alone.Siblings = source.Memory(nil)
	activated.Metadata = gguf.Metadata.Clone()
	activated.Metadata.Set("adapter.alora.invocation_tokens", meta.SliceOf([]uint32{1}))
	base := mt.Open(t, bases+"llama/model.safetensors")
	for adapter, want := range map[*tensor.Container]string{
		with(t, peft, peft.Tensors[1:]...):                          "without both of its layer's factors",
		plus(peft, "base_model.model.score.weight"):                 `"score.weight" has no place`,
		plus(peft, "base_model.model.model.norm.weight"):            "has shape [1], but the base's has [16]",
		plus(kohya, "lora_unet_conv_in.dora_scale"):                 "no part of a plain LoRA",
		plus(gguf, "output_norm.weight"):                            "neither a lora_a nor a lora_b",
		&alone:                                                      "no adapter_config.json beside it",
		&activated:                                                  "invocation_tokens",
		with(t, kohya, floatTensor("a.lora_down.weight", nil, 1.0)): "is no matrix",
	} {
		_, err := merge(adapter, base, 1)
		wantError(t, err, want)
	}
}

// The values are small whole numbers, so the formulas of ComfyUI and llama.cpp give them exactly.
func TestFormsThatNoToolHereMerges(t *testing.T) {
	single, gguf := openAdapter(t, "unet-kohya"), openAdapter(t, "llama-gguf") // whose alpha is 7
	unet, llama := mt.Open(t, cases+"unet.safetensors"), mt.Open(t, bases+"llama.gguf")
	column, row, square := []int64{2, 1}, []int64{1, 2}, []int64{2, 2}
	for _, c := range []struct {
		adapter, base *tensor.Container
		want          []float32
	}{
		{
			with(t, single, floatTensor("diffusion_model.a.b.lora.down.weight", row, 1, 2),
				floatTensor("diffusion_model.a.b.lora.up.weight", column, 3, 4),
				floatTensor("diffusion_model.a.b.diff", square, 0, 0, 0, 50)),
			with(t, unet, floatTensor("model.diffusion_model.a.b.weight", square, 1, 1, 1, 1)),
			[]float32{7, 13, 9, 117},
		},
		{
			with(t, gguf, floatTensor("token_embd.weight.lora_a", column, 1, 2),
				floatTensor("token_embd.weight.lora_b", column, 3, 4)),
			with(t, llama, floatTensor("token_embd.weight", square, 1, 1, 1, 1)),
			[]float32{43, 57, 85, 113},
		},
		{
			with(t, gguf, floatTensor("exps.weight.lora_a", []int64{2, 1, 2}, 1, 2, 3, 4),
				floatTensor("exps.weight.lora_b", []int64{2, 1, 1}, 1, -1)),
			with(t, llama, floatTensor("exps.weight", []int64{2, 1, 2}, 1, 1, 1, 1)),
			[]float32{15, 29, -41, -55},
		},
	} {
		merged, err := merge(c.adapter, c.base, 2)
		if err != nil {
			t.Fatal(err)
		}
		mt.Contents(t, merged.Tensors[0].Raw) // at every offset
		if got := floats(t, merged.Tensors[0]); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", c.base.Tensors[0].Name, got, c.want)
		}
	}
}

func FuzzAdapter(f *testing.F) {
	var models []*tensor.Container
	names := []string{"llama-patterns", "qwen2-tokens", "qwen2-tied-lora", "gpt2-dora", "mixtral-experts"}
	for i, name := range names {
		stem := cases + name + "/adapter_"
		f.Add(uint8(i), mt.ReadFile(f, stem+"model.safetensors"), mt.ReadFile(f, stem+"config.json"))
		models = append(models, mt.Open(f, baseOf(name)+"/model.safetensors"))
	}
	f.Add(uint8(len(models)), mt.ReadFile(f, cases+"unet-diffusers/adapter.safetensors"), []byte{})
	f.Add(uint8(len(models)+1), mt.ReadFile(f, cases+"llama-gguf/adapter.gguf"), []byte{})
	models = append(models, mt.Open(f, cases+"unet.safetensors"), mt.Open(f, bases+"llama.gguf"))
	f.Fuzz(func(t *testing.T, base uint8, file, config []byte) {
		adapter, err := mt.Read("adapter.safetensors", file, source.Memory{"adapter_config.json": config})
		if err != nil {
			return
		}
		if merged, err := merge(adapter, models[int(base)%len(models)], 1); err == nil {
			mt.Exercise(t, merged.Container)
		}
	})
}
