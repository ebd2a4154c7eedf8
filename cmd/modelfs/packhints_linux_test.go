package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

// wantNoConversion requires that a model becomes a GGUF only with --keep-names.
func wantNoConversion(t *testing.T, model, cause string) {
	t.Helper()
	out := t.TempDir() + "/out.gguf"
	wantRefusal(t, mounttest.Run(t, "pack", model, out), cause, "--keep-names")
	wantRefusal(t, mounttest.Run(t, "cat", model, "model.gguf"), cause, "--keep-names")
	if _, err := os.Stat(mounttest.Start(t, model).Path("model.gguf")); !os.IsNotExist(err) {
		t.Errorf("the mount of %s: %v", model, err)
	}
	succeed(t, "pack", model, out, "--keep-names")
	if succeed(t, "cat", model, "model.gguf", "--keep-names") != string(mt.ReadFile(t, out)) {
		t.Errorf("model.gguf of %s is not what pack writes", model)
	}
}

func TestAnAdapterIsNotConvertedAlone(t *testing.T) {
	const cause = "pack BASE OUT --lora ADAPTER"
	base, adapter, merged := adapterCase(t, "llama-plain")
	succeed(t, "pack", merged, t.TempDir()+"/neighbour.gguf")
	folder := t.TempDir()
	noErrors(t, os.CopyFS(folder, os.DirFS(adapter)), os.Remove(folder+"/merged.safetensors"))
	wantNoConversion(t, folder, cause)
	mt.WriteFile(t, folder+"/config.json", mt.ReadFile(t, base+"/config.json"))
	wantNoConversion(t, folder+"/adapter_model.safetensors", cause)

	noErrors(t, os.Remove(folder+"/config.json"), os.Remove(folder+"/adapter_config.json"))
	bare := mounttest.Run(t, "pack", folder, t.TempDir()+"/bare.gguf")
	if bare.Status != exitFine || !strings.Contains(bare.Stderr, "llama.cpp cannot use") {
		t.Errorf("without settings: %+v", bare)
	}
}

func TestOnlyPlainTensorsAreCopiedUnasked(t *testing.T) {
	for _, c := range []struct{ tensor, settings, text, cause string }{
		{"conv_in.weight", "config.json", `{"_class_name": "AutoencoderKL"}`, "AutoencoderKL"},
		{"linear.weight", "config.json", `{"in_features": 1}`, "model_type"},
		{"tok_embeddings.weight", "params.json", `{"dim": 1}`, "params.json"},
	} {
		folder, scratch := t.TempDir(), t.TempDir()
		model := folder + "/m.safetensors"
		mt.WriteFile(t, scratch+"/in.gguf", mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor(c.tensor, 1)}}.Bytes())
		succeed(t, "pack", scratch+"/in.gguf", model)
		succeed(t, "pack", model, scratch+"/plain.gguf")
		mt.WriteFile(t, folder+"/"+c.settings, []byte(c.text))
		wantNoConversion(t, model, c.cause)
	}
	for _, fixture := range []string{"numpy/testdata/stored.npz", "onnx/testdata/qdq.onnx"} {
		folder := t.TempDir()
		model := mt.WriteFile(t, folder+"/"+filepath.Base(fixture), mt.ReadFile(t, "../../formats/"+fixture))
		mt.WriteFile(t, folder+"/config.json", []byte(`{"model_type": "llama"}`))
		wantRefusal(t, mounttest.Run(t, "pack", model, folder+"/out.gguf"), "only safetensors and PyTorch")
		wantRefusal(t, mounttest.Run(t, "cat", model, "model.gguf"), "only safetensors and PyTorch")
	}
}

func TestPackSaysHowToSaveAFolder(t *testing.T) {
	base, adapter, merged := adapterCase(t, "llama-plain")
	m := mounttest.Start(t, base, "--lora", adapter)
	for _, out := range []string{t.TempDir(), t.TempDir() + "/new/", t.TempDir() + "/new one"} {
		result := mounttest.Run(t, "pack", base, out, "--lora", adapter)
		wantRefusal(t, result, "cp -r MOUNT/hf")
		_, rest, _ := strings.Cut(result.Stderr, "cp -r MOUNT")
		runShell(t, `cp -r "$1"`+rest, m.Path("."))
		succeed(t, "diff", filepath.Join(out, "model.safetensors"), merged, "*q_proj.weight", "--tolerance", "0")
	}
	wantRefusal(t, mounttest.Run(t, "pack", base, t.TempDir()+"/new/", "--format", "safetensors"), "cp -r")
}

func TestTypeFindsConvertedTensorsByEitherName(t *testing.T) {
	packed := func(family, override string) []byte {
		out := t.TempDir() + "/out.gguf"
		succeed(t, "pack", hfFamilies+family, out, "--type", override)
		return mt.ReadFile(t, out)
	}
	for _, c := range []struct{ family, ofGGUF, ofCheckpoint string }{
		{"llama", "*ffn_down.w*=F32", "*down_proj.w*=F32"},
		{"llama", "*{token_embd,down}*=F32", "*{embed,down}*=F32"},
		{"qwen3moe", "blk.0.ffn_up_exps.*=F32", "*.0.mlp.experts.*.up_proj.*=F32"},
	} {
		want := packed(c.family, c.ofGGUF)
		m := mounttest.Start(t, hfFamilies+c.family, "--type", c.ofCheckpoint)
		if !bytes.Equal(packed(c.family, c.ofCheckpoint), want) {
			t.Errorf("%v: pack gives two files", c)
		}
		if !bytes.Equal(mt.ReadFile(t, m.Path("model.gguf")), want) {
			t.Errorf("%v: the mount gives another file", c)
		}
	}
}

func TestTypeExplainsConvertedNames(t *testing.T) {
	for pattern, want := range map[string]string{
		"*.experts.1.*":          `it leaves out "model.layers.0.mlp.experts.0.`,
		"*typo*":                 "the names may be GGUF's",
		"*.{q_proj,typo}.weight": `"typo"`,
	} {
		types := []string{hfFamilies + "qwen3moe", t.TempDir() + "/out.gguf", "--type", pattern + "=Q8_0"}
		wantRefusal(t, mounttest.Run(t, append([]string{"pack"}, types...)...), want)
		types[1] = t.TempDir()
		wantRefusal(t, mounttest.Run(t, append([]string{"mount"}, types...)...), want)
	}
	ambiguous := mounttest.Run(t, "pack", hfFamilies+"gemma4", t.TempDir()+"/out.gguf", "--type", "*_proj.weight=F32")
	wantRefusal(t, ambiguous, `matches the GGUF's "per_layer_model_proj.weight", but also the checkpoint's`)
	ofLayer := mounttest.Run(t, "pack", hfFamilies+"qwen3moe", t.TempDir()+"/out.gguf", "--type", "*.0.*=F32")
	if !strings.Contains(ofLayer.Stderr, "(layers 0)") {
		t.Errorf("the number is not a layer's: %+v", ofLayer)
	}
	wantRefusal(t, mounttest.Run(t, "pack", hfFamilies+"llama", t.TempDir()+"/out.gguf", "--drop", "*ffn_down*"),
		"before the conversion")
	ofGGUF := mounttest.Run(t, "pack", tinyLlama, t.TempDir()+"/out.gguf", "--type", "*typo*=Q8_0")
	if strings.Contains(ofGGUF.Stderr, "conversion") {
		t.Errorf("nothing was converted: %+v", ofGGUF)
	}
}

func TestPackNamesTheInputThatMakesItPrivate(t *testing.T) {
	base, adapter, _ := adapterCase(t, "llama-plain")
	const private = "chmod 600 lora/adapter_model.safetensors; "
	for _, c := range []struct{ prepare, cause string }{
		{"", ""},
		{private, "adapter_model.safetensors"},
		{"chmod 600 note", "note"},
		{private + "chmod 640 base/model.safetensors", "adapter_model.safetensors"},
		{private + "chmod 600 base/model.safetensors", ""},
		{"chmod 600 base/model.safetensors", ""},
		{private + "umask 077", ""},
		{private + "install -m 600 note out.gguf", ""},
	} {
		script := `cd "$1"; umask 022; cp -r "$3" base; cp -r "$4" lora; echo hi > note; chmod -R a+rX .; ` +
			c.prepare + "\n" + `"$2" pack base out.gguf --lora lora --set my.note=@note --force 2>&1`
		said := runShell(t, script, t.TempDir(), mounttest.Binary, base, adapter)
		_, line, explained := strings.Cut(said, "out.gguf has mode 600")
		if explained != (c.cause != "") || !strings.Contains(line, c.cause) {
			t.Errorf("after %q: %s", c.prepare, said)
		}
	}
}
