package hf_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/gguf"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/family"
	"modelfs/internal/modeltest"
)

// absent as the value of a field removes it.
const absent = "(absent)"

// reconfigured returns a family's original with some fields of its text model changed, given as JSON,
// and with further files as name and contents.
func reconfigured(t testing.TB, name, changes string, others ...string) *tensor.Container {
	files := source.Memory{}
	for _, entry := range must(os.ReadDir(originalFile(name, "."))) {
		files[entry.Name()] = modeltest.ReadFile(t, originalFile(name, entry.Name()))
	}
	config := parse(t, files["config.json"])
	fields := config
	if text, ok := config["text_config"].(object); ok {
		fields = text
	}
	maps.Copy(fields, parse(t, []byte("{"+changes+"}")))
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == absent })
	files["config.json"] = must(json.Marshal(config))
	for pair := range slices.Chunk(others, 2) {
		files[pair[0]] = []byte(pair[1])
	}
	moved := *original(t, name)
	moved.Siblings = files
	return &moved
}

func toGGUF(t *testing.T, c *tensor.Container) (result *tensor.Container, notes string) {
	t.Helper()
	result, err := family.ToGGUF(c, family.Options{Report: func(line string) { notes += line + "\n" }})
	if err != nil {
		t.Fatal(err)
	}
	return result, notes
}

func TestSpellingsOfOneModelConvertAlike(t *testing.T) {
	const old = `"rope_parameters": "(absent)", `
	for _, c := range []struct{ family, changes string }{
		{"llama", old + `"rope_scaling": null, "is_llama_config": true, "rope_interleaved": false, "pruned_heads": {},
			"_name_or_path": "x", "unsloth_fixed": true, "transformers.js_config": {"a": 1}, "mystery": null`},
		{"llama", `"architectures": "(absent)", "hidden_act": "swish"`},
		{"llama", `"model_type": "(absent)"`},
		{"llama", `"bias": false, "auto_map": {}, "use_sliding_window": false, "max_window_layers": 28,
			"pad_token": "<pad>", "unsloth_version": "2025.6.2", "num_logits_to_keep": 1, "max_seq_length": 2048`},
		{"llama3", old + `"rope_theta": 500000, "rope_scaling": {"rope_type": "llama3", "factor": 32,
			"low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192}`},
		{"qwen2", old + `"rope_theta": 1e6, "layer_types": "(absent)", "sliding_window": 4, "use_mrope": false,
			"rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 16}`},
		{"qwen3moe", `"num_local_experts": "(absent)", "num_experts": 3,
			"qkv_bias": false, "use_qk_norm": true, "shared_expert_intermediate_size": 0`},
		{"gemma3", old + `"rope_scaling": {"rope_type": "linear", "factor": 8}, "layer_types": "(absent)",
			"hidden_activation": "(absent)", "tie_word_embeddings": "(absent)"`},
		{"mixtral", `"sliding_window": 1000000`},
		{"mixtral", `"sliding_window": 64, "layer_types": ["full_attention", "sliding_attention"]`},
		{"llama", `"layer_types": ["full_attention", "full_attention"], "keys_to_ignore_at_inference": ["x"],
			"base_model_tp_plan": {"a": "b"}, "use_flash_attention_2": true, "hidden_dropout_prob": 0.1`},
		{"qwen2", `"dual_chunk_attention_config": {"chunk_size": 262144}`},
		{"qwen2", `"rope_theta": 1e6, "rope_scaling": {"type": "yarn", "factor": 4, "attn_factor": 1,
			"extrapolation_factor": 1, "original_max_position_embeddings": 16}`},
		{"gpt2", `"n_ctx": "(absent)", "n_special": 0, "task_specific_params": {"text-generation": {}}`},
	} {
		got, notes := toGGUF(t, reconfigured(t, c.family, c.changes))
		want, _ := toGGUF(t, original(t, c.family))
		found := slices.Concat(differingSettings(got.Metadata, want.Metadata), differingTensors(got, want))
		if found != nil || notes != "" {
			t.Errorf("%s with %s: these differ: %v; notes: %s", c.family, c.changes, found, notes)
		}
	}
}

// The numbers follow from transformers' modeling_rope_utils.py and llama.cpp's llama-context.cpp.
func TestSettingsThatTheConverterLosesAreKept(t *testing.T) {
	const yarn = `"rope_parameters": {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 16, `
	usual := 1 + 0.1*math.Log(4)
	for _, c := range []struct {
		family, changes string
		keys            map[string]float64
		inHF            string
	}{
		{"mixtral", `"sliding_window": 8`,
			map[string]float64{"llama.attention.sliding_window": 8, "llama.context_length": 8}, `"sliding_window":8`},
		{"llama3", `"architectures": ["MinistralForCausalLM"], "model_type": "ministral", "sliding_window": 8,
			"layer_types": ["sliding_attention"]`, map[string]float64{"llama.context_length": 8}, `"sliding_window":8`},
		{"phi3", `"sliding_window": 24`,
			map[string]float64{"phi3.attention.sliding_window": 24, "phi3.context_length": 24},
			`"attention_factor":1.22`},
		{"gemma3", `"layer_types": "(absent)", "sliding_window_pattern": 3`,
			map[string]float64{"gemma3.attention.sliding_window_pattern": 3}, `"sliding_window_pattern":3`},
		{"gemma2", `"layer_types": ["sliding_attention", "sliding_attention"]`,
			map[string]float64{"gemma2.attention.sliding_window_pattern": 3},
			`"layer_types":["sliding_attention","sliding_attention"]`},
		{"gemma2", `"rope_parameters": {"rope_theta": 500}`,
			map[string]float64{"gemma2.rope.freq_base": 500}, `"rope_theta":500.0`},
		{"qwen2", yarn + `"attention_factor": 1.5}`,
			map[string]float64{"qwen2.rope.scaling.attn_factor": 1.5 / usual}, `"attention_factor":1.`},
		{"qwen2", yarn + `"mscale": 0.7, "mscale_all_dim": 0.7}`,
			map[string]float64{"qwen2.rope.scaling.attn_factor": 1 / usual}, `"attention_factor":`},
		{"mistral3", yarn + `"mscale": 2, "mscale_all_dim": 1, "llama_4_scaling_beta": 0.1}`,
			map[string]float64{"mistral3.rope.scaling.attn_factor": (1 + 0.2*math.Log(4)) / usual},
			`"attention_factor":1.1217`},
		{"llama3", `"rope_parameters": {"rope_type": "llama3", "rope_theta": 500000, "factor": 8, "low_freq_factor": 1,
			"high_freq_factor": 4, "original_max_position_embeddings": 512}`,
			map[string]float64{"llama.rope.scaling.original_context_length": 512},
			`"high_freq_factor":4.0,"low_freq_factor":1.0,"original_max_position_embeddings":512`},
	} {
		got, _ := toGGUF(t, reconfigured(t, c.family, c.changes))
		for key, want := range c.keys {
			if value, _ := got.Metadata.Get(key).Float(); float32(value) != float32(want) {
				t.Errorf("%s: %s is %v, want %v", c.changes, key, value, want)
			}
		}
		config := string(modeltest.Contents(t, folderOf(t, got, nil)["config.json"]))
		if !strings.Contains(strings.Join(strings.Fields(config), ""), c.inHF) {
			t.Errorf("%s: %s is not in %s", c.changes, c.inHF, config)
		}
	}
}

// DeepSeek-R1-0528-Qwen3-8B has this field, which only vLLM and its kin apply.
func TestAttnFactorIsWrittenAsByTheConverter(t *testing.T) {
	got, notes := toGGUF(t, reconfigured(t, "qwen2", `"rope_parameters": {"rope_type": "yarn", "rope_theta": 1e6,
		"factor": 4, "original_max_position_embeddings": 16, "attn_factor": 0.875}`))
	want := edited(converted(t, "qwen2"), set("qwen2.rope.scaling.yarn_attn_factor", float32(0.875)))
	found := differingSettings(got.Metadata, want.Metadata)
	if found != nil || !strings.Contains(notes, "--set qwen2.rope.scaling.attn_factor=0.875") {
		t.Errorf("these differ: %v; notes: %s", found, notes)
	}
}

func notConverted(t *testing.T, c *tensor.Container, want string) {
	t.Helper()
	_, err := family.ToGGUF(c, family.Options{})
	if reason := fmt.Sprint(err); !strings.Contains(reason, want) || strings.Contains(reason, "\n") {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestSettingsThatAreRefused(t *testing.T) {
	const yarn = `"rope_parameters": {"rope_type": "yarn", "factor": 4, `
	for _, c := range []struct{ family, changes, want string }{
		{"llama", `"model_type": "mamba"`, `of type "mamba" is not a language model of a known family`},
		{"llama", `"architectures": ["LlamaForTokenClassification"]`, "LlamaForTokenClassification"},
		{"llama", `"rope_interleaved": true`, "rope_interleaved in config.json is true, a setting that is unknown"},
		{"llama", `"auto_map": {"AutoModel": "own.Model"}`, "auto_map"},
		{"llama", `"is_causal": false`, "is_causal"},
		{"llama", `"use_sliding_window": true, "max_window_layers": 1`, "use_sliding_window"},
		{"llama", `"hidden_act": "gelu"`, `hidden_act in config.json is "gelu", but llama.cpp computes with "silu"`},
		{"llama", `"hidden_size": "(absent)"`, "config.json lacks hidden_size"},
		{"llama", `"hidden_size": "16"`, "not a whole number"},
		{"llama", `"rms_norm_eps": 1e-60`, "a float32 does not hold"},
		{"llama", `"num_key_value_heads": 3`, "does not divide"},
		{"llama", `"head_dim": 7`, "must be even"},
		{"llama", `"partial_rotary_factor": 0.5`, "partial_rotary_factor"},
		{"llama", `"rope_parameters": {"rope_type": "dynamic", "factor": 2}`, `rope_type in config.json is "dynamic"`},
		{"llama", `"rope_parameters": {"alpha": 2}`, "rope_parameters.alpha"},
		{"llama", `"rope_scaling": 2`, "not an object"},
		{"llama", `"num_hidden_layers": 1`, "has no place in a LlamaForCausalLM of 1 layers"},
		{"llama", `"num_hidden_layers": 3`, `"model.layers.2.input_layernorm.weight" is missing`},
		{"llama", `"num_hidden_layers": 100000`, "than the limit"},
		{"llama", `"intermediate_size": 25`, `"model.layers.0.mlp.gate_proj.weight" has shape [24 16]`},
		{"llama", `"mlp_bias": false`, `_proj.bias" has no place`},
		{"qwen2", `"tie_word_embeddings": false`, `"lm_head.weight" is missing`},
		{"qwen2", `"rope_scaling": {"type": "yarn", "factor": 4}`, "overrules rope_parameters"},
		{"gemma3", `"rope_scaling": {"rope_type": "default"}, "rope_local_base_freq": 5`, "overrules rope_parameters"},
		{"llama", `"layer_types": ["full_attention", "sliding_attention"]`, "layer_types"},
		{"mixtral", `"layer_types": ["full_attention", "chunked_attention"]`, "only full attention"},
		{"qwen2", yarn + `"beta_fast": 8}`, "beta_fast"},
		{"qwen2", yarn + `"truncate": false}`, "truncate"},
		{"qwen2", `"rope_parameters": {"rope_type": "llama3"}`, "does not have for this family"},
		{"qwen2", `"layer_types": ["full_attention", "sliding_attention"]`, "only full attention"},
		{"qwen2", `"layer_types": null, "use_sliding_window": true, "sliding_window": 4, "max_window_layers": 1`,
			"only full attention"},
		{"qwen3", `"attention_bias": true`, "attention_bias"},
		{"qwen3moe", `"norm_topk_prob": "(absent)"`, "norm_topk_prob"},
		{"qwen3moe", `"mlp_only_layers": [0]`, "mlp_only_layers"},
		{"qwen3moe", `"num_experts_per_tok": 4`, "more than there are"},
		{"qwen3vl", `"mystery": 1`, "text_config.mystery"},
		{"gemma2", `"query_pre_attn_scalar": 7`, "but llama.cpp computes with 6"},
		{"gemma2", `"attn_logit_softcapping": null`, "attn_logit_softcapping"},
		{"gemma2", `"layer_types": ["full_attention", "sliding_attention"]`, "at even steps"},
		{"gemma3", `"attn_logit_softcapping": 5`, "attn_logit_softcapping"},
		{"gemma3", `"use_bidirectional_attention": true`, "use_bidirectional_attention"},
		{"smollm3", `"no_rope_layers": [0, 1, 1, 1, 1, 1, 1, 1]`, "every fourth layer"},
		{"phi3", `"rope_scaling": {"type": "longrope", "long_factor": [1]}`, "long_factor"},
		{"gpt2", `"scale_attn_by_inverse_layer_idx": true`, "scale_attn_by_inverse_layer_idx"},
	} {
		notConverted(t, reconfigured(t, c.family, c.changes), c.want)
	}
}

func TestTensorsThatAreRefused(t *testing.T) {
	gemma := reconfigured(t, "gemma2", `"tie_word_embeddings": false`)
	for want, c := range map[string]*tensor.Container{
		`"score.weight" has no place`: edited(original(t, "llama"), put(zeros("score.weight", codec.F32, 2, 16))),
		`"norm.weight" has no place`:  edited(original(t, "llama"), put(zeros("norm.weight", codec.F32, 16))),
		"is I32":                      edited(original(t, "llama"), put(zeros("model.norm.weight", codec.I32, 16))),
		`experts.1.up_proj.weight" is missing`: edited(original(t, "qwen3moe"),
			drop("model.layers.0.mlp.experts.1.up_proj.weight")),
		"tie_word_embeddings": edited(gemma, put(get(gemma, "model.embed_tokens.weight").Renamed("lm_head.weight"))),
		"sentence_transformers.models.Dense": reconfigured(t, "qwen3", "",
			"modules.json", `[{"type": "sentence_transformers.models.Dense"}]`),
		"tokenizer": beside(original(t, "llama"), string(modeltest.ReadFile(t, originalFile("llama", "config.json")))),
	} {
		notConverted(t, c, want)
	}
}

func TestQuantizedCheckpointsConvertFromTheirValues(t *testing.T) {
	const output = "model.layers.0.self_attn.o_proj"
	for _, name := range []string{"llama3", "qwen3moe", "gpt2"} {
		c := original(t, name)
		for _, each := range c.Tensors {
			if len(each.Shape) == 2 && strings.Contains(each.Name, "_proj") && name != "gpt2" {
				c = edited(c, put(asGrouped(each)))
			} else if len(each.Shape) == 2 && strings.Contains(each.Name, ".c_") {
				c = edited(c, put(asGrouped(transposedByHand(each))))
			}
		}
		if name == "qwen3moe" {
			notConverted(t, edited(c, put(fromFloats(output+".bias", slices.Repeat([]float32{1}, 16), 16))), "no place")
			c = edited(c, put(zeros(output+".bias", codec.F16, 16)), put(zeros(output+".input_scale", codec.F32, 1)))
		}
		got, _ := toGGUF(t, c)
		if found := differingTensors(got, converted(t, name)); found != nil {
			t.Errorf("%s: these differ: %v", name, found)
		}
	}
}

func TestEitherMatrixStandsForATiedHead(t *testing.T) {
	c := original(t, "qwen3")
	embedding := get(c, "model.embed_tokens.weight")
	got, _ := toGGUF(t, edited(c, drop(embedding.Name), put(embedding.Renamed("lm_head.weight"))))
	if found := differingTensors(got, converted(t, "qwen3")); found != nil {
		t.Errorf("these differ: %v", found)
	}
}

func TestGemma2TakesOnlyACopyForItsHead(t *testing.T) {
	c := original(t, "gemma2")
	embedding := get(c, "model.embed_tokens.weight")
	got, _ := toGGUF(t, edited(c, put(embedding.Renamed("lm_head.weight"))))
	if found := differingTensors(got, converted(t, "gemma2")); found != nil {
		t.Errorf("these differ: %v", found)
	}
	own := zeros("lm_head.weight", codec.F16, embedding.Shape...)
	notConverted(t, edited(c, put(own)), "differs from the embeddings")
}

func TestFilesBesideTheModelGiveKeys(t *testing.T) {
	got, _ := toGGUF(t, reconfigured(t, "qwen3", "",
		"generation_config.json", `{"temperature": 0.5, "top_k": 20, "top_p": null}`,
		"modules.json", `[{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}]`,
		"1_Pooling/config.json", `{"pooling_mode_lasttoken": true, "pooling_mode_mean_tokens": false}`))
	for key, want := range map[string]string{
		"general.sampling.temp": "f32 0.5", "general.sampling.top_k": "i32 20", "general.sampling.top_p": "json 0",
		"qwen3.pooling_type": "u32 3",
	} {
		if x, _ := got.Metadata.Get(key).Float(); fmt.Sprint(got.Metadata.Get(key).Type(), " ", x) != want {
			t.Errorf("%s is not %s", key, want)
		}
	}
}

func TestNameOfAConvertedModel(t *testing.T) {
	for folder, want := range map[string]string{
		"/models/Qwen3-8B": "Qwen3 8B",
		"/hub/models--HuggingFaceTB--SmolLM2-135M-Instruct/snapshots/12fd25f7": "SmolLM2 135M Instruct",
		"hf://google/gemma-3-4b-it-v0.2@main":                                  "Gemma 3 4b It v0.2",
		"":                                                                     "Base Model",
	} {
		c := reconfigured(t, "llama", `"_name_or_path": "someone/base-model"`)
		c.Folder = folder
		if got, _ := toGGUF(t, c); got.Metadata.Text("general.name") != want {
			t.Errorf("%s: got %q, want %q", folder, got.Metadata.Text("general.name"), want)
		}
	}
}

// llama.cpp's src/llama-vocab.cpp strips the spaces after added tokens if the name has phi3 or phi-3.
func TestNameDecidesWhetherTokensStripSpaces(t *testing.T) {
	const stripping = `{"added_tokens_decoder": {"2": {"content": "</s>", "rstrip": true},
		"301": {"content": "<|end|>", "rstrip": true}, "302": {"content": "[PAD]"}}, "pad_token": "[PAD]"}`
	for _, c := range []struct{ folder, settings, want string }{
		{"Phi-3.5-mini-instruct", stripping, "Phi-3.5 Mini Instruct"},
		{"phi3_tuned", stripping, "Phi3_tuned"},
		{"checkpoint-500", stripping, "Checkpoint 500 (Phi-3)"},
		{"my-phi3", "{}", "My Phi 3"},
	} {
		original := reconfigured(t, "phi3", "", "tokenizer_config.json", c.settings)
		original.Folder = c.folder
		if got, _ := toGGUF(t, original); got.Metadata.Text("general.name") != c.want {
			t.Errorf("%s: got %q, want %q", c.folder, got.Metadata.Text("general.name"), c.want)
		}
	}
	mixed := strings.Replace(stripping, `"pad_token"`, `"sep_token"`, 1)
	notConverted(t, reconfigured(t, "phi3", "", "tokenizer_config.json", mixed), `"[PAD]" keeps the spaces after it`)
}

func TestWhatLlamaCppWillNotFollowNeedsConsent(t *testing.T) {
	const (
		kimi = `"rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 16,
			"beta_fast": 1, "beta_slow": 1, "mscale": 1, "mscale_all_dim": 1}`
		phi4  = `{"added_tokens_decoder": {"278": {"content": "<|im_sep|>", "lstrip": true, "rstrip": true}}}`
		tuned = `{"added_tokens_decoder": {"2": {"content": "</s>", "rstrip": true},
			"301": {"content": "<|end|>", "rstrip": true}, "302": {"content": "<tool>"}}}`
	)
	for _, c := range []struct {
		original   *tensor.Container
		loss, name string
	}{
		{reconfigured(t, "deepseek3", kimi), "llama.cpp follows only if it is run with --yarn-beta-fast 1", ""},
		{reconfigured(t, "llama3", "", "tokenizer_config.json", phi4), `"<|im_sep|>" strips the spaces before`, ""},
		{reconfigured(t, "phi3", "", "tokenizer_config.json", tuned), `"<tool>" keeps the spaces`, " (Phi-3)"},
	} {
		c.original.Folder = "Mine"
		notConverted(t, c.original, c.loss)
		notConverted(t, c.original, "--approximate")
		var notes string
		got := must(family.ToGGUF(c.original, family.Options{Approximate: true, Report: func(s string) { notes += s }}))
		if name := got.Metadata.Text("general.name"); name != "Mine"+c.name || !strings.Contains(notes, c.loss) {
			t.Errorf("name: %s; notes: %s", name, notes)
		}
		if found := must(family.Compare(c.original, got)); found.Want.Len() > 0 {
			t.Errorf("%s: the result disagrees with its original: %+v", c.loss, found)
		}
	}
}

func FuzzToGGUF(f *testing.F) {
	var originals []*tensor.Container
	for i, name := range familyNames {
		originals = append(originals, reconfigured(f, name, ""))
		f.Add(uint8(i), modeltest.ReadFile(f, originalFile(name, "config.json")))
	}
	f.Fuzz(func(t *testing.T, which uint8, config []byte) {
		c := *originals[int(which)%len(originals)]
		files := maps.Clone(c.Siblings.(source.Memory))
		files["config.json"], c.Siblings = config, files
		_, _ = family.Check(&c)
		result, err := family.ToGGUF(&c, family.Options{})
		if err != nil {
			return
		}
		written, err := modeltest.Read("model.gguf", must(blob.ReadAll(must(gguf.Write(result)))), nil)
		if fitness := must(family.Check(must(written, err))); len(fitness.Faults) > 0 {
			t.Errorf("the result would not load: %v", fitness.Faults)
		}
	})
}

func TestGemma2FailsWhereItsHeadStopsBeingACopy(t *testing.T) {
	c := reconfigured(t, "gemma2", `"vocab_size": 4096`)
	shape := []int64{4096, get(c, "model.embed_tokens.weight").Shape[1]}
	embedding := zeros("model.embed_tokens.weight", codec.F16, shape...)
	lastDiffers := blob.Concat(blob.Zeros(embedding.Raw.Size()-1), blob.Bytes{0x3c})
	got, _ := toGGUF(t, edited(c, put(embedding), put(tensor.New("lm_head.weight", codec.F16, shape, lastDiffers))))
	_, err := blob.ReadAll(get(got, "token_embd.weight").Raw)
	if err == nil || !strings.Contains(err.Error(), "differs from the embeddings") {
		t.Errorf("got %v", err)
	}
}
