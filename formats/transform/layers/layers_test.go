package layers_test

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
	"modelfs/formats/transform/layers"
	mt "modelfs/internal/modeltest"
)

// model has six layers under each prefix, whose one byte is their number.
func model(t *testing.T, c tensor.Container, prefixes ...string) *tensor.Container {
	t.Helper()
	add := func(name string, value byte) {
		c.Tensors = append(c.Tensors, tensor.New(name, codec.U8, nil, blob.Bytes{value}))
	}
	add("embedding", 9)
	for _, prefix := range prefixes {
		for layer := range byte(6) {
			add(fmt.Sprintf("%s%d.w", prefix, layer), layer)
		}
	}
	add("norm", 9)
	made, err := tensor.NewContainer(c)
	if err != nil {
		t.Fatal(err)
	}
	return made
}

// ggufModel takes keys of the architecture, each with a value as --set would take it.
func ggufModel(t *testing.T, architecture, keys string) *tensor.Container {
	t.Helper()
	c := tensor.Container{Format: "gguf"}
	c.Metadata.Set("general.architecture", meta.Of(architecture))
	for setting := range strings.FieldsSeq("block_count=6 " + keys) {
		key, text, _ := strings.Cut(setting, "=")
		typ, _ := meta.GuessType([]byte(text))
		value, err := typ.ParseText(text)
		if err != nil {
			t.Fatal(err)
		}
		c.Metadata.Set(architecture+"."+key, value)
	}
	return model(t, c, "blk.")
}

func checkpoint(t *testing.T, config string, prefixes ...string) *tensor.Container {
	t.Helper()
	siblings := source.Memory{"config.json": []byte(config)}
	return model(t, tensor.Container{Format: "safetensors", Siblings: siblings}, prefixes...)
}

func arrange(t *testing.T, c *tensor.Container, list string) (layers.Result, error) {
	t.Helper()
	order, err := layers.ParseOrder(list)
	if err != nil {
		return layers.Result{}, err
	}
	return layers.Arrange(c, order)
}

func TestLayersAreRenumberedInPlace(t *testing.T) {
	c := checkpoint(t, `{"text_config": {"num_hidden_layers": 5, "num_nextn_predict_layers": 1}}`,
		"language_model.layers.", "vision_tower.layers.")
	got, err := arrange(t, c, "0-1, 1,4")
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	var values []byte
	for _, each := range got.Tensors {
		names, values = append(names, each.Name), append(values, mt.Contents(t, each.Raw)...)
	}
	if want := []byte{9, 0, 1, 1, 4, 5, 0, 1, 2, 3, 4, 5, 9}; !slices.Equal(values, want) ||
		names[5] != "language_model.layers.4.w" || names[11] != "vision_tower.layers.5.w" {
		t.Errorf("got %v with %v, want %v", names, values, want)
	}
}

func TestKeysFollowTheLayers(t *testing.T) {
	for _, c := range []struct{ architecture, keys, list, want string }{
		{"llama", "", "0-3,2-5", "block_count=8"},
		{"deci", "attention.head_count_kv=[8,0,4,2,1,3]", "5,1,1", "block_count=3 attention.head_count_kv=[3,0,0]"},
		{"bert", "classifier.output_labels=[1,2,3,4,5,6]", "0", "block_count=1 classifier.output_labels=[1,2,3,4,5,6]"},
		{"deepseek2", "leading_dense_block_count=2", "0,1,1,4", "block_count=4 leading_dense_block_count=3"},
		{"glm4moe", "nextn_predict_layers=1", "0-3", "block_count=4 nextn_predict_layers=0"},
		{"deepseek4", "hash_layer_count=2 attention.compress_ratios=[1,2,3,4,5,6,0]", "1,4",
			"block_count=2 hash_layer_count=1 attention.compress_ratios=[2,5,0]"},
		{"gemma2", "", "0-3,2-5", "block_count=8"},
		{"gemma3", "", "1-5", "block_count=5"}, // it has no window
		{"gemma3", "attention.sliding_window=4", "0-5,3", "block_count=7 attention.sliding_window=4"},
	} {
		got, err := arrange(t, ggufModel(t, c.architecture, c.keys), c.list)
		if err != nil {
			t.Fatal(c, err)
		}
		for key, want := range ggufModel(t, c.architecture, c.want).Metadata.All() {
			if same, _ := meta.Equal(got.Metadata.Get(key), want); !same {
				t.Errorf("%v: %s is wrong", c, key)
			}
		}
	}
}

func TestConfigFollowsTheLayers(t *testing.T) {
	for _, c := range []struct{ before, list, want string }{
		{`"layer_types": ["a","b","c","d","e","f"], "max_window_layers": 6`, "5,0",
			`"layer_types": ["f","a"], "max_window_layers": 6`},
		{`"model_type": "gemma2"`, "1,3",
			`"model_type": "gemma2", "layer_types": ["full_attention","full_attention"]`},
		{`"use_sliding_window": true, "max_window_layers": 3`, "2,3",
			`"use_sliding_window": true, "max_window_layers": 1`},
		{`"mlp_only_layers": [4], "eos_token_id": [1,2,3,4,5,6]`, "0,4",
			`"mlp_only_layers": [1], "eos_token_id": [1,2,3,4,5,6]`},
		{`"per_layer_config": {"01": {"head_dim": 8}, "05": {"head_dim": 9}}`, "5,0",
			`"per_layer_config": {"0": {"head_dim": 9}}`},
		{`"num_nextn_predict_layers": 1, "num_hash_layers": 3, "compress_ratios": [1,2,3,4,5,6,0]`, "2,4",
			`"num_nextn_predict_layers": 1, "num_hash_layers": 1, "compress_ratios": [3,5,0]`},
		{`"attn_config": {"windows": [1,2,3,4,5,6]}, "vision_config": {"sizes": [1,2,3,4,5,6]}`, "2,4",
			`"attn_config": {"windows": [3,5]}, "vision_config": {"sizes": [1,2,3,4,5,6]}`},
		{`"text_config": {"num_hidden_layers": 6}`, "2,4", `"text_config": {"num_hidden_layers": 2}`},
		{`"layer_norm_eps": 0.5, "scale_attn_by_inverse_layer_idx": false`, "3,2",
			`"layer_norm_eps": 0.5, "scale_attn_by_inverse_layer_idx": false`},
	} {
		got, err := arrange(t, checkpoint(t, `{"num_hidden_layers": 6, `+c.before+`}`, "model.layers."), c.list)
		if err != nil {
			t.Fatal(c, err)
		}
		config, err := hfconfig.Read(got.Siblings, hfconfig.Name)
		want, _ := hfconfig.Parse([]byte(`{"num_hidden_layers": 2, ` + c.want + `}`))
		if err != nil || fmt.Sprint(config.Settings) != fmt.Sprint(want) {
			t.Errorf("got %s, %v; want %v", config.Text, err, want)
		}
	}
}

func TestWhatWouldNotRunAsTrainedIsRefused(t *testing.T) {
	for _, c := range []struct {
		model      *tensor.Container
		list, want string
	}{
		{ggufModel(t, "llama", ""), "0-6", "there is no layer 6"},
		{ggufModel(t, "llama", ""), "3-1", "no layer or rising range"},
		{ggufModel(t, "llama", ""), "0,", "no layer or rising range"},
		{ggufModel(t, "llama", ""), "0-999999999", "limit"},
		{ggufModel(t, "llama", "block_count=7"), "0", "the settings count 7 layers"},
		{ggufModel(t, "gemma2", ""), "0-2,2-5", "layer 2 would run as another kind in place 3; drop or repeat"},
		{ggufModel(t, "gemma3", "attention.sliding_window=4"), "1-5", "multiples of 6"},
		{ggufModel(t, "deepseek2", "leading_dense_block_count=1"), "1,0", "layer 0 must come before layer 1"},
		{ggufModel(t, "gemma4", "attention.shared_kv_layers=2"), "0-4", "shared_kv_layers"},
		{checkpoint(t, `{"n_layer": 6, "scale_attn_by_inverse_layer_idx": true}`, "h."), "1", "inverse_layer_idx"},
		{checkpoint(t, `{"num_layers": 6}`, "encoder.block.", "decoder.block."), "1", "not known which"},
		{checkpoint(t, `{"num_layers": 6, "vision_config": {"deepstack_visual_indexes": [5, 9]}}`, "layers."), "0,2",
			"layers 0 to 1 must stay"},
		{checkpoint(t, `{"num_layers": 6, "model_type": "gemma4_text", "layer_types": ["a", "a", "a", "a", "a", "b"]}`,
			"layers."), "5,0", "the last layer"},
		{ggufModel(t, "kimi-k3", "attn_res.block_size=2"), "1-5", "attn_res.block_size"},
		{ggufModel(t, "new", "attention.kv_source_layers=[1,3]"), "1-5", "kv_source_layers"},
		{checkpoint(t, `{"num_layers": 6, "linear_attn_config": {"kda_layers": [1]}}`, "layers."), "1", "kda_layers"},
		{checkpoint(t, `{"num_layers": 6, "index_topk_freq": 4}`, "layers."), "1", "index_topk_freq"},
		{checkpoint(t, `{"num_layers": 6, "model_type": "diffllama"}`, "layers."), "1", "diffllama"},
		{checkpoint(t, `{"num_layers": 6, "model_type": "llama4_text", "no_rope_layers": []}`, "layers."), "3",
			"multiples of 4"},
		{checkpoint(t, `{"num_layers": 6, "block_types": ["a", "a", "b"]}`, "layers."), "2", "block_types"},
		{checkpoint(t, `{"depth": 6}`, "blocks."), "1", "has no num_hidden_layers"},
	} {
		if _, err := arrange(t, c.model, c.list); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.list, err, c.want)
		}
	}
}

func FuzzParseOrder(f *testing.F) {
	f.Add("0-19, 15-29,3")
	f.Fuzz(func(t *testing.T, list string) {
		order, err := layers.ParseOrder(list)
		if err == nil && (len(order) == 0 || len(order) > 1<<12 || slices.Min(order) < 0) {
			t.Errorf("%q gives %v", list, order)
		}
	})
}
