package lora_test

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf"
	"modelfs/formats/transform/lora"
	"modelfs/formats/transform/ops"
	"modelfs/internal/cpulevel"
	mt "modelfs/internal/modeltest"
)

// The cases are written by scripts/fixtures/lora.py.
const (
	cases = "testdata/cases/"
	bases = "../hf/testdata/families/"
)

func baseOf(name string) string {
	base, _, _ := strings.Cut(name, "-")
	return bases + base
}

func openAdapter(t testing.TB, name string) *tensor.Container {
	t.Helper()
	found, _ := filepath.Glob(cases + name + "/adapter*.[sg][ag][fu]*")
	return mt.Open(t, found[0])
}

func merge(adapter, base *tensor.Container, strength float64) (lora.Result, error) {
	read, err := lora.Read(adapter)
	if err != nil {
		return lora.Result{}, err
	}
	return read.Merge(base, strength)
}

func mustMerge(t *testing.T, name string, base *tensor.Container, strength float64) lora.Result {
	t.Helper()
	merged, err := merge(openAdapter(t, name), base, strength)
	if err != nil {
		t.Fatal(err)
	}
	return merged
}

func peftCases(t *testing.T) (names []string) {
	configs, _ := filepath.Glob(cases + "*/adapter_config.json")
	for _, config := range configs {
		names = append(names, filepath.Base(filepath.Dir(config)))
	}
	if len(names) == 0 {
		t.Fatal("there are no cases")
	}
	return names
}

func floats(t *testing.T, of *tensor.Tensor) []float32 {
	t.Helper()
	values, err := of.As(codec.F32)
	if err != nil {
		t.Fatal(err)
	}
	contents, err := blob.ReadAll(values)
	if err != nil {
		t.Fatal(err)
	}
	return codec.Floats(contents)
}

// wantValues allows an error of that share of the tensor's largest value.
func wantValues(t *testing.T, got, want *tensor.Tensor, tolerance float64) {
	t.Helper()
	if !slices.Equal(got.Shape, want.Shape) {
		t.Fatalf("%s has shape %v, want %v", want.Name, got.Shape, want.Shape)
	}
	gotValues, wantValues := floats(t, got), floats(t, want)
	allowed := tolerance * float64(max(slices.Max(wantValues), -slices.Min(wantValues)))
	for i, value := range wantValues {
		if !(math.Abs(float64(gotValues[i]-value)) <= allowed) {
			t.Fatalf("%s[%d] is %g, want %g", want.Name, i, gotValues[i], value)
		}
	}
}

// wantMerged requires the changes that the reference made, and no others.
func wantMerged(t *testing.T, name string, base *tensor.Container, got lora.Result, tolerance float64) {
	t.Helper()
	changes := mt.Open(t, cases+name+"/merged.safetensors")
	for _, want := range changes.Tensors {
		merged, ok := got.Tensor(want.Name)
		if !ok {
			t.Fatalf("%s is missing", want.Name)
		}
		wantValues(t, merged, want, tolerance)
		if same, _ := blob.Equal(merged.Raw, want.Raw); tolerance == 0 && !same {
			t.Errorf("%s is %s, and differs in its type or the sign of a zero", want.Name, merged.DType)
		}
	}
	for _, merged := range got.Tensors {
		if _, isChanged := changes.Tensor(merged.Name); !isChanged {
			before, _ := base.Tensor(merged.Name)
			wantValues(t, merged, before, 0)
		}
	}
}

func TestPEFTAdaptersMergeToItsBits(t *testing.T) {
	tolerances := map[string]float64{"gptoss-experts": 0x1p-7} // its experts are quantized, so stay in F32
	for _, name := range peftCases(t) {
		t.Run(name, func(t *testing.T) {
			base := mt.Open(t, baseOf(name)+"/model.safetensors")
			merged := mustMerge(t, name, base, 1)
			for range cpulevel.Each() {
				wantMerged(t, name, base, merged, tolerances[name])
			}
			if _, err := hf.Folder(merged.Container, nil); err != nil {
				t.Error("there is no hf/:", err)
			}
		})
	}
}

func TestPEFTAdaptersMergeIntoGGUF(t *testing.T) {
	refusals := map[string]string{
		"llama-grown":     "has shape [283 16], but the base's has [280 16]",
		"qwen2-untied":    "start from the checkpoint",
		"mistral3-towers": "vision_tower",
	}
	for _, name := range peftCases(t) {
		t.Run(name, func(t *testing.T) {
			got, err := merge(openAdapter(t, name), mt.Open(t, baseOf(name)+".gguf"), 1)
			if refusal, ok := refusals[name]; ok || err != nil {
				wantError(t, err, cmp.Or(refusal, "no error"))
				return
			}
			original := mustMerge(t, name, mt.Open(t, baseOf(name)+"/model.safetensors"), 1)
			want, aligned, _, err := hf.Align(original.Container, got.Container)
			if err != nil || len(want.Tensors) != len(aligned.Tensors) {
				t.Fatal(err, len(want.Tensors), len(aligned.Tensors))
			}
			for _, each := range want.Tensors {
				merged, _ := aligned.Tensor(each.Name)
				tolerance := 0.0
				if merged.DType != each.DType {
					tolerance = 0x1p-7
				}
				wantValues(t, merged, each, tolerance)
			}
		})
	}
}

func TestAGGUFAdapterMergesAsInLlamaCpp(t *testing.T) {
	base := mt.Open(t, bases+"llama.gguf")
	wantMerged(t, "llama-gguf", base, mustMerge(t, "llama-gguf", base, 0.5), 0x1p-8) // it writes F16, not BF16
}

func TestSingleFilesMergeAsInDiffusers(t *testing.T) {
	base := mt.Open(t, cases+"unet.safetensors")
	for _, name := range []string{"unet-diffusers", "unet-kohya"} {
		wantMerged(t, name, base, mustMerge(t, name, base, 1), 0x1p-22) // it convolves, in another order
	}
}

func TestConfigFollowsTheVocabulary(t *testing.T) {
	for name, want := range map[string]hfconfig.Settings{
		"llama-grown":      {"vocab_size": 283.0, "tie_word_embeddings": false},
		"qwen2-untied":     {"vocab_size": 280.0, "tie_word_embeddings": false},
		"qwen2-still-tied": {"vocab_size": 280.0, "tie_word_embeddings": true},
	} {
		merged := mustMerge(t, name, mt.Open(t, baseOf(name)+"/model.safetensors"), 1)
		got, _ := hfconfig.Read(merged.Siblings, hfconfig.Name)
		for key, value := range want {
			if got.Settings[key] != value {
				t.Errorf("%s: %s is %v, want %v", name, key, got.Settings[key], value)
			}
		}
	}
}

func TestAGrownVocabularyComesWithItsTokenizer(t *testing.T) {
	run, base := t.TempDir(), t.TempDir()
	for _, err := range []error{
		os.CopyFS(run, os.DirFS(cases+"llama-grown")),
		os.CopyFS(base, os.DirFS(cases+"llama-grown")), // transformers would apply it again
		os.CopyFS(base, os.DirFS(bases+"llama")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	mt.WriteFile(t, run+"/tokenizer_config.json", []byte(`{"new": 1}`))
	merged, err := merge(mt.Open(t, run+"/adapter_model.safetensors"), mt.Open(t, base+"/model.safetensors"), 1)
	if err != nil {
		t.Fatal(err)
	}
	files, err := hf.Folder(merged.Container, nil)
	if err != nil {
		t.Fatal(err)
	}
	if string(mt.Contents(t, files["tokenizer_config.json"])) != `{"new": 1}` || files["tokenizer.json"] != nil ||
		files["adapter_model.safetensors"] != nil {
		t.Errorf("hf/ has %v", files)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

// A matrix that is given the norms which PyTorch finds in it stays as it is only if ours have the same bits.
func TestNormsAreSummedAsInPyTorch(t *testing.T) {
	saved := mt.Open(t, cases+"norms.safetensors")
	for _, norms := range saved.Tensors {
		name, axis, isNorms := strings.Cut(norms.Name, ".")
		if !isNorms {
			continue
		}
		withNorms := ops.WithRowNorms
		if axis == "columns" {
			withNorms = ops.WithColumnNorms
		}
		matrix, _ := saved.Tensor(name)
		for range cpulevel.Each() {
			scaled, err := withNorms(matrix, norms)
			if err != nil {
				t.Fatal(err)
			}
			wantValues(t, scaled, matrix, 0)
		}
	}
}
