package hf_test

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf"
	"modelfs/internal/modeltest"
)

const (
	quantizedConfig = `{"model_type": "llama", "quantization_config": {"quant_method": "fp8"}, "torch_dtype": "bfloat16"}`
	upProjection    = "model.layers.0.mlp.up_proj"
)

// beside returns c in a folder that has the given config.json and other files, as name and contents.
func beside(c *tensor.Container, config string, others ...string) *tensor.Container {
	files := source.Memory{"config.json": []byte(config)}
	for pair := range slices.Chunk(others, 2) {
		files[pair[0]] = []byte(pair[1])
	}
	moved := *c
	moved.Siblings = files
	return &moved
}

func quantizedLlama(t testing.TB, edits ...edit) *tensor.Container {
	c := original(t, "llama")
	return edited(beside(edited(c, put(asGrouped(get(c, upProjection+".weight")))), quantizedConfig), edits...)
}

func TestFloatCheckpointStaysAsItIs(t *testing.T) {
	files := folderOf(t, original(t, "llama"), nil)
	if got := slices.Sorted(maps.Keys(files)); !slices.Equal(got, []string{"config.json", "model.safetensors", "tokenizer.json"}) {
		t.Errorf("got %v", got)
	}
	for name, file := range files {
		if !slices.Equal(modeltest.Contents(t, file), modeltest.ReadFile(t, originalFile("llama", name))) {
			t.Errorf("%s differs from the original", name)
		}
	}
}

func TestQuantizedCheckpoint(t *testing.T) {
	scales := []edit{put(zeros(upProjection+".input_scale", codec.F32, 1)), put(zeros("model.layers.0.self_attn.k_scale", codec.F32))}
	files, want := folderOf(t, quantizedLlama(t, scales...), nil), original(t, "llama")
	got := files.weights(t)
	for _, each := range got.Tensors {
		if w, ok := want.Tensor(each.Name); !ok || !sameValues(each, w) {
			t.Errorf("%s is not the original's", each.Name)
		}
	}
	if len(got.Tensors) != len(want.Tensors) || get(got, upProjection+".weight").DType != "F32" {
		t.Errorf("got %d tensors, want %d with the decoded one in F32", len(got.Tensors), len(want.Tensors))
	}
	if config := files.object(t, "config.json"); !maps.Equal(config, object{"model_type": "llama", "dtype": "float32", "torch_dtype": "float32"}) {
		t.Errorf("got %v", config)
	}
}

func TestConfigKeepsWhatItCan(t *testing.T) {
	const saved = "\ufeff{\"limit\": [0.10, Infinity],\r\n\"quantization\": {\"bits\": 4}, \"NaN\": NaN, " +
		`"text_config": {"dtype": "float16", "quantization_config": {}, "big": 123456789012345678901}, "vision_config": {}}`
	const want = `{
  "limit": [0.10, Infinity],
  "NaN": NaN,
  "text_config": {
    "big": 123456789012345678901,
    "dtype": "bfloat16",
    "torch_dtype": "bfloat16"
  },
  "vision_config": {
  },
  "dtype": "bfloat16",
  "torch_dtype": "bfloat16"
}
`
	if got := modeltest.Contents(t, folderOf(t, beside(quantizedLlama(t), saved), codec.BF16)["config.json"]); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestQuantizedMatricesGetTheFloatModelsLayout(t *testing.T) {
	values := floatsOf(get(original(t, "llama"), "lm_head.weight"))
	for modelType, stored := range map[string]*tensor.Tensor{
		"gpt_oss": fromFloats("model.layers.0.mlp.experts.down_proj", values[:3*20*32], 3, 20, 32),
		"gpt2":    fromFloats("transformer.h.0.attn.c_attn.weight", values[:48*16], 48, 16),
	} {
		c := beside(edited(original(t, "llama"), put(asGrouped(stored))), `{"model_type": "`+modelType+`"}`)
		if !sameValues(get(folderOf(t, c, nil).weights(t), stored.Name), transposedByHand(stored)) {
			t.Errorf("%s is not transposed", stored.Name)
		}
	}
}

func TestCheckpointRefusals(t *testing.T) {
	plain := original(t, "llama")
	alone := *plain
	alone.Siblings = source.Memory(nil)
	shard := *plain
	shard.Partial = true
	onnx := *plain
	onnx.Format = "onnx"
	for want, c := range map[string]*tensor.Container{
		"this is onnx":               &onnx,
		"no config.json":             &alone,
		"not a JSON object":          beside(plain, "[]"),
		"after top-level":            beside(plain, "{} {}"),
		"config.json cannot be read": beside(plain, `{"a": 1,`),
		"no weight is decoded":       beside(plain, quantizedConfig),
		"say that it is":             beside(plain, "{}", "quantize_config.json", "{}"),
		"is F8_E4M3":                 must(quantizedLlama(t).Stored()),
		"is I32":                     quantizedLlama(t, put(zeros("model.layers.1.mlp.up_proj.codes", codec.I32, 4))),
		"a quantized layer":          quantizedLlama(t, put(zeros(upProjection+".pre_quant_scale", codec.F32, 16))),
		"v_input.weight":             quantizedLlama(t, put(zeros(upProjection+".v_input.weight", codec.F32, 16, 16))),
		"limit of 16 MiB":            beside(plain, strings.Repeat(" ", 16<<20)+"{}"),
		"cannot be decoded":          quantizedLlama(t, put(tensor.Opaque("x.qweight", "I32", nil, blob.Zeros(4), errors.New("unknown")))),
		"transform_config":           beside(quantizedLlama(t), `{"quantization_config": {"transform_config": {"config_groups": {}}}}`),
		"MLX may have":               edited(beside(plain, `{"model_type": "mixtral"}`), set("format", "mlx")),
		"training run":               edited(plain, rename(func(s string) string { return "state_dict." + s })),
		"an adapter":                 edited(plain, put(zeros("base_model.model.q_proj.lora_A.weight", codec.F32, 1))),
		"named as a weight":          edited(plain, rename(func(s string) string { return strings.ReplaceAll(s, "weight", "exp_avg") })),
		"opened alone":               &shard,
	} {
		refused(t, c, want)
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(modeltest.ReadFile(f, originalFile("gemma3", "config.json")))
	f.Add([]byte(`{"text_config": ` + quantizedConfig + `, "limit": [-Infinity, "\\NaN"]}`))
	c := quantizedLlama(f)
	f.Fuzz(func(t *testing.T, config []byte) {
		files, err := hf.Folder(beside(c, string(config)), nil)
		if err != nil {
			return
		}
		if got := modeltest.Contents(t, files["config.json"]); json.Valid(config) && !json.Valid(got) {
			t.Fatalf("%s became %s", config, got)
		}
	})
}
