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
	editing "modelfs/formats/edit"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf"
	"modelfs/internal/modeltest"
)

const (
	quantizedConfig = `{"model_type": "llama", "quantization_config": {"quant_method": "fp8"},
		"torch_dtype": "bfloat16"}`
	upProjection = "model.layers.0.mlp.up_proj"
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
	got := slices.Sorted(maps.Keys(files))
	want := []string{
		"chat_template.jinja", "config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	for name, file := range files {
		if !slices.Equal(modeltest.Contents(t, file), modeltest.ReadFile(t, originalFile("llama", name))) {
			t.Errorf("%s differs from the original", name)
		}
	}
}

func TestQuantizedCheckpoint(t *testing.T) {
	scales := []edit{
		put(zeros(upProjection+".input_scale", codec.F32, 1)),
		put(zeros("model.layers.0.self_attn.k_scale", codec.F32)),
	}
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
	config := files.object(t, "config.json")
	if !maps.Equal(config, object{"model_type": "llama", "dtype": "float32", "torch_dtype": "float32"}) {
		t.Errorf("got %v", config)
	}
}

func TestConfigKeepsWhatItCan(t *testing.T) {
	const saved = "\ufeff{\"limit\": [0.10, Infinity],\r\n\"quantization\": {\"bits\": 4}, \"NaN\": NaN, " +
		`"text_config": {"dtype": "float16", "quantization_config": {}, "big": 123456789012345678901}, ` +
		`"vision_config": {}}`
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
	files := folderOf(t, beside(quantizedLlama(t), saved), codec.BF16)
	if got := modeltest.Contents(t, files["config.json"]); string(got) != want {
		t.Errorf("got %s", got)
	}
}

// withType returns a model of any type that has just these tensors and a float weight.
func withType(t testing.TB, modelType string, tensors ...*tensor.Tensor) *tensor.Container {
	c := must(original(t, "llama").With(meta.Map{}, append(tensors, zeros("norm.weight", codec.F32, 2))))
	return beside(c, `{"model_type": "`+modelType+`"}`)
}

func TestQuantizedMatricesGetTheFloatModelsOrder(t *testing.T) {
	for _, c := range []struct {
		modelType    string
		stored       *tensor.Tensor
		isTransposed bool
	}{
		{"gpt_oss", noise("mlp.experts.down_proj", codec.F32, 3, 32, 32), false},
		{"gpt2", noise("h.0.attn.c_attn.weight", codec.F32, 48, 16), true},
		{"gpt2", noise("h.0.attn.c_attn.weight", codec.F32, 16, 48), false},
		{"gpt2", noise("h.0.mlp.c_fc.weight", codec.F32, 64, 16), true},
		{"gpt2", noise("h.0.mlp.c_proj.weight", codec.F32, 16, 64), true},
		{"gpt2", noise("h.0.mlp.c_proj.weight", codec.F32, 64, 16), false},
		{"starcoder2", noise("layers.0.mlp.c_fc.weight", codec.F32, 64, 16), false},
		{"mixtral", noise("layers.0.block_sparse_moe.experts.1.w1.weight", codec.F32, 4, 16), false},
	} {
		want := c.stored
		if c.isTransposed {
			want = transposedByHand(want)
		}
		weights := folderOf(t, withType(t, c.modelType, asGrouped(c.stored)), nil).weights(t)
		if !sameValues(get(weights, want.Name), want) {
			t.Errorf("%s: %s %v has other values", c.modelType, want.Name, c.stored.Shape)
		}
	}
}

func TestModelsThatLoadNumberedExperts(t *testing.T) {
	c := withType(t, "", asGrouped(zeros("mlp.experts.0.up_proj.weight", codec.F32, 4, 4)))
	refused(t, c, "may need them stacked")
	for _, config := range []string{
		`{"text_config": {"model_type": "qwen3_moe"}}`, `{"auto_map": {}}`, `{"_class_name": "HiDream"}`,
	} {
		folderOf(t, beside(c, config), nil)
	}
}

// withSettings returns a quantized model that has further settings of quantization.
func withSettings(t testing.TB, settings string) *tensor.Container {
	return beside(quantizedLlama(t), `{"quantization_config": {"quant_method": "fp8", `+settings+`}}`)
}

func TestHarmlessSettingsAreAccepted(t *testing.T) {
	for _, settings := range []string{
		`"bits": 4, "damp_percent": 0.01, "desc_act": true, "model_file_base_name": "model", "true_sequential": true`,
		`"meta": {"quantizer": ["gptqmodel:2.2.0"], "rotation": null}, "pack_dtype": "int32", "lm_head": true`,
		`"hyb_act": true, "pack_impl": "cpu", "kv_cache_schema_version": 1, "act_per_tensor": true, "act_bits": 8`,
		`"rotation": null, "adapter": {}, "transform_config": {}, "online": false, "note": "", "extra": []`,
		`"config_groups": {"group_0": {}}, "ignore": ["lm_head"], "quantization_status": "compressed"`,
		`"` + upProjection + `": {"group_size": 64, "bits": 8}`,
	} {
		folderOf(t, withSettings(t, settings), nil)
	}
	const ofModelOpt = `{"producer": {"name": "modelopt"}, "quantization": {"quant_algo": "FP8"}}`
	folderOf(t, beside(quantizedLlama(t), "{}", "hf_quant_config.json", ofModelOpt), nil)
}

func TestUnsetReachesTheQuantizersOwnFiles(t *testing.T) {
	const note = `{"note": 1}`
	c := beside(quantizedLlama(t), `{"quantization_config": `+note+`}`,
		"quantize_config.json", note, "hf_quant_config.json", `{"quantization": `+note+`}`)
	refused(t, c, `"note"`)
	edits := editing.Edits{Unset: []string{"quantization_config.note"}}
	folderOf(t, must(edits.Apply(c)), nil)
}

func TestOwnCodeAccountsForItsParameters(t *testing.T) {
	const config = `{"auto_map": {"AutoModel": "net.Net"}}`
	const code = "self.q_scale = nn.Parameter(x)\nself.register_buffer(\n'sub_GN', x)\nself.scales = 2"
	with := func(name string) *tensor.Container {
		return beside(quantizedLlama(t, put(zeros(name, codec.F32, 4))), config, "net.py", code)
	}
	if _, kept := folderOf(t, with("attn.q_scale"), nil).weights(t).Tensor("attn.q_scale"); !kept {
		t.Error("a parameter was taken for a scale of activations")
	}
	folderOf(t, with("vision.sub_GN"), nil)
	refused(t, with("mlp.act.scales"), "may be the quantizer's")
}

// A refusal is a model without hf/, and a part of the reason.
type refusal struct {
	want  string
	model *tensor.Container
}

func allRefused(t *testing.T, refusals []refusal) {
	t.Helper()
	for _, r := range refusals {
		refused(t, r.model, r.want)
	}
}

func TestUnknownSettingsAreRefused(t *testing.T) {
	const rotation = `{"rotation": "hadamard"}`
	quantized := quantizedLlama(t)
	allRefused(t, []refusal{
		{`"rotation"`, withSettings(t, `"rotation": "hadamard"`)},
		{`"meta.rotation"`, withSettings(t, `"meta": `+rotation)},
		{`"adapter"`, withSettings(t, `"adapter": {"name": "lora", "rank": 8}`)},
		{`"transform_config"`, withSettings(t, `"transform_config": {"config_groups": {}}`)},
		{`"tomorrows_idea"`, withSettings(t, `"tomorrows_idea": 0`)},
		{`"rotation"`, beside(quantized, `{"text_config": {"compression_config": `+rotation+`}}`)},
		{`"rotation"`, beside(quantized, "{}", "quantize_config.json", rotation)},
		{`"rotation"`, beside(quantized, "{}", "hf_quant_config.json", `{"quantization": `+rotation+`}`)},
		{`"rotation"`, edited(beside(quantized, "{}"), set("quantization_config", rotation))},
		{"quant_config.json cannot be read", beside(quantized, "{}", "quant_config.json", "{")},
	})
}

func TestLeftoversOfQuantizationAreRefused(t *testing.T) {
	plain := original(t, "llama")
	with := func(name string, typ *codec.Type) *tensor.Container {
		return quantizedLlama(t, put(zeros(name, typ, 4)))
	}
	matrix := func(name string) *tensor.Tensor { return asGrouped(zeros(name, codec.F32, 4, 4)) }
	packed := asGrouped(zeros("mlp.experts.down_proj", codec.F32, 2, 4, 4))
	packed.Members[0] = zeros(packed.Name, codec.U8, 2, 4, 2)
	linear := asGrouped(zeros("h.0.attn.c_attn.weight", codec.F32, 12, 4))
	taken := zeros("mlp.experts.gate_up_proj", codec.F32, 1, 32, 32)
	opaque := tensor.Opaque("x.qweight", "I32", nil, blob.Zeros(4), errors.New("unknown"))
	allRefused(t, []refusal{
		{"no weight is decoded", beside(plain, quantizedConfig)},
		{"no weight is decoded", beside(plain, "{}", "quantize_config.json", "{}")},
		{"is F8_E4M3", must(quantizedLlama(t).Stored())},
		{"is F8_E4M3", beside(must(quantizedLlama(t).Stored()), "{}")},
		{"cannot be decoded", quantizedLlama(t, put(opaque))},
		{"is I32", with("model.layers.1.mlp.up_proj.codes", codec.I32)},
		{"a quantized layer", with(upProjection+".pre_quant_scale", codec.F32)},
		{"a quantized layer", with(upProjection+".v_input.weight", codec.F32)},
		{`act.scales" may be the quantizer's`, with("model.layers.0.mlp.act.scales", codec.F32)},
		{`had_K" may be the quantizer's`, with("model.layers.0.mlp.had_K", codec.F32)},
		{"may need them stacked", withType(t, "llama4", matrix("feed_forward.experts.0.up_proj.weight"))},
		{"may need them stacked", withType(t, "gpt_oss", matrix("mlp.experts.down_projs.0.weight"))},
		{"in which order", withType(t, "llama4", packed)},
		{"in which order", edited(gptOSSOf(t, 1, 32, 32), put(taken))},
		{"in which order", withType(t, "gpt2", linear, zeros("h.0.attn.c_proj.weight", codec.F32, 4, 4))},
		{"in which order", withType(t, "gpt2", matrix("h.0.attn.c_proj.weight"))},
	})
}

// configured returns a family's original with other text in its config.json.
func configured(t testing.TB, family string, oldAndNew ...string) *tensor.Container {
	config := string(modeltest.ReadFile(t, originalFile(family, "config.json")))
	return beside(original(t, family), strings.NewReplacer(oldAndNew...).Replace(config))
}

func TestKnownFamiliesMustBeWhole(t *testing.T) {
	llama := original(t, "llama")
	quantized := edited(llama, put(asGrouped(get(llama, upProjection+".weight"))))
	allRefused(t, []refusal{
		{`"model.norm.weight" is missing`, edited(llama, drop("model.norm.weight"))},
		{`"lm_head.weight" is missing`, edited(llama, drop("lm_head.weight"))},
		{`"model.embed_tokens.weight" is missing`, edited(llama, drop("model.embed_tokens.weight"))},
		{`up_proj.bias" is missing`, edited(llama, drop(upProjection+".bias"))},
		{`"transformer.h.1.ln_2.bias" is missing`, edited(original(t, "gpt2"), drop("transformer.h.1.ln_2.bias"))},
		{"model.layers.2.", configured(t, "llama", `"num_hidden_layers": 2`, `"num_hidden_layers": 200`)},
		{"than the limit", configured(t, "llama", `"num_hidden_layers": 2`, `"num_hidden_layers": 2000000000`)},
		{"is missing", edited(configured(t, "llama", `"llama"`, `"mistral"`), prefixed("module."))},
		{"has no place", edited(quantized, put(zeros("model.layers.0.mlp.rotation.weight", codec.F32, 4, 4)))},
		{"has no place", edited(quantized, put(zeros("model.layers.0.input_layernorm.bias", codec.F32, 16)))},
	})
	qwen2, mixture := original(t, "qwen2"), original(t, "qwen3moe")
	embedding := get(qwen2, "model.embed_tokens.weight")
	const expert, output = "model.layers.0.mlp.experts.0.up_proj.weight", "model.layers.0.self_attn.o_proj"
	for _, c := range []*tensor.Container{
		edited(configured(t, "llama", "ForCausalLM", "Model"), drop("lm_head.weight")),
		edited(configured(t, "llama", `"model_type"`, `"auto_map": {}, "model_type"`), drop("model.norm.weight")),
		edited(llama, drop("lm_head.weight"), rename(strings.NewReplacer("model.", "").Replace)),
		edited(qwen2, drop(embedding.Name), put(embedding.Renamed("lm_head.weight"))),
		edited(qwen2, put(asGrouped(get(qwen2, output+".weight"))), put(zeros(output+".bias", codec.F16, 16))),
		edited(quantized, put(zeros("score.weight", codec.F32, 2, 16))),
		edited(quantized, put(zeros("model.layers.0.self_attn.rotary_emb.inv_freq", codec.F32, 4))),
		edited(mixture, put(asGrouped(get(mixture, expert))), put(zeros(upProjection+".weight", codec.F32))),
	} {
		folderOf(t, c, nil)
	}
}

func TestOtherTensorsAreNotTheModel(t *testing.T) {
	plain := original(t, "llama")
	alone, shard, onnx := *plain, *plain, *plain
	ggufShard := *converted(t, "llama")
	ggufShard.Partial = true
	alone.Siblings, shard.Partial, onnx.Format = source.Memory(nil), true, "onnx"
	allRefused(t, []refusal{
		{"this is onnx", &onnx},
		{"no config.json", &alone},
		{"opened alone", &shard},
		{"opened alone", &ggufShard},
		{"saved from flax", edited(plain, set("format", "flax"))},
		{"not a JSON object", beside(plain, "[]")},
		{"config.json cannot be read", beside(plain, `{"a": 1,`)},
		{"MLX may have", edited(beside(plain, `{"model_type": "mixtral"}`), set("format", "mlx"))},
		{"MLX may have", beside(plain, `{"model_type": "mixtral", "quantization": {"group_size": 64}}`)},
		{"training run", edited(plain, prefixed("state_dict."))},
		{"training run", edited(plain, prefixed("_orig_mod."))},
		{"an adapter", edited(plain, put(zeros("base_model.model.q_proj.lora_A.weight", codec.F32, 1)))},
		{"Mistral's own code", withType(t, "mixtral", zeros("layers.0.attention.wo.weight", codec.F32, 1))},
		{"named as a weight", edited(plain, rename(strings.NewReplacer("weight", "exp_avg").Replace))},
	})
}

func named(c *tensor.Container, file string) *tensor.Container {
	renamed := *c
	renamed.File = file
	return &renamed
}

func TestFileOfAnotherName(t *testing.T) {
	const config = `{"model_type": "other", "num_hidden_layers": 2}`
	llama := original(t, "llama")
	weights := string(modeltest.ReadFile(t, originalFile("llama", "model.safetensors")))
	withMain := named(beside(llama, config, "model.safetensors", weights), "consolidated.safetensors")
	withoutMain := named(beside(llama, config, "model.safetensors", "not downloaded"), "best.safetensors")
	elsewhere := beside(llama, `{"transformers_weights": "real.safetensors"}`, "real.safetensors", weights)
	allRefused(t, []refusal{
		{`describes "model.safetensors"`, edited(withMain, prefixed("vision."))},
		{`"model.norm.weight" of shape [16]`, edited(withMain, put(zeros("model.norm.weight", codec.F32, 8)))},
		{`describes "real.safetensors"`, edited(elsewhere, drop("model.norm.weight"))},
		{"if it is, pack it as model.safetensors", edited(withoutMain, prefixed("net."))},
		{"nothing shows", named(beside(llama, strings.Replace(config, "2", "3", 1)), "draft.safetensors")},
		{"nothing shows", named(withType(t, "other"), "adapter_model.safetensors")},
	})
	for _, c := range []*tensor.Container{
		withMain, withoutMain,
		named(withType(t, "other"), "model.fp16.safetensors"), named(elsewhere, "real.safetensors"),
	} {
		if got := folderOf(t, c, nil).object(t, "config.json"); got["transformers_weights"] != nil {
			t.Errorf("config.json still names another file: %v", got)
		}
	}
}

func TestEditsThatLeaveWeightsMissing(t *testing.T) {
	apply := func(c *tensor.Container, dropped string, settings ...string) *tensor.Container {
		edits := editing.Edits{Drop: strings.Fields(dropped)}
		for pair := range slices.Chunk(settings, 2) {
			edits.Set = append(edits.Set, editing.Setting{Key: pair[0], Value: pair[1]})
		}
		return must(edits.Apply(c))
	}
	other, tied := configured(t, "llama", `"llama"`, `"other"`), configured(t, "qwen2", `"qwen2"`, `"other"`)
	nested := beside(other, `{"text_config": {"num_hidden_layers": 2}}`)
	allRefused(t, []refusal{
		{`"model.norm.weight" was dropped`, apply(other, "model.norm.weight")},
		{`"lm_head.weight" was dropped`, apply(other, "lm_head.weight")},
		{`"model.layers.1.`, apply(other, "model.layers.1.*")},
		{`"model.layers.0.`, apply(other, "model.layers.0.*", "num_hidden_layers", "1")},
		{"set to 3 layers", apply(other, "", "num_hidden_layers", "3")},
		{"set to 3 layers", apply(nested, "", "text_config.num_hidden_layers", "3")},
		{`no tensor "lm_head.weight"`, apply(tied, "", "tie_word_embeddings", "false")},
	})
	const mask = "model.layers.0.attn.bias"
	for _, c := range []*tensor.Container{
		apply(other, "model.layers.1.*", "num_hidden_layers", "1"),
		apply(other, "lm_head.weight", "tie_word_embeddings", "true"),
		apply(edited(other, put(zeros(mask, codec.F32, 1))), mask),
		apply(edited(other, put(zeros("optimizer.state.0.exp_avg", codec.F32, 1))), "optimizer.*"),
	} {
		folderOf(t, c, nil)
	}
	retyped := apply(quantizedLlama(t), "", "torch_dtype", "float16")
	if got := folderOf(t, retyped, nil).object(t, "config.json"); got["dtype"] != "float16" {
		t.Errorf("the type that was set is lost: %v", got)
	}
}

func TestDiffusersGetsItsOwnNames(t *testing.T) {
	c := beside(quantizedLlama(t), `{"_class_name": "UNet2DModel", "quantization_config": {"quant_method": "fp8"}}`)
	files := folderOf(t, named(c, "diffusion_pytorch_model.safetensors"), codec.F16)
	if len(files) != 2 || files["diffusion_pytorch_model.safetensors"] == nil {
		t.Errorf("got %v", slices.Sorted(maps.Keys(files)))
	}
	if got := files.object(t, "config.json"); !maps.Equal(got, object{"_class_name": "UNet2DModel"}) {
		t.Errorf("got %v", got)
	}
}

func TestMaskThatF16CannotHoldIsLeftOut(t *testing.T) {
	const mask = "transformer.h.0.attn.attention.masked_bias"
	c := withType(t, "gpt_neo", fromFloats(mask, []float32{-1e9}))
	if _, kept := folderOf(t, c, codec.F16).weights(t).Tensor(mask); kept {
		t.Error("it is there")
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

func TestModelOptsStackedExpertsKeepTheirOrder(t *testing.T) {
	stacked := modeltest.Open(t, "../grouped/testdata/modelopt-stacked/model.safetensors")
	experts := get(stacked, "experts.gate_up_proj")
	if got := get(writtenOnce(t, withType(t, "llama4", experts)), experts.Name); !sameValues(got, experts) {
		t.Errorf("they have shape %v, or other values", got.Shape)
	}
}
