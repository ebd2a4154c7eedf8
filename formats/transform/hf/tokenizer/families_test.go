package tokenizer_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/transform/hf/tokenizer"
	"modelfs/internal/modeltest"
)

const prefix = "tokenizer.ggml."

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func folderAt(t testing.TB, path string) source.Memory {
	files := source.Memory{}
	for _, pattern := range []string{"*.*", "*/*.*"} {
		for _, name := range must(fs.Glob(os.DirFS(path), pattern)) {
			files[name] = modeltest.ReadFile(t, filepath.Join(path, name))
		}
	}
	return files
}

// family returns a checkpoint that transformers saved, and the keys that llama.cpp's converter gave it.
func family(t testing.TB, name string) (source.Memory, meta.Map) {
	path := "../testdata/families/" + name
	return folderAt(t, path), modeltest.Open(t, path+".gguf").Metadata
}

func list(keys meta.Map, name string) *meta.List {
	elements, _ := keys.Get(prefix + name).List()
	return elements
}

func styleOf(family string) tokenizer.Style {
	for start, style := range map[string]tokenizer.Style{
		"llama": tokenizer.Llama, "mi": tokenizer.Llama, "granite": tokenizer.Llama, "smollm": tokenizer.Llama,
		"gemma2": tokenizer.Gemma, "gemma3": tokenizer.Gemma, "gemma4": tokenizer.Gemma4,
		"phi": tokenizer.Phi3, "glm": tokenizer.GLM,
	} {
		if strings.HasPrefix(family, start) {
			return style
		}
	}
	return tokenizer.Plain
}

// differingKeys returns the keys of a tokenizer that are not alike in both.
func differingKeys(a, b meta.Map) (keys []string) {
	for _, each := range []meta.Map{a, b} {
		for key := range each.All() {
			if strings.HasPrefix(key, "tokenizer.") && !must(meta.Equal(a.Get(key), b.Get(key))) {
				keys = append(keys, strings.TrimPrefix(key, prefix))
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func TestFamiliesGetTheConvertersKeys(t *testing.T) {
	paths := must(filepath.Glob("../testdata/families/*/config.json"))
	if len(paths) < 8 {
		t.Fatalf("found only %v", paths)
	}
	for _, path := range paths {
		name := filepath.Base(filepath.Dir(path))
		files, want := family(t, name)
		size := int64(list(want, "tokens").Len())
		got, err := tokenizer.ToGGUF(files, tokenizer.Model{Size: size, Style: styleOf(name)})
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		for _, key := range differingKeys(got, want) {
			if key == "normalizer.nfc" && strings.HasPrefix(name, "qwen") {
				continue // only converters after b8646 write it
			}
			t.Errorf("%s: %s is %.200s, want %.200s", name, key,
				must(got.Get(prefix+key).AppendJSON(nil)), must(want.Get(prefix+key).AppendJSON(nil)))
		}
	}
}
