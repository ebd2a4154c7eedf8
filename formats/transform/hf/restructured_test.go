package hf_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/family"
	"modelfs/formats/transform/ops"
	"modelfs/internal/modeltest"
)

// restructuredNames are the pairs in testdata/families whose tensors the converter splits, joins or leaves out.
var restructuredNames = []string{"qwen35", "qwen35moe", "gemma4", "gemma4moe", "gptoss", "deepseek3", "glm4moe"}

// withFields is [reconfigured] for an object of fields, in which a null removes one.
func withFields(t *testing.T, name, fields string) *tensor.Container {
	changes := parse(t, []byte(fields))
	for field, value := range changes {
		if value == nil {
			changes[field] = absent
		}
	}
	object := must(json.Marshal(changes))
	return reconfigured(t, name, string(object[1:len(object)-1]))
}

// withTruncation adds the one setting that the fixtures' converter loses.
func withTruncation(c *tensor.Container) *tensor.Container {
	if c.Metadata.Text("general.architecture") != "gpt-oss" {
		return c
	}
	return edited(c, set("gpt-oss.rope.scaling.yarn_truncate", false))
}

// isConvertersGGUF allows only for PyTorch's exponential, which may be a step off.
func isConvertersGGUF(t *testing.T, got, want *tensor.Container) {
	t.Helper()
	isClose := func(name string) bool {
		return strings.HasSuffix(name, ".ssm_a") &&
			slices.EqualFunc(floatsOf(get(got, name)), floatsOf(get(want, name)),
				func(x, y float32) bool { return math.Nextafter32(x, y) == y })
	}
	tensors := slices.DeleteFunc(differingTensors(got, want), isClose)
	want = withTruncation(want)
	if found := slices.Concat(differingSettings(got.Metadata, want.Metadata), tensors); found != nil {
		t.Errorf("these differ: %v", found)
	}
}

func TestRestructuredConversionIsTheConverters(t *testing.T) {
	// The other tests leave out Qwen3-VL, whose GGUF becomes a Qwen3.
	for _, name := range append(restructuredNames, "qwen3vlmoe") {
		t.Run(name, func(t *testing.T) {
			isConvertersGGUF(t, must(family.ToGGUF(original(t, name), family.Options{})), converted(t, name))
			if found := differences(t, original(t, name), converted(t, name)); found != nil {
				t.Errorf("aligned, these differ: %v", found)
			}
		})
	}
}

// Each of these spells a fixture's settings in another way.
func TestRestructuredSpellings(t *testing.T) {
	for _, c := range []struct{ name, fields string }{
		{"qwen35", `{"layer_types": null}`},
		{"qwen35", `{"full_attention_interval": null, "output_gate_type": "swish"}`},
		{"gemma4moe", `{"global_head_dim": null, "num_global_key_value_heads": null,
			"per_layer_config": {"02": {"head_dim": 16, "num_key_value_heads": 1}}}`},
		{"gemma4", `{"num_global_key_value_heads": 1}`}, // which counts only where keys are values
		{"gptoss", `{"layer_types": null, "swiglu_limit": null, "attention_bias": null}`},
		{"deepseek3", `{"scoring_func": null, "topk_method": null, "head_dim": 8, "qk_head_dim": 14}`},
		{"deepseek3", `{"model_type": "kimi_k2"}`},
		{"glm4moe", `{"partial_rotary_factor": null}`},
	} {
		got, err := family.ToGGUF(withFields(t, c.name, c.fields), family.Options{})
		if err != nil {
			t.Errorf("%s with %s: %v", c.name, c.fields, err)
			continue
		}
		isConvertersGGUF(t, got, converted(t, c.name))
	}
}

// originalWeights returns a text model's tensors as a float checkpoint has them, with experts one by one.
func originalWeights(t *testing.T, name string) map[string]*tensor.Tensor {
	weights := map[string]*tensor.Tensor{}
	for _, w := range textModel(t, name).Tensors {
		module, matrix, _ := strings.Cut(w.Name, "mlp.experts.")
		switch {
		case w.IsGrouped():
			weights[w.Name] = transposedByHand(w)
		case name == "qwen35moe" && matrix != "":
			matrices := strings.Split(strings.TrimSuffix(matrix, "_proj"), "_")
			rows, values := w.Shape[1]/int64(len(matrices)), floatsOf(w)
			for i, piece := range slices.Collect(slices.Chunk(values, int(rows*w.Shape[2]))) {
				key := fmt.Sprintf("%smlp.experts.%d.%s_proj.weight",
					module, i/len(matrices), matrices[i%len(matrices)])
				weights[key] = fromFloats(key, piece, rows, w.Shape[2])
			}
		default:
			weights[w.Name] = w
		}
	}
	maps.DeleteFunc(weights, func(key string, _ *tensor.Tensor) bool {
		isUnusedKey := regexp.MustCompile(`layers\.[23]\.self_attn\.[kv]_`).MatchString(key)
		return strings.HasPrefix(key, "mtp.") || name == "deepseek3" && strings.Contains(key, "layers.2.") ||
			name == "gemma4" && isUnusedKey || strings.Contains(key, "shared_head")
	})
	return weights
}

func TestRestructuredWeightsAreTheOriginals(t *testing.T) {
	for _, name := range restructuredNames {
		want, got := originalWeights(t, name), folderOf(t, converted(t, name), nil).weights(t)
		if len(got.Tensors) != len(want) {
			t.Errorf("%s: got %d tensors, want %d", name, len(got.Tensors), len(want))
		}
		for _, g := range got.Tensors {
			w := want[g.Name]
			if w == nil || !slices.Equal(g.Shape, w.Shape) || !slices.Equal(floatsOf(g), floatsOf(w)) {
				t.Errorf("%s: %s is not the original's", name, g.Name)
			}
		}
	}
}

// The converter's settings can only come back from a config.json that has them all.
func TestRestructuredFolderConvertsBack(t *testing.T) {
	for _, name := range restructuredNames {
		files := source.Memory{}
		for file, contents := range folderOf(t, converted(t, name), nil) {
			files[file] = modeltest.Contents(t, contents)
		}
		restored := must(modeltest.Read("model.safetensors", files["model.safetensors"], files))
		got, err := family.ToGGUF(restored, family.Options{})
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		found := differingSettings(got.Metadata, withTruncation(converted(t, name)).Metadata)
		found = slices.DeleteFunc(found, func(key string) bool { return key == "general.file_type" })
		if len(found) > 0 {
			t.Errorf("%s: these differ: %v", name, found)
		}
	}
}

func TestRestructuredConfigHasWhatGGUFImplies(t *testing.T) {
	for name, want := range map[string]string{
		"gptoss":    `{"rope_scaling": {"truncate": false}, "swiglu_limit": 7}`,
		"deepseek3": `{"model_type": "deepseek_v3", "rope_scaling": {"mscale": 1, "mscale_all_dim": 1}}`,
		"gemma4":    `{"attention_k_eq_v": false, "use_double_wide_mlp": true, "intermediate_size": 24}`,
		"gemma4moe": `{"attention_k_eq_v": true,
			"rope_parameters": {"full_attention": {"partial_rotary_factor": 0.25}}}`,
		"glm4moe": `{"num_hidden_layers": 2, "use_qk_norm": true}`,
	} {
		got := folderOf(t, converted(t, name), nil).object(t, "config.json")
		if !isPartOf(parse(t, []byte(want)), got) {
			t.Errorf("%s: %s is not in %v", name, want, got)
		}
	}
}

func TestRestructuredSettingsThatLlamaCppCannotFollow(t *testing.T) {
	for _, c := range []struct{ name, fields, want string }{
		{"qwen35", `{"linear_value_head_dim": 8}`, "linear_value_head_dim"},
		{"qwen35", `{"linear_num_value_heads": 5}`, "linear_num_value_heads"},
		{"qwen35", `{"layer_types": ["full_attention", "linear_attention", "full_attention"]}`, "even steps"},
		{"qwen35", `{"attn_output_gate": false}`, "attn_output_gate"},
		{"qwen35", `{"linear_conv_kernel_dim": 2}`, "conv1d.weight"},
		{"qwen35moe", `{"norm_topk_prob": false}`, "norm_topk_prob"},
		{"gemma4", `{"use_bidirectional_attention": "all"}`, "use_bidirectional_attention"},
		{"gemma4", `{"num_kv_shared_layers": 1}`, "share keys"},
		{"gemma4", `{"attention_k_eq_v": true}`, "attention_k_eq_v"},
		{"gemma4", `{"vocab_size_per_layer_input": 7}`, "vocab_size_per_layer_input"},
		{"gemma4", `{"per_layer_config": {"1": {"head_dim": 16}}}`, "per_layer_config"},
		{"gemma4moe", `{"per_layer_config": {"2": {"head_dim": 16, "sliding_window": 9}}}`, "sliding_window"},
		{"gemma4moe", `{"layer_types": ["full_attention"]}`, "layer_types"},
		{"gptoss", `{"swiglu_limit": 10}`, "swiglu_limit"},
		{"gptoss", `{"rope_scaling": null}`, "rope_type"},
		{"gptoss", `{"intermediate_size": 32}`, "has shape"},
		{"deepseek3", `{"rope_interleave": false}`, "rope_interleave"},
		{"deepseek3", `{"scoring_func": "softmax"}`, "scoring_func"},
		{"deepseek3", `{"n_group": 4}`, "equal groups"},
		{"deepseek3", `{"rope_scaling": {"type": "yarn", "factor": 4, "mscale": 1, "mscale_all_dim": 0.7}}`, "mscale"},
		{"deepseek3", `{"rope_scaling": {"type": "yarn", "factor": 4}}`, "mscale_all_dim"},
		{"deepseek3", `{"num_hidden_layers": 27}`, "q_lora_rank"},
		{"deepseek3", `{"v_head_dim": 4, "qk_nope_head_dim": 7}`, "has shape"},
		{"glm4moe", `{"use_qk_norm": false}`, "no place"},
	} {
		_, err := family.ToGGUF(withFields(t, c.name, c.fields), family.Options{})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %s: got %v, want %q", c.name, c.fields, err, c.want)
		}
	}
}

func TestRestructuredKeysThatTransformersCannotFollow(t *testing.T) {
	list := func(key string, value meta.Value) edit { return func(d *draft) { d.metadata.Set(key, value) } }
	for _, c := range []struct {
		name   string
		change edit
		want   string
	}{
		{"qwen35", set("qwen35.ssm.inner_size", 48), "ssm.inner_size"},
		{"qwen35", set("qwen35.nextn_predict_layers", 3), "no other layer"},
		{"gemma4", list("gemma4.feed_forward_length", meta.SliceOf([]int32{24, 48, 48, 48})), "feed_forward_length"},
		{"gemma4", list("gemma4.attention.sliding_window_pattern", meta.SliceOf([]bool{true})), "each layer"},
		{"gemma4", list("gemma4.attention.head_count_kv", meta.SliceOf([]int32{2, 1, 2, 1})), "head_count_kv"},
		{"gemma4", put(fromFloats("rope_freqs.weight", []float32{1, 2, 1, 1, 1, 1, 1, 1}, 8)), "rope_freqs"},
		{"gptoss", set("gpt-oss.rope.scaling.type", "none"), "YaRN"},
		{"deepseek3", set("deepseek2.expert_gating_func", 1), "expert_gating_func"},
		{"deepseek3", drop("blk.1.attn_v_b.weight"), "attn_v_b"},
	} {
		refused(t, edited(converted(t, c.name), c.change), c.want)
	}
}

// llama-quantize drops leading axes of one entry.
func TestGateOfTheSharedExpertMayBeAVector(t *testing.T) {
	c := converted(t, "qwen35moe")
	c = edited(c, put(must(ops.Reshape(get(c, "blk.1.ffn_gate_inp_shexp.weight"), -1))))
	const name = "model.layers.1.mlp.shared_expert_gate.weight"
	if !sameValues(get(folderOf(t, c, nil).weights(t), name), get(textModel(t, "qwen35moe"), name)) {
		t.Error("it is not the original's")
	}
	if found := differences(t, original(t, "qwen35moe"), c); found != nil {
		t.Errorf("aligned, these differ: %v", found)
	}
}

// Later converters merge some matrices, list the layers without attention, and keep the draft layer.
func TestQwen35OfALaterConverter(t *testing.T) {
	c := converted(t, "qwen35")
	merge := func(name, upper, lower string) {
		c = edited(c, put(must(ops.Concat(0, get(c, upper), get(c, lower))).Renamed(name)), drop(upper), drop(lower))
	}
	merge("blk.0.attn_qkv_gate.weight", "blk.0.attn_qkv.weight", "blk.0.attn_gate.weight")
	merge("blk.2.ssm_beta_alpha.weight", "blk.2.ssm_beta.weight", "blk.2.ssm_alpha.weight")
	if found := differences(t, original(t, "qwen35"), c); found != nil {
		t.Errorf("aligned, these differ: %v", found)
	}
	c = edited(c, set("qwen35.block_count", 4), set("qwen35.nextn_predict_layers", 1),
		set("qwen35.full_attention_interval", 4), put(zeros("blk.3.nextn.enorm.weight", codec.F32, 16)),
		func(d *draft) {
			d.metadata.Set("qwen35.attention.recurrent_layers", meta.SliceOf([]bool{true, false, true, false}))
		})
	want, got := folderOf(t, converted(t, "qwen35"), nil), folderOf(t, c, nil)
	if !reflect.DeepEqual(got.object(t, "config.json"), want.object(t, "config.json")) {
		t.Errorf("config.json is %v", got.object(t, "config.json"))
	}
	for _, w := range want.weights(t).Tensors {
		if !sameValues(get(got.weights(t), w.Name), w) {
			t.Errorf("%s differs", w.Name)
		}
	}
}

// Some releases of transformers save these names, and the converter takes them.
func TestQwen35NestedThrice(t *testing.T) {
	const text = "model.language_model."
	nest := strings.NewReplacer(text, text+"language_model.language_model.", "model.visual.", text+"visual.")
	c := edited(original(t, "qwen35"), func(d *draft) {
		for i, w := range d.tensors {
			d.tensors[i] = w.Renamed(nest.Replace(w.Name))
		}
	})
	isConvertersGGUF(t, must(family.ToGGUF(c, family.Options{})), converted(t, "qwen35"))
	if found := differences(t, c, converted(t, "qwen35")); found != nil {
		t.Errorf("aligned, these differ: %v", found)
	}
	if found := differingTensors(folderOf(t, c, nil).weights(t), original(t, "qwen35")); found != nil {
		t.Errorf("in hf/, these differ: %v", found)
	}
}

// llama.cpp cannot be made to follow these, and published models have them.
func TestRestructuredNotes(t *testing.T) {
	const kimi = `{"rope_scaling": {"type": "yarn", "factor": 4, "beta_fast": 1, "mscale": 1, "mscale_all_dim": 1}}`
	for _, c := range []struct {
		name, fields, note string
		want               bool
	}{
		{"deepseek3", kimi, "--yarn-beta-fast 1", true},
		{"deepseek3", `{}`, "YaRN", false},
		{"gptoss", `{}`, "YaRN's ramp", true},
		{"gptoss", `{"rope_scaling": {"rope_type": "yarn", "factor": 4}}`, "YaRN", false},
	} {
		var notes string
		options := family.Options{Approximate: true, Report: func(s string) { notes += s }}
		must(family.ToGGUF(withFields(t, c.name, c.fields), options))
		if strings.Contains(notes, c.note) != c.want {
			t.Errorf("%s with %s: the notes are %q", c.name, c.fields, notes)
		}
	}
}

func TestDecayDiffersOnlyBeyondAStep(t *testing.T) {
	const name = "blk.0.ssm_a"
	exact := get(must(family.ToGGUF(original(t, "qwen35"), family.Options{})), name)
	for steps, want := range [][]string{nil, nil, {name}} {
		rates := floatsOf(exact)
		rates[3] = math.Float32frombits(math.Float32bits(rates[3]) + uint32(steps))
		c := edited(converted(t, "qwen35"), put(fromFloats(name, rates, exact.Shape...)))
		if found := differences(t, original(t, "qwen35"), c); !slices.Equal(found, want) {
			t.Errorf("%d steps: these differ: %v", steps, found)
		}
	}
}

// transformers drops the layer when it saves, and leaves the setting.
func TestGLMWithoutItsDraftLayer(t *testing.T) {
	c := edited(original(t, "glm4moe"), func(d *draft) {
		isOfDraft := func(t *tensor.Tensor) bool { return strings.Contains(t.Name, "layers.2.") }
		d.tensors = slices.DeleteFunc(d.tensors, isOfDraft)
	})
	got := must(family.ToGGUF(c, family.Options{Floats: codec.F32})).Metadata
	for key, want := range map[string]int64{"glm4moe.block_count": 2, "glm4moe.nextn_predict_layers": 0} {
		if n, ok := got.Get(key).Int(); !ok || n != want {
			t.Errorf("%s is %d, want %d", key, n, want)
		}
	}
}

// Every setting in turn gets odd values. Any answer will do, but not a panic.
func TestRestructuredOddSettings(t *testing.T) {
	for _, name := range restructuredNames {
		checkpoint, result := original(t, name), converted(t, name)
		for key := range result.Metadata.All() {
			if strings.HasPrefix(key, "tokenizer.") || strings.HasPrefix(key, "general.") {
				continue
			}
			for _, change := range []edit{unset(key), set(key, 0), set(key, 1), set(key, 1<<30), set(key, true)} {
				c := edited(result, change)
				_, _ = family.FromGGUF(c)
				if _, _, _, err := family.Align(checkpoint, c); err != nil {
					t.Errorf("%s with another %s: %v", name, key, err)
				}
			}
		}
		config := parse(t, modeltest.ReadFile(t, originalFile(name, "config.json")))
		if text, ok := config["text_config"].(object); ok {
			config = text
		}
		for field := range config {
			for _, value := range []string{"null", "0", "1", "1073741824", "[]"} {
				_, _ = family.ToGGUF(withFields(t, name, fmt.Sprintf(`{%q: %s}`, field, value)), family.Options{})
			}
		}
	}
}
