package hf_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/meta"
	"modelfs/internal/modeltest"
)

// withoutOffsets removes a setting that has no bearing on ids.
func withoutOffsets(stage any) any {
	if fields, ok := stage.(object); ok {
		delete(fields, "trim_offsets")
		parts, _ := fields["pretokenizers"].([]any)
		for _, part := range parts {
			withoutOffsets(part)
		}
	}
	return stage
}

func TestTokenizerIsTheOriginals(t *testing.T) {
	for _, family := range []string{"llama", "llama3", "qwen2", "gpt2"} {
		want := parse(t, modeltest.ReadFile(t, originalFile(family, "tokenizer.json")))
		got := folderOf(t, converted(t, family), nil).object(t, "tokenizer.json")
		wantModel, gotModel := want["model"].(object), got["model"].(object)
		for _, added := range want["added_tokens"].([]any) {
			wantModel["vocab"].(object)[added.(object)["content"].(string)] = added.(object)["id"]
		}
		for i, merge := range wantModel["merges"].([]any) {
			wantModel["merges"].([]any)[i] = merge.([]any)[0].(string) + " " + merge.([]any)[1].(string)
		}
		for _, key := range []string{"vocab", "merges", "ignore_merges"} {
			if !reflect.DeepEqual(gotModel[key], wantModel[key]) {
				t.Errorf("%s: %s is %v, want %v", family, key, gotModel[key], wantModel[key])
			}
		}
		for _, key := range []string{"added_tokens", "normalizer", "pre_tokenizer", "post_processor"} {
			if !reflect.DeepEqual(withoutOffsets(got[key]), withoutOffsets(want[key])) {
				t.Errorf("%s: %s is %v, want %v", family, key, got[key], want[key])
			}
		}
	}
}

func setSecond(key string, value meta.Value) edit {
	return func(d *draft) {
		list, _ := d.metadata.Get(key).List()
		elements := slices.Clone(must(list.Page(0)))
		elements[1] = value
		d.metadata.Set(key, meta.ArrayOf(elements))
	}
}

func TestUndeterminedTokenizerIsLeftOut(t *testing.T) {
	for name, each := range map[string]edit{
		"unknown pipeline": set("tokenizer.ggml.pre", "default"),
		"no pipeline":      unset("tokenizer.ggml.pre"),
		"SentencePiece":    set("tokenizer.ggml.model", "llama"),
		"space prefix":     set("tokenizer.ggml.add_space_prefix", true),
		"unknown key":      set("tokenizer.ggml.normalizer.lowercase", true),
		"no merges":        unset("tokenizer.ggml.merges"),
		"no first token":   unset("tokenizer.ggml.bos_token_id"),
		"repeated token":   setSecond("tokenizer.ggml.tokens", meta.Of("!")),
		"not UTF-8":        setSecond("tokenizer.ggml.tokens", meta.Of("\xff")),
		"byte token":       setSecond("tokenizer.ggml.token_type", meta.Of(int32(6))),
		"merge of three":   setSecond("tokenizer.ggml.merges", meta.Of("a b c")),
	} {
		got := slices.Sorted(maps.Keys(folderOf(t, edited(converted(t, "llama3"), each), nil)))
		if want := []string{"chat_template.jinja", "config.json", "model.safetensors"}; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestOrdinaryTokenGetsNoRole(t *testing.T) {
	c := edited(converted(t, "llama"), set("tokenizer.ggml.bos_token_id", 1))
	got := folderOf(t, c, nil).object(t, "tokenizer_config.json")
	if got["bos_token"] != nil || got["eos_token"] != "<|im_end|>" {
		t.Errorf("got %v", got)
	}
}

func TestChatTemplates(t *testing.T) {
	c := converted(t, "qwen2")
	template := c.Metadata.Text("tokenizer.chat_template")
	files := folderOf(t, c, nil)
	got := string(modeltest.Contents(t, files["chat_template.jinja"]))
	if got != template || !strings.Contains(got, "messages") {
		t.Errorf("got %q, want %q", got, template)
	}
	files = folderOf(t, edited(c, set("tokenizer.chat_template.tool_use", "tools")), nil)
	want := []any{object{"name": "tool_use", "template": "tools"}, object{"name": "default", "template": template}}
	named := files.object(t, "tokenizer_config.json")["chat_template"]
	if !reflect.DeepEqual(named, want) || files["chat_template.jinja"] != nil {
		t.Errorf("got %v, want %v and no file", named, want)
	}
}

func TestLongVocabulary(t *testing.T) {
	const count = 3*meta.PageLen + 5
	texts, kinds := make([]string, count), slices.Repeat([]int32{1}, count)
	want := object{}
	for id := range texts {
		texts[id] = fmt.Sprintf("\"Ġ%d", id)
		switch {
		case id < meta.PageLen+2: // a whole page of padding comes first
			kinds[id] = 5
			continue
		case id == 2000 || id == count-1:
			kinds[id] = 3
		}
		want[texts[id]] = float64(id)
	}
	got := folderOf(t, edited(converted(t, "gpt2"), func(d *draft) {
		d.metadata.Set("tokenizer.ggml.tokens", meta.SliceOf(texts))
		d.metadata.Set("tokenizer.ggml.token_type", meta.SliceOf(kinds))
	}), nil).object(t, "tokenizer.json")
	if !reflect.DeepEqual(got["model"].(object)["vocab"], want) || len(got["added_tokens"].([]any)) != 2 {
		t.Errorf("got %.300v", got)
	}
}
