package main

import (
	"maps"
	"strings"
	"testing"

	"modelfs/internal/mounttest"
)

// describedCheckpoint returns a checkpoint in which some files are replaced or, if empty, removed.
func describedCheckpoint(t *testing.T, changes map[string]string) string {
	texts := map[string]string{
		"model.safetensors": mounttest.Output(t, "cat", tempFile(t, "m.gguf", ggufOf(1)), "model.safetensors"),
		"config.json": `{"rope_theta": 10000.0, "rope_scaling": null, "torch_dtype": "float16",
			"text_config": {"id2label": {"0": "no", "1": "yes"}, "limit": Infinity}, "transformers_version": "4.1"}`,
		"generation_config.json": `{"eos_token_id": [1, 2], "temperature": 0.6}`,
		"tokenizer_config.json":  `{"chat_template": "{{ a }}", "eos_token": {"content": "<e>", "lstrip": false}}`,
		"tokenizer.json": `{"added_tokens": [{"id": 3, "content": "<e>"}], "normalizer": null,
			"model": {"type": "BPE", "vocab": {"b": 1, "a": 0, "ab": 2}, "merges": ["a b"]}}`,
	}
	maps.Copy(texts, changes)
	files := map[string][]byte{}
	for name, text := range texts {
		if text != "" {
			files[name] = []byte(text)
		}
	}
	return folderOf(t, files)
}

func TestInfoShowsACheckpointsSettings(t *testing.T) {
	model := describedCheckpoint(t, nil)
	wantJSON(t, mounttest.Run(t, "info", "--json", model), exitFine, `{"metadata": {
		"config.rope_theta": 10000, "config.text_config.id2label": {"1": "yes"}, "config.text_config.limit": "Infinity",
		"generation_config.eos_token_id": [1, 2], "tokenizer_config.eos_token": "<e>", "tokenizer.model.type": "BPE",
		"tokenizer.tokens": ["a", "b", "ab", "<e>"], "tokenizer.merges": ["a b"]}}`)
	wantOutput(t, mounttest.Run(t, "info", model), exitFine, "generation_config.temperature f64 0.6")
	for _, c := range []struct {
		key, want string
		files     map[string]string
	}{
		{"tokenizer.chat_template", "{{ a }}", nil},
		{"tokenizer.chat_template", "{{ b }}\n", map[string]string{"chat_template.jinja": "{{ b }}\n"}},
		{"tokenizer.chat_template.rag", "r", map[string]string{
			"tokenizer_config.json": `{"chat_template": [{"name": "rag", "template": "r"}]}`}},
		{"tokenizer.scores", "[-1.5]\n", map[string]string{"tokenizer.json": `{"model": {"vocab": [["a", -1.5]]}}`}},
		{"tokenizer.tokens", `["x", "y", "", "z"]` + "\n", map[string]string{
			"tokenizer.json": "", "vocab.txt": "\ufeffx\r\ny\r\n", "added_tokens.json": `{"z": 3}`}},
		{"tokenizer.merges", `["# x"]` + "\n", map[string]string{
			"tokenizer.json": "", "vocab.json": `{"x": 0}`, "merges.txt": "#version: 0.2\n# x\n"}},
	} {
		if got := mounttest.Output(t, "info", describedCheckpoint(t, c.files), "--get", c.key); got != c.want {
			t.Errorf("%s is %q, want %q", c.key, got, c.want)
		}
	}
	withState := describedCheckpoint(t, map[string]string{"optimizer.pt": string(checkpointOf("abcdef"))})
	if out := mounttest.Output(t, "info", withState+"/optimizer.pt"); strings.Contains(out, "rope_theta") {
		t.Errorf("a trainer's state has the model's settings:\n%s", out)
	}
}

func TestDiffComparesACheckpointsSettings(t *testing.T) {
	base := describedCheckpoint(t, nil)
	changed := func(name, old, replacement string) map[string]string {
		return map[string]string{name: strings.Replace(runShell(t, `cat "$1"`, base+"/"+name), old, replacement, 1)}
	}
	for says, files := range map[string]map[string]string{
		"config.rope_theta 10000 → 50000":         changed("config.json", "10000.0", "5e4"),
		"config.rope_scaling.factor only in B: 4": changed("config.json", "null", `{"factor": 4}`),
		"config.use_cache only in B: false":       changed("config.json", "{", `{"use_cache": false, `),
		"config.rope_parameters.rope_theta only in B": changed("config.json", "{",
			`{"rope_parameters": {"rope_theta": 5}, `),
		"generation_config.eos_token_id [1, 2] →":  changed("generation_config.json", ", 2]", "]"),
		`tokenizer.chat_template "{{ a }}" → "b"`:  {"chat_template.jinja": "b"},
		`tokenizer.tokens ["a", "b", "ab", "<e>"]`: changed("tokenizer.json", `"ab"`, `"ba"`),
		"generation_config only in A: 2 keys":      {"generation_config.json": ""},
		"tokenizer.json only in B: \"SHA-256":      {"tokenizer.json": "version https://git-lfs"},
	} {
		other := describedCheckpoint(t, files)
		wantOutput(t, mounttest.Run(t, "diff", base, other), exitFound, says, "1 same;")
		wantOutput(t, mounttest.Run(t, "diff", base, other, "--tolerance=0"), exitFine, says)
		wantOutput(t, mounttest.Run(t, "diff", base, other, "*"), exitFine, "1 same.")
	}
	savedAgain := describedCheckpoint(t, map[string]string{
		"config.json": `{"dtype": "float16", "rope_parameters": {"rope_theta": 10000, "rope_type": "default"},
			"use_cache": true,
			"text_config": {"limit": Infinity, "id2label": {"1": "yes", "0": "no"}}, "transformers_version": "5.0"}`,
		"tokenizer_config.json": `{"eos_token": "<e>", "backend": "tokenizers", "extra_special_tokens": {},
			"added_tokens_decoder": {"3": {"content": "<e>"}}, "local_files_only": false}`,
		"chat_template.jinja": "{{ a }}",
		"tokenizer.json":      changed("tokenizer.json", `"a b"`, `["a", "b"]`)["tokenizer.json"],
	})
	wantOutput(t, mounttest.Run(t, "diff", base, savedAgain), exitFine, "1 tensor: 1 same.")
	bare := describedCheckpoint(t, map[string]string{"config.json": ""})
	wantOutput(t, mounttest.Run(t, "diff", bare, base), exitFine, "Only B has a checkpoint's settings")
	other := describedCheckpoint(t, changed("config.json", "10000.0", "1.5"))
	wantJSON(t, mounttest.Run(t, "diff", "--json", base, other),
		exitFound, `{"differs": true, "metadata": {"config.rope_theta": {"a": 10000, "b": 1.5, "counts": true}}}`)
}
