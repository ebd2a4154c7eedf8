package hf_test

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf"
	"modelfs/internal/modeltest"
)

func TestWeightsAreTheOriginals(t *testing.T) {
	for _, family := range familyNames {
		t.Run(family, func(t *testing.T) {
			want, got := textModel(t, family), folderOf(t, converted(t, family), nil).weights(t)
			if len(got.Tensors) != len(want.Tensors) {
				t.Errorf("got %d tensors, want %d", len(got.Tensors), len(want.Tensors))
			}
			for _, w := range want.Tensors {
				g := get(got, w.Name)
				expected := floatsOf(w)
				same := func(a, b float32) bool { return a == b }
				switch {
				case family == "gemma3" && w.Name == "model.embed_tokens.weight":
					const paddingRows = 4
					expected = expected[:len(expected)-paddingRows*int(w.Shape[1])]
				case family == "gemma2" && strings.HasSuffix(w.Name, "norm.weight"):
					// The converter rounded 1+w to float16.
					same = func(a, b float32) bool { return math.Abs(float64(a-b)) <= 1.0/1024 }
				case !slices.Equal(g.Shape, w.Shape):
					t.Errorf("%s has shape %v, want %v", w.Name, g.Shape, w.Shape)
				}
				if !slices.EqualFunc(floatsOf(g), expected, same) {
					t.Errorf("%s differs from the original", w.Name)
				}
				if strings.HasSuffix(w.Name, "proj.weight") && g.DType != w.DType {
					t.Errorf("%s is %s, want %s", w.Name, g.DType, w.DType)
				}
			}
		})
	}
}

// roundedTo rounds a finite value to the nearest F16 or BF16, and a tie to the even one.
func roundedTo(typ *codec.Type, x float32) float32 {
	significantBits, leastExponent := 8, -125
	if typ == codec.F16 {
		significantBits, leastExponent = 11, -13
	}
	_, exponent := math.Frexp(float64(x))
	step := math.Ldexp(1, max(exponent, leastExponent)-significantBits)
	return float32(math.RoundToEven(float64(x)/step) * step)
}

func TestQuantizedWeightsAreThoseOfTransformersLoader(t *testing.T) {
	for _, fixture := range modeltest.Fixtures(t, "testdata/quantized/*") {
		c := modeltest.Open(t, fixture.Source)
		lossless := folderOf(t, c, nil).weights(t)
		fixture.Check(t, lossless)
		for typ, dtype := range map[*codec.Type]string{codec.F16: "float16", codec.BF16: "bfloat16"} {
			narrow := folderOf(t, c, typ)
			for _, got := range narrow.weights(t).Tensors {
				want := floatsOf(get(lossless, got.Name))
				isRounded := func(narrow, wide float32) bool { return narrow == roundedTo(typ, wide) }
				if got.DType != typ.Name || !slices.EqualFunc(floatsOf(got), want, isRounded) {
					t.Errorf("%s: %s is not the weight in %s", fixture.Name, got.Name, typ.Name)
				}
			}
			if config := narrow.object(t, "config.json"); config["dtype"] != dtype || config["torch_dtype"] != dtype {
				t.Errorf("%s: dtype is %v, want %s", fixture.Name, config["dtype"], dtype)
			}
		}
	}
}

// flattenRope spells the rope settings that transformers 5 saves as version 4 does.
func flattenRope(config object) {
	rope, ok := config["rope_parameters"].(object)
	if !ok {
		return
	}
	if local, ok := rope["sliding_attention"].(object); ok {
		config["rope_local_base_freq"], rope = local["rope_theta"], rope["full_attention"].(object)
	}
	config["rope_theta"], config["rope_scaling"] = rope["rope_theta"], rope
	switch rope["rope_type"] {
	case "default":
		config["rope_scaling"] = nil
	case "yarn":
		rope["beta_fast"], rope["beta_slow"] = 32.0, 1.0
	}
}

// isPartOf compares JSON values, and lets an object have fewer members than the whole.
func isPartOf(part, whole any) bool {
	members, isObject := part.(object)
	all, _ := whole.(object)
	for name, value := range members {
		if !isPartOf(value, all[name]) {
			return false
		}
	}
	return isObject || reflect.DeepEqual(part, whole)
}

func TestConfigIsTheOriginals(t *testing.T) {
	// What transformers leaves out or spells otherwise when it saves.
	implied := map[string]object{
		"qwen2":    {"head_dim": 4.0},
		"qwen3moe": {"num_experts": 3.0},
		"gemma2":   {"sliding_window_pattern": 2.0},
		"gemma3":   {"sliding_window_pattern": 6.0, "vocab_size": 276.0},
		"gpt2":     {"n_inner": 64.0},
		"mixtral":  {"head_dim": 4.0},
		"granite":  {"head_dim": 4.0},
		"smollm3":  {"head_dim": 4.0},
		"phi3":     {"head_dim": 8.0},
		"mistral3": {"architectures": []any{"Ministral3ForCausalLM"}},
		"qwen3vl":  {"architectures": []any{"Qwen3ForCausalLM"}, "model_type": "qwen3", "rope_scaling": nil},
	}
	for _, family := range familyNames {
		want := parse(t, modeltest.ReadFile(t, originalFile(family, "config.json")))
		if text, ok := want["text_config"].(object); ok {
			maps.Copy(want, text)
		}
		flattenRope(want)
		want["dtype"], want["torch_dtype"] = "float32", "float32"
		maps.Copy(want, implied[family])
		got := folderOf(t, converted(t, family), nil).object(t, "config.json")
		for key, value := range got {
			expected, ok := want[key]
			if !strings.HasSuffix(key, "_token_id") && (!ok && value != nil || !isPartOf(value, expected)) {
				t.Errorf("%s: %s is %v, want %v", family, key, value, expected)
			}
		}
	}
}

func TestSettings(t *testing.T) {
	for _, c := range []struct {
		family string
		edits  []edit
		want   []string
	}{
		{"llama", []edit{unset("llama.rope.freq_base")}, []string{`"rope_theta":10000.0`, `"rms_norm_eps":3e-05`}},
		{"llama", []edit{set("llama.rope.scale_linear", float32(4))}, []string{`{"factor":4.0,"rope_type":"linear"}`}},
		{"llama", []edit{set("llama.rope.scaling.type", "none"), set("llama.rope.scaling.factor", 2)},
			[]string{`"rope_scaling":null`}},
		{"llama", []edit{set("llama.attention.causal", true), set("llama.expert_count", 0)},
			[]string{`"model_type":"llama"`}},
		{"llama", []edit{set("tokenizer.ggml.eot_token_id", 7), set("tokenizer.ggml.padding_token_id", 999)},
			[]string{`"eos_token_id":[274,7]`, `"pad_token_id":null`}},
		{"qwen2", []edit{set("qwen2.rope.scaling.yarn_beta_fast", 8)}, []string{`"beta_fast":8.0`}},
		{"gemma2", []edit{unset("gemma2.attn_logit_softcapping"), unset("gemma2.attention.sliding_window")},
			[]string{`"attn_logit_softcapping":50.0`, `"sliding_window":4096`}},
		{"gemma3", []edit{unset("gemma3.attention.sliding_window")}, []string{`"layer_types":["full_attention",`}},
		{"gemma3", []edit{set("gemma3.final_logit_softcapping", 30), set("gemma3.vision.block_count", 27)},
			[]string{`"final_logit_softcapping":30.0`}},
	} {
		text := must(blob.ReadAll(folderOf(t, edited(converted(t, c.family), c.edits...), nil)["config.json"]))
		for _, want := range c.want {
			if !strings.Contains(strings.Join(strings.Fields(string(text)), ""), want) {
				t.Errorf("%s is not in %s", want, text)
			}
		}
	}
}

func TestKeysThatDescribeAFileAreAccepted(t *testing.T) {
	for _, key := range []string{
		"general.note", "quantize.imatrix.file", "mradermacher.quantized_by", "duynt.quantized.by", "split.note",
		"tokenizer.ggml.add_padding_token", "tokenizer.ggml.eos_token_ids",
	} {
		if files := folderOf(t, edited(converted(t, "llama"), set(key, "x")), nil); files["tokenizer.json"] == nil {
			t.Errorf("%s: there is no tokenizer", key)
		}
	}
}

func TestPooling(t *testing.T) {
	for number, want := range []string{"", "mean_tokens", "cls_token", "lasttoken"} { // as llama.h counts them
		files := folderOf(t, edited(converted(t, "qwen3"), set("qwen3.pooling_type", number)), nil)
		if (files["modules.json"] == nil) != (want == "") {
			t.Errorf("type %d: got %v", number, slices.Sorted(maps.Keys(files)))
		}
		if want == "" {
			continue
		}
		got := files.object(t, "1_Pooling/config.json")
		if got["pooling_mode_"+want] != true || got["pooling_mode_mean_tokens"] != (number == 1) {
			t.Errorf("type %d: got %v", number, got)
		}
	}
}

func TestRefusals(t *testing.T) {
	perLayer := func(d *draft) { d.metadata.Set("llama.attention.head_count_kv", meta.SliceOf([]int32{2, 4})) }
	retired := tensor.Opaque("output_norm.weight", "", []int64{16}, blob.Zeros(4), errors.New("retired"))
	uneven := slices.Repeat([]float32{1, 3}, 16)
	for _, c := range []struct {
		family string
		edit   edit
		want   string
	}{
		{"llama", set("general.architecture", "mamba"), `architecture "mamba" is not one of deepseek2, gemma2, gemma3`},
		{"llama", set("llama.expert_count", 8), "llama.expert_used_count is missing"},
		{"llama", set("llama.attention.scale", 0.5), "llama.attention.scale is 0.5, a setting"},
		{"qwen3", set("prism.hadamard.block_size", 128), `"prism.hadamard.block_size" is unknown`},
		{"qwen3", set("rotated", true), `"rotated" is unknown`},
		{"qwen3", set("qwen3.pooling_type", 4), "pooling_type is 4"},
		{"llama", set("llama.attention.causal", false), "causal is false"},
		{"qwen2", set("qwen2.attention.sliding_window", 8), "sliding_window is 8"},
		{"llama", set("llama.rope.scaling.type", "longrope"), `"longrope"`},
		{"llama", set("llama.rope.dimension_count", 4), "dimension_count is 4"},
		{"llama", set("llama.attention.value_length", 4), "value_length is 4"},
		{"llama", set("llama.rope.freq_base", math.NaN()), "not a positive number"},
		{"llama", set("llama.attention.head_count", 0), "head_count is 0"},
		{"llama", set("llama.attention.head_count_kv", 3), "does not divide"},
		{"llama", set("llama.block_count", 1<<30), "too few"},
		{"llama", set("llama.block_count", 1), "has no place"},
		{"llama", set("llama.feed_forward_length", 25), "settings call for"},
		{"llama", perLayer, "not one whole number"},
		{"llama", unset("llama.attention.layer_norm_rms_epsilon"), "epsilon is missing"},
		{"llama", drop("blk.1.ffn_up.weight"), `"blk.1.ffn_up.weight" is missing`},
		{"llama", drop("blk.0.attn_output.bias"), `"blk.0.attn_output.bias" is missing`},
		{"llama", drop("token_embd.weight"), `"token_embd.weight" is missing`},
		{"llama", put(zeros("blk.01.attn_norm.weight", codec.F32, 16)), "has no place"},
		{"llama", put(zeros("output_norm.weight", codec.I32, 16)), "is I32"},
		{"llama", put(retired), "retired"},
		{"llama3", put(fromFloats("rope_freqs.weight", uneven, 32)), "do not follow Llama 3's"},
		{"llama3", set("llama.rope.scaling.factor", 2), "together with another"},
		{"qwen2", put(zeros("rope_freqs.weight", codec.F32, 2)), "has no place"},
		{"qwen2", set("qwen2.rope.scaling.yarn_attn_factor", 0.8), "yarn_attn_factor"},
		{"qwen3moe", set("qwen3moe.expert_count", 1<<20), "than the limit"},
		{"qwen3moe", set("qwen3moe.expert_used_count", 4), "more than there are"},
		{"gemma2", set("gemma2.rope.freq_base_swa", 5), "freq_base_swa is 5"},
		{"gpt2", set("gpt2.attention.head_count_kv", 2), "head_count_kv is 2"},
	} {
		refused(t, edited(converted(t, c.family), c.edit), c.want)
	}
}

func TestLlama3ScalingIsRecovered(t *testing.T) {
	var cases []struct {
		Factor, Low, High float64
		Divisors          []float32
	}
	if err := json.Unmarshal(modeltest.ReadFile(t, "testdata/rope_freqs.json"), &cases); err != nil || len(cases) == 0 {
		t.Fatal(err)
	}
	for _, c := range cases {
		model := edited(converted(t, "llama3"), put(fromFloats("rope_freqs.weight", c.Divisors, 32)))
		got := folderOf(t, model, nil).object(t, "config.json")["rope_scaling"].(object)
		blended := len(slices.Compact(slices.Clone(c.Divisors))) - 2 // fewer than two fit many settings
		sameEnds := got["low_freq_factor"] == c.Low && got["high_freq_factor"] == c.High
		if got["factor"] != c.Factor || blended >= 2 && !sameEnds {
			t.Errorf("got %v, want factor %v from %v to %v", got, c.Factor, c.Low, c.High)
		}
		if blended >= 3 {
			c.Divisors[slices.IndexFunc(c.Divisors, func(d float32) bool { return d != 1 })+1] *= 1.001
			refused(t, model, "do not follow")
		}
	}
}

func FuzzGGUF(f *testing.F) {
	for _, family := range slices.Concat(familyNames, restructuredNames) {
		f.Add(modeltest.ReadFile(f, "testdata/families/"+family+".gguf"))
	}
	f.Add(modeltest.ReadFile(f, "testdata/quantized/gpt2.gguf"))
	originals := []*tensor.Container{
		original(f, "llama"), original(f, "qwen3moe"), original(f, "gemma3"), original(f, "gpt2"),
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := modeltest.Read("model.gguf", data, nil)
		if err != nil {
			return
		}
		files, _ := hf.Folder(c, nil)
		for name, file := range files {
			contents, err := blob.ReadAll(file)
			if err != nil || strings.HasSuffix(name, ".json") && !json.Valid(contents) {
				t.Fatalf("%s is not valid (error: %v)", name, err)
			}
		}
		if _, _, _, err := hf.Align(originals[len(data)%len(originals)], c); err != nil {
			t.Fatal(err)
		}
	})
}
