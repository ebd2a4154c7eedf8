package checkpoint_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/formats/transform/hf/checkpoint"
)

const editedConfig = `{"model_type": "llama", "eps": 1e-05, "layers": 2, "eos_token_id": 2, "tied": true,
	"window": null, "limit": Infinity, "rope": {"theta": 500.0}, "quantization_config": {"bits": 4}}`

func editedFolder() source.Memory {
	return source.Memory{
		"config.json":            []byte(editedConfig),
		"generation_config.json": []byte(`{"eos_token_id": [2, 3], "temperature": 0.6}`),
	}
}

// compact returns a file without its blanks, or "absent". The listing must agree.
func compact(t *testing.T, folder source.Store, name string) string {
	t.Helper()
	in, err := folder.Open(name)
	entries, _ := folder.List(".")
	if isListed := slices.Contains(entries, source.Entry{Name: name}); isListed != (err == nil) {
		t.Errorf("%s: listed is %v, but the error is %v", name, isListed, err)
	}
	if err != nil {
		return "absent"
	}
	contents, _ := blob.ReadAll(in.Blob)
	return strings.Join(strings.Fields(string(contents)), "")
}

func TestSet(t *testing.T) {
	for _, c := range []struct{ key, value, inConfig, inGeneration string }{
		{"model_type", "mistral", `{"model_type":"mistral","eps":1e-05,`, ""},
		{"model_type", "12", `"model_type":"12"`, ""},
		{"layers", " 3\n", `"layers":3,`, ""},
		{"eps", "1", `"eps":1.0,`, ""},
		{"tied", "false", `"tied":false,`, ""},
		{"window", "128", `"window":128,"limit":Infinity`, ""},
		{"window", "wide", `"window":"wide"`, ""},
		{"layers", "null", `"layers":null`, ""},
		{"rope.theta", "1000000", `"rope":{"theta":1000000.0}`, ""},
		{"config.rope.factor", "2.5", `"rope":{"theta":500.0,"factor":2.5}`,
			`{"eos_token_id":[2,3],"temperature":0.6}`},
		{"config.extra", `{"a": 1}`, `"extra":{"a":1}}`, `0.6}`},
		{"eos_token_id", "7", `"eos_token_id":7`, `"eos_token_id":7`},
		{"temperature", "1", `{"bits":4}}`, `"temperature":1.0`},
	} {
		original := editedFolder()
		folder, ok, err := checkpoint.Set(original, c.key, c.value)
		if !ok || err != nil {
			t.Fatalf("%s: got %v, %v", c.key, ok, err)
		}
		config, generation := compact(t, folder, "config.json"), compact(t, folder, "generation_config.json")
		if !strings.Contains(config, c.inConfig) || !strings.Contains(generation, c.inGeneration) {
			t.Errorf("%s=%s gives %s and %s", c.key, c.value, config, generation)
		}
		if string(original["config.json"]) != editedConfig {
			t.Errorf("%s: the source was changed", c.key)
		}
	}
}

func TestSetRefusals(t *testing.T) {
	for _, c := range []struct{ key, value, want string }{
		{"layers", "two", "not a number"},
		{"layers", "2 3", "not a number"},
		{"layers", "", "not a number"},
		{"tied", "False", "not true or false"},
		{"tied", "0", "not true or false"},
		{"rope", "5", "not a JSON object"},
		{"model_type", "\xff", "not UTF-8"},
		{"quantization_config.bits", "8", "stored weights"},
		{"config.missing.key", "1", `no object "missing"`},
	} {
		_, _, err := checkpoint.Set(editedFolder(), c.key, c.value)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s=%s: got %v, want %q", c.key, c.value, err, c.want)
		}
	}
}

func TestOtherKeysAreNoSettings(t *testing.T) {
	if _, ok, err := checkpoint.Set(editedFolder(), "author", "me"); ok || err != nil {
		t.Errorf("an unknown key: got %v, %v", ok, err)
	}
	if _, ok, err := checkpoint.Unset(editedFolder(), "config.author"); ok || err != nil {
		t.Errorf("removing an unknown key: got %v, %v", ok, err)
	}
	if _, ok, err := checkpoint.Set(source.Memory{}, "chat_template", "x"); ok || err != nil {
		t.Errorf("without config.json: got %v, %v", ok, err)
	}
}

func TestEditsAddUp(t *testing.T) {
	repeated := source.Memory{"config.json": []byte(`{"a": 1, "b": {"c.d": 2, "e": 3}, "a": 4, "f": 5, "f": 6}`)}
	first, _, _ := checkpoint.Unset(repeated, "a")
	second, _, _ := checkpoint.Unset(first, "b.c.d")
	third, _, _ := checkpoint.Set(second, "f", "7")
	if got := compact(t, third, "config.json"); got != `{"b":{"e":3},"f":5,"f":7}` {
		t.Errorf("got %s", got)
	}
	if got := compact(t, first, "config.json"); got != `{"b":{"c.d":2,"e":3},"f":5,"f":6}` {
		t.Errorf("a later edit changed an earlier result to %s", got)
	}
}

func TestChatTemplateIsChangedEverywhere(t *testing.T) {
	const (
		one     = `{"chat_template":"old"}`
		changed = `{"chat_template":"new"}`
		named   = `{"chat_template":[{"name":"default","template":"old"},{"name":"tools","template":"kept"}]}`
		renamed = `{"chat_template":[{"name":"tools","template":"kept"},{"name":"default","template":"new"}]}`
	)
	for _, c := range []struct{ file, before, after, jinja, unset string }{
		{"chat_template.jinja", "old", "new", "new", "absent"},
		{"tokenizer_config.json", "{}", "{}", "new", "{}"},
		{"tokenizer_config.json", one, changed, "new", "{}"},
		{"processor_config.json", one, changed, "new", "{}"},
		{"chat_template.json", one, changed, "new", "absent"},
		{"tokenizer_config.json", named, renamed, "absent", "{}"},
	} {
		original := source.Memory{"config.json": []byte("{}"), c.file: []byte(c.before)}
		folder, _, err := checkpoint.Set(original, "tokenizer.chat_template", "new")
		got, jinja := compact(t, folder, c.file), compact(t, folder, "chat_template.jinja")
		if err != nil || got != c.after || jinja != c.jinja {
			t.Errorf("%s: got %s and the file %q (error: %v)", c.file, got, jinja, err)
		}
		folder, _, err = checkpoint.Unset(original, "chat_template")
		if got := compact(t, folder, c.file); err != nil || got != c.unset {
			t.Errorf("%s: without a template it is %s (error: %v)", c.file, got, err)
		}
	}
}

func FuzzSet(f *testing.F) {
	f.Add(`{"a": {"b": [1]}, "c": "d"}`, "a.b", "2")
	f.Add(`{"a": 1.5}`, "config.b", `"c`)
	f.Fuzz(func(t *testing.T, config, key, value string) {
		folder, ok, err := checkpoint.Set(source.Memory{"config.json": []byte(config)}, key, value)
		if !ok || err != nil || !json.Valid([]byte(config)) {
			return
		}
		in, _ := folder.Open("config.json")
		if got, _ := blob.ReadAll(in.Blob); !json.Valid(got) {
			t.Fatalf("%s became %s", config, got)
		}
	})
}
