package tokenizer_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/transform/hf/tokenizer"
	"modelfs/internal/modeltest"
)

type object = map[string]any

func parse(t testing.TB, text []byte) (fields object) {
	t.Helper()
	if err := json.Unmarshal(text, &fields); err != nil {
		t.Fatal(err)
	}
	return fields
}

// An edit changes the keys of a GGUF.
type edit func(keys *meta.Map)

func set[T meta.Scalar](key string, value T) edit {
	return func(keys *meta.Map) { keys.Set(key, meta.Of(value)) }
}

func unset(key string) edit { return func(keys *meta.Map) { keys.Delete(key) } }

func converted(t testing.TB, name string) meta.Map {
	_, keys := family(t, name)
	return keys
}

func filesOf(t testing.TB, keys meta.Map, edits ...edit) source.Memory {
	keys = keys.Clone()
	for _, each := range edits {
		each(&keys)
	}
	files := source.Memory{}
	for name, file := range must(tokenizer.Files(keys, 64)) {
		files[name] = modeltest.Contents(t, file)
	}
	return files
}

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
	for _, name := range []string{"llama", "llama3", "qwen2", "gpt2", "qwen35", "mistral3"} {
		original, keys := family(t, name)
		want, got := parse(t, original["tokenizer.json"]), parse(t, filesOf(t, keys)["tokenizer.json"])
		wantModel, gotModel := want["model"].(object), got["model"].(object)
		for _, added := range want["added_tokens"].([]any) {
			wantModel["vocab"].(object)[added.(object)["content"].(string)] = added.(object)["id"]
		}
		for i, merge := range wantModel["merges"].([]any) {
			wantModel["merges"].([]any)[i] = merge.([]any)[0].(string) + " " + merge.([]any)[1].(string)
		}
		for _, key := range []string{"vocab", "merges", "ignore_merges"} {
			if !reflect.DeepEqual(gotModel[key], wantModel[key]) {
				t.Errorf("%s: %s is %v, want %v", name, key, gotModel[key], wantModel[key])
			}
		}
		for _, key := range []string{"added_tokens", "normalizer", "pre_tokenizer", "post_processor"} {
			if !reflect.DeepEqual(withoutOffsets(got[key]), withoutOffsets(want[key])) {
				t.Errorf("%s: %s is %v, want %v", name, key, got[key], want[key])
			}
		}
	}
}

func setSecond(key string, value meta.Value) edit {
	return func(keys *meta.Map) {
		list, _ := keys.Get(key).List()
		elements := slices.Clone(must(list.Page(0)))
		elements[1] = value
		keys.Set(key, meta.ArrayOf(elements))
	}
}

func TestUndeterminedTokenizerIsLeftOut(t *testing.T) {
	for name, each := range map[string]edit{
		"unknown pipeline": set("tokenizer.ggml.pre", "default"),
		"no pipeline":      unset("tokenizer.ggml.pre"),
		"no scores":        set("tokenizer.ggml.model", "llama"),
		"space prefix":     set("tokenizer.ggml.add_space_prefix", true),
		"unknown key":      set("tokenizer.ggml.normalizer.lowercase", true),
		"no merges":        unset("tokenizer.ggml.merges"),
		"no first token":   unset("tokenizer.ggml.bos_token_id"),
		"repeated token":   setSecond("tokenizer.ggml.tokens", meta.Of("!")),
		"not UTF-8":        setSecond("tokenizer.ggml.tokens", meta.Of("\xff")),
		"byte token":       setSecond("tokenizer.ggml.token_type", meta.Of(int32(6))),
		"merge of three":   setSecond("tokenizer.ggml.merges", meta.Of("a b c")),
	} {
		got := slices.Sorted(maps.Keys(filesOf(t, converted(t, "llama3"), each)))
		if want := []string{"chat_template.jinja"}; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestOrdinaryTokenGetsNoRole(t *testing.T) {
	got := parse(t, filesOf(t, converted(t, "llama"), set(prefix+"bos_token_id", 1))["tokenizer_config.json"])
	if got["bos_token"] != nil || got["eos_token"] != "<|im_end|>" {
		t.Errorf("got %v", got)
	}
}

func TestChatTemplates(t *testing.T) {
	c := converted(t, "qwen2")
	template := c.Text("tokenizer.chat_template")
	files := filesOf(t, c)
	got := string(files["chat_template.jinja"])
	if got != template || !strings.Contains(got, "messages") {
		t.Errorf("got %q, want %q", got, template)
	}
	files = filesOf(t, c, set("tokenizer.chat_template.tool_use", "tools"))
	want := []any{object{"name": "tool_use", "template": "tools"}, object{"name": "default", "template": template}}
	named := parse(t, files["tokenizer_config.json"])["chat_template"]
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
	got := parse(t, filesOf(t, converted(t, "gpt2"), func(keys *meta.Map) {
		keys.Set("tokenizer.ggml.tokens", meta.SliceOf(texts))
		keys.Set("tokenizer.ggml.token_type", meta.SliceOf(kinds))
	})["tokenizer.json"])
	if !reflect.DeepEqual(got["model"].(object)["vocab"], want) || len(got["added_tokens"].([]any)) != 2 {
		t.Errorf("got %.300v", got)
	}
}

// mergesIn returns the merges of a tokenizer.json in the form "a b".
func mergesIn(t *testing.T, files source.Memory) (merges []string) {
	for _, merge := range parse(t, files["tokenizer.json"])["model"].(object)["merges"].([]any) {
		if pair, ok := merge.([]any); ok {
			merge = fmt.Sprint(pair[0], " ", pair[1])
		}
		merges = append(merges, merge.(string))
	}
	return merges
}

func TestSentencePieceGetsTransformersMerges(t *testing.T) {
	original := folderAt(t, "testdata/pieces_as_json")
	for name, keys := range map[string]meta.Map{
		"from tokenizer.model": converted(t, "mixtral"),
		"from tokenizer.json":  must(tokenizer.ToGGUF(original, tokenizer.Model{})),
	} {
		if got, want := mergesIn(t, filesOf(t, keys)), mergesIn(t, original); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestGemma4KeepsItsMerges(t *testing.T) {
	original, keys := family(t, "gemma4")
	files := filesOf(t, keys, set(prefix+"add_bos_token", false))
	if got, want := mergesIn(t, files), mergesIn(t, original); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	listed := parse(t, files["tokenizer_config.json"])["additional_special_tokens"].([]any)
	if !slices.Contains(listed, "<|turn>") {
		t.Errorf("the special tokens are %v", listed)
	}
	for _, key := range []string{"normalizer", "decoder", "post_processor"} {
		got, want := parse(t, files["tokenizer.json"])[key], parse(t, original["tokenizer.json"])[key]
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %v, want %v", key, got, want)
		}
	}
}

func TestSentencePieceWithoutAnOrderIsLeftOut(t *testing.T) {
	keys := converted(t, "mixtral")
	files := filesOf(t, keys, func(keys *meta.Map) {
		keys.Set(prefix+"scores", meta.SliceOf(slices.Repeat([]float32{-1000}, list(*keys, "tokens").Len())))
	})
	if files["tokenizer.json"] != nil {
		t.Error("there is a tokenizer")
	}
}

func TestFilesGiveTheKeysAgain(t *testing.T) {
	for _, name := range []string{"llama3", "qwen35", "gptoss", "deepseek3", "mistral3", "mixtral", "phi3", "gemma4"} {
		want := converted(t, name)
		model := tokenizer.Model{Size: int64(list(want, "tokens").Len()), Style: styleOf(name)}
		differing := differingKeys(must(tokenizer.ToGGUF(filesOf(t, want), model)), want)
		for _, key := range []string{"model", "pre", "tokens", "merges", "bos_token_id", "tokenizer.chat_template"} {
			if slices.Contains(differing, key) {
				t.Errorf("%s: %s differs", name, key)
			}
		}
	}
}
