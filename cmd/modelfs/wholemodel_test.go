package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

// editedGGUF returns the converter's GGUF of a family, after the edits in flags.
func editedGGUF(t *testing.T, family, flags string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "m.gguf")
	args := append([]string{"pack", hfFamilies + family + ".gguf", out}, strings.Fields(flags)...)
	wantOutput(t, mounttest.Run(t, args...), exitFine)
	return out
}

// editedCheckpoint returns a copy of a family's checkpoint with one text replaced in one file.
func editedCheckpoint(t *testing.T, family, file, old, replacement string) string {
	t.Helper()
	folder := t.TempDir()
	noErrors(t, os.CopyFS(folder, os.DirFS(hfFamilies+family)))
	contents := string(mt.ReadFile(t, folder+"/"+file))
	if !strings.Contains(contents, old) {
		t.Fatalf("%s of %s lacks %s", file, family, old)
	}
	mt.WriteFile(t, folder+"/"+file, []byte(strings.Replace(contents, old, replacement, 1)))
	return folder
}

func TestEveryConversionOfTheConverterAgrees(t *testing.T) {
	converted, _ := filepath.Glob(hfFamilies + "*.gguf")
	if len(converted) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, path := range converted {
		original := strings.TrimSuffix(path, ".gguf")
		wantOutput(t, mounttest.Run(t, "diff", original, path, "--tolerance=1e-6"), exitFine, "chat template agree.")
		wantOutput(t, mounttest.Run(t, "verify", original), exitFine)
		if filepath.Base(original) == "gemma3" { // llama.cpp refuses it too: the converter cuts its embeddings short
			wantOutput(t, mounttest.Run(t, "verify", path), exitFound, "280 tokens")
		} else {
			wantOutput(t, mounttest.Run(t, "verify", path), exitFine, "fit the family")
		}
	}
}

func TestAConversionWithWrongSettingsFails(t *testing.T) {
	for _, c := range []struct{ family, flags, says string }{
		{"llama", "--set llama.rope.freq_base=12345", "→ 12345"},
		{"llama3", "--unset llama.rope.freq_base", "llama.rope.freq_base only in A"},
		{"llama3", "--drop rope_freqs.weight", "rope_freqs.weight only in A"},
		{"qwen3", "--set qwen3.rope.scaling.factor:f32=7", "qwen3.rope.scaling.factor"},
		{"qwen2", "--set qwen2.twist:u32=1", "qwen2.twist only in B: 1"},
		{"gemma2", "--unset gemma2.attention.sliding_window", "gemma2.attention.sliding_window only in A"},
		{"llama", "--set tokenizer.ggml.tokens[9]=wrong", `1 changed, first [9]:`},
		{"qwen2", "--set tokenizer.ggml.eos_token_id=7", "→ 7"},
		{"qwen2", "--set tokenizer.ggml.add_bos_token:bool=true", "tokenizer.ggml.add_bos_token"},
		{"qwen2", "--set tokenizer.ggml.pre=gpt-2", `tokenizer.ggml.pre "qwen2" → "gpt-2"`},
		{"qwen2", "--unset tokenizer.ggml.pre", "tokenizer.ggml.pre only in A"},
		{"llama", "--unset tokenizer.chat_template", "tokenizer.chat_template only in A"},
	} {
		original, wrong := hfFamilies+c.family, editedGGUF(t, c.family, c.flags)
		wantOutput(t, mounttest.Run(t, "diff", original, wrong, "--tolerance=0.1"), exitFound, c.says, "1 difference")
		wantOutput(t, mounttest.Run(t, "diff", original, wrong, "*"), exitFine)
	}
	shortened := editedGGUF(t, "llama", "--set llama.context_length=5")
	wantJSON(t, mounttest.Run(t, "diff", "--json", shortened, hfFamilies+"llama"),
		exitFound, `{"converted": true, "metadata": {"llama.context_length": {"a": 5, "counts": true}}}`)

	harmless := "--set general.name=Other --unset llama.attention.value_length --unset llama.vocab_size " +
		"--set llama.expert_count:u32=0 --set tokenizer.ggml.add_eos_token:bool=false"
	wantOutput(t, mounttest.Run(t, "diff", hfFamilies+"llama", editedGGUF(t, "llama", harmless)), exitFine, "agree")

	for pattern, status := range map[string]int{"false,true]": exitFine, "true,false]": exitFound} {
		listed := editedGGUF(t, "smollm3", "--set smollm3.attention.rope_pattern=[true,true,true,"+pattern)
		wantOutput(t, mounttest.Run(t, "diff", hfFamilies+"smollm3", listed), status)
	}

	unrunnable := editedCheckpoint(t, "qwen2", "config.json", `"silu"`, `"relu"`)
	wantOutput(t, mounttest.Run(t, "diff", unrunnable, hfFamilies+"qwen2.gguf"), exitFound, "hidden_act")
	bare := tempFile(t, "m.safetensors", mt.ReadFile(t, hfFamilies+"llama/model.safetensors"))
	wantOutput(t, mounttest.Run(t, "diff", bare, hfFamilies+"llama.gguf"), exitFine,
		"not compared: there is no config.json")
}

func TestVerifySaysWhetherAModelLoads(t *testing.T) {
	wantJSON(t, mounttest.Run(t, "verify", "--json", hfFamilies+"llama.gguf"), exitFine,
		`{"ok": true, "loading": {"family": "llama", "faults": []}}`)
	gguf := func(flags string) string { return editedGGUF(t, "qwen3", flags) }
	config := func(old, replacement string) string {
		return editedCheckpoint(t, "qwen3", "config.json", old, replacement)
	}
	for says, model := range map[string]string{
		"loading: layer 1 is missing":                 gguf("--drop blk.1.*"),
		`"blk.0.attn_q_norm.weight" is missing`:       gguf("--drop blk.0.attn_q_norm.weight"),
		"beyond the 1 layers of qwen3.block_count":    gguf("--set qwen3.block_count=1"),
		"the model's settings call for [25 16]":       gguf("--set qwen3.feed_forward_length=25"),
		"eos_token_id is 9999, but the vocabulary":    gguf("--set tokenizer.ggml.eos_token_id=9999"),
		`the vocabulary has 1 tokens, but "token_emb`: gguf(`--set tokenizer.ggml.tokens=["a"]`),
		"the key qwen3.context_length is missing":     gguf("--unset qwen3.context_length"),
		"layer_norm_rms_epsilon is missing":           gguf("--unset qwen3.attention.layer_norm_rms_epsilon"),
		"the key tokenizer.ggml.merges is missing":    gguf("--unset tokenizer.ggml.merges"),
		"qwen3moe.expert_count is missing":            editedGGUF(t, "qwen3moe", "--unset qwen3moe.expert_count"),
		`"blk.0.attn_k_b.weight" is missing`:          editedGGUF(t, "deepseek3", "--drop blk.0.attn_k_b.weight"),
		"the model's settings call for [16 25]":       config(`"intermediate_size": 24`, `"intermediate_size": 25`),
		"config.eos_token_id has the id 9999":         config(`"eos_token_id": 2`, `"eos_token_id": [2, 9999]`),
		"loading: layer 3 is missing": editedCheckpoint(t, "llama", "config.json",
			`"num_hidden_layers": 2`, `"num_hidden_layers": 4`),
		`the tokenizer has 1000 tokens, the last of them "<new>"`: editedCheckpoint(t, "qwen3", "tokenizer.json",
			`"added_tokens": [`, `"added_tokens": [{"id":999,"content":"<new>"},`),
	} {
		wantOutput(t, mounttest.Run(t, "verify", model), exitFound, says, "to loading")
		wantOutput(t, mounttest.Run(t, "verify", model, "*"), exitFine)
	}
}

func TestVerifyPassesWhatOtherConvertersWrite(t *testing.T) {
	for _, c := range []struct{ family, flags string }{
		{"llama", "--drop blk.0.attn_output.bias"},
		{"qwen2", "--drop blk.*.attn_?.bias"},
		{"gemma4", "--drop blk.*.layer_output_scale.weight"},
		{"glm4moe", "--drop blk.2.*"},
		{"deepseek3", "--drop blk.*.attn_k_b.weight --rename blk.*.attn_v_b.weight=blk.*.attn_kv_b.weight " +
			"--unset deepseek2.attention.key_length_mla --unset deepseek2.attention.value_length_mla"},
	} {
		wantOutput(t, mounttest.Run(t, "verify", editedGGUF(t, c.family, c.flags)), exitFine, "fit the family")
	}
	drafter := editedCheckpoint(t, "llama", "config.json", "LlamaForCausalLM", "LlamaForCausalLMEagle3")
	for what, model := range map[string]string{
		"an adapter":         editedGGUF(t, "qwen3", "--drop blk.1.* --set general.type=adapter"),
		"Ollama's Gemma 3":   editedGGUF(t, "gemma3", "--set tokenizer.ggml.add_padding_token:bool=false"),
		"Ollama's Qwen3.5":   editedGGUF(t, "qwen35", "--rename blk.*.ssm_dt.bias=v.blk.*.ssm_dt"),
		"draft layers alone": editedGGUF(t, "glm4moe", "--drop blk.[01].*"),
		"a class of its own": drafter,
	} {
		if out := mounttest.Output(t, "verify", model); strings.Contains(out, "loading") {
			t.Errorf("%s is judged by rules that are not its own:\n%s", what, out)
		}
	}
}

func TestAConversionMayKeepTheDraftLayers(t *testing.T) {
	appended := editedGGUF(t, "deepseek3", "--layers 0-1,1 --set deepseek2.nextn_predict_layers:u32=1")
	wantOutput(t, mounttest.Run(t, "diff", hfFamilies+"deepseek3", appended, "--tolerance=1e-6"), exitFine,
		"draft tokens are not compared")
	original := hfFamilies + "qwen35"
	listed := editedGGUF(t, "qwen35", "--set qwen35.block_count=4 --set qwen35.nextn_predict_layers:u32=1 "+
		"--set qwen35.attention.recurrent_layers=[true,false,true,false]")
	wantOutput(t, mounttest.Run(t, "diff", original, listed, "--tolerance=1e-6"), exitFine, "agree")
	tooFew := editedGGUF(t, "qwen35", "--set qwen35.nextn_predict_layers:u32=1")
	wantOutput(t, mounttest.Run(t, "diff", original, tooFew, "--tolerance=1e-6"), exitFound, "nextn_predict_layers")
}

func TestADefaultOfAFamilyIsNoDifference(t *testing.T) {
	with := func(family, fields string) string {
		return editedCheckpoint(t, family, "config.json", "{", "{"+fields+",")
	}
	without := func(family, field string) string {
		return editedCheckpoint(t, family, "config.json", `"`+field+`"`, `"_commit_hash"`)
	}
	for family, field := range map[string]string{"gpt2": "scale_attn_weights", "qwen3": "layer_types"} {
		wantOutput(t, mounttest.Run(t, "diff", hfFamilies+family, without(family, field)), exitFine)
	}
	for says, other := range map[string]string{
		"config.rms_norm_eps only in A": without("qwen3", "rms_norm_eps"),
		"config.twist only in B":        with("qwen3", `"twist": 1`),
		"config.sep_token_id only in B": with("qwen3", `"sep_token_id": 1`),
	} {
		wantOutput(t, mounttest.Run(t, "diff", hfFamilies+"qwen3", other), exitFound, says)
	}
}
