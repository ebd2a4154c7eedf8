package catalog_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"modelfs/formats/catalog"
	"modelfs/formats/source"
	mt "modelfs/internal/modeltest"
)

// model returns a GGUF file with the given general.* keys and values.
func model(pairs ...string) []byte {
	var file mt.GGUF
	for pair := range slices.Chunk(pairs, 2) {
		file.Keys = append(file.Keys, mt.Key{Name: "general." + pair[0], Value: pair[1]})
	}
	return file.Bytes()
}

// folderOf writes files. Contents of the form "-> TARGET" make a link.
func folderOf(t *testing.T, files map[string][]byte) string {
	t.Helper()
	root := t.TempDir()
	for name, data := range files {
		path := mt.WriteFile(t, filepath.Join(root, name), data)
		if target, isLink := strings.CutPrefix(string(data), "-> "); isLink {
			if err := errors.Join(os.Remove(path), os.Symlink(target, path)); err != nil {
				t.Fatal(err)
			}
		}
	}
	return root
}

// survey describes each model below the paths: its place, and its damage or its projector.
func survey(t *testing.T, paths ...string) string {
	t.Helper()
	root, err := new(catalog.Catalog).Root(paths...)
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	for m, err := range catalog.Models(root.Folder) {
		if err != nil {
			t.Fatal(err)
		}
		files := source.NewSet()
		defer files.Close()
		if c, err := m.Load(files); err != nil {
			found = append(found, m.Place+"!")
		} else if pairing, ok := m.Projector(c); ok {
			found = append(found, fmt.Sprintf("%s=%s(%d)", m.Place, m.ProjectorPlace(pairing), pairing.Score))
		} else {
			found = append(found, m.Place)
		}
	}
	return strings.Join(found, " ")
}

func splitModel(t *testing.T, folder string, numbers ...int) map[string][]byte {
	files := map[string][]byte{}
	for _, number := range numbers {
		name := fmt.Sprintf("split-%05d-of-00003.gguf", number)
		files[folder+name] = mt.ReadFile(t, "../gguf/testdata/"+name)
	}
	return files
}

func TestFolders(t *testing.T) {
	const pointer = "version https://git-lfs.github.com/spec/v1\n"
	manifest := func(layers ...string) []byte {
		for i, layer := range layers {
			layers[i] = fmt.Sprintf(`{"mediaType": "application/vnd.ollama.image.%s", "digest": "sha256:%[1]s"}`, layer)
		}
		return []byte(`{"layers": [` + strings.Join(layers, ",") + `]}`)
	}
	for want, files := range map[string]map[string][]byte{
		"cut.gguf! empty.GGUF! model.safetensors.index.json! no-extension sub/a.gguf weights.bin!": {
			"no-extension": model(), "sub/a.gguf": model(), "cut.gguf": model("name", "x")[:30], "empty.GGUF": nil, "weights.bin": []byte(pointer),
			"model.safetensors.index.json": nil, "README.md": []byte("# hi"), "empty.txt": nil, "photo.png": []byte(pointer), "._a.gguf": []byte("\x00\x05"), ".git/lfs/objects/ab": model(),
			".no_exist/revision/model.safetensors": nil,
		},
		"split-00001-of-00003.gguf":  splitModel(t, "", 1, 2, 3),
		"split-00002-of-00003.gguf!": splitModel(t, "", 2, 3),
		"a/m.gguf a/to-b/m.gguf b/m.gguf b/to-a/m.gguf": {
			"a/m.gguf": model(), "b/m.gguf": model(), "a/to-b": []byte("-> ../b"), "b/to-a": []byte("-> ../a"),
			"a/up": []byte("-> ../.."), "self": []byte("-> ."), "loop.gguf": []byte("-> loop.gguf"), "device.gguf": []byte("-> /dev/zero"),
		},
		"models--o--n/snapshots/r/m.gguf": {
			"models--o--n/blobs/0a": model(), "models--o--n/snapshots/r/m.gguf": []byte("-> ../../blobs/0a"),
		},
		"cut:1! hf.co/o/n:q4 llava:7b=llava:7b/.mmproj(100) me/pulling:latest!": {
			"blobs/sha256-model": model(), "blobs/sha256-projector": model(),
			"manifests/registry.ollama.ai/library/llava/7b":  manifest("template", "model", "projector"),
			"manifests/hf.co/o/n/q4":                         manifest("model"),
			"manifests/registry.ollama.ai/library/cut/1":     []byte(`{"layers": [`),
			"manifests/registry.ollama.ai/me/pulling/latest": []byte(`{"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:x"}]}`),
		},
	} {
		root := folderOf(t, files)
		if err := syscall.Mkfifo(root+"/pipe.gguf", 0o644); err != nil {
			t.Fatal(err)
		}
		if got := survey(t, root); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestPairing(t *testing.T) {
	const url = "base_model.0.repo_url"
	for want, files := range map[string]map[string][]byte{
		"m.gguf=vision.gguf(100)": {
			"m.gguf": model(url, " u/ ", "basename", "b"), "vision.gguf": model("type", "MMProj", url, "u"), "m-mmproj.gguf": model("basename", "b"),
		},
		"m.gguf=mmproj-2.gguf(80)": {
			"m.gguf":        model("basename", "B", "base_model.0.organization", "o", "organization", "other"),
			"mmproj-1.gguf": model("basename", "b"), "mmproj-2.gguf": model("basename", "b", "organization", "O"),
		},
		"q/m.gguf=mmproj.gguf(60)":                          {"q/m.gguf": model("basename", "b"), "q/mmproj.gguf": model(), "mmproj.gguf": model("basename", "b")},
		"phi-7b.gguf=phi-7b-mmproj.gguf(0)":                 {"phi-7b.gguf": model(), "phi-2b-mmproj.gguf": model(), "phi-7b-mmproj.gguf": model(), "phi-7b-mmproj-f16.gguf": model()},
		"dolphin.gguf=mmproj-qwen2.gguf(0)":                 {"dolphin.gguf": model(), "phi4.gguf": model(), "mmproj-qwen2.gguf": model()},
		"a/m.gguf=b/mmproj.gguf(0) b/real=b/mmproj.gguf(0)": {"a/m.gguf": []byte("-> ../b/real"), "b/real": model(), "b/mmproj.gguf": model()},
		"": {
			"url/m.gguf": model(url, "u", "basename", "b"), "url/mmproj.gguf": model(url, "U", "basename", "b"),
			"typed/m.gguf": model(), "typed/no-mmproj.gguf": model("type", "model"), "sibling/m.gguf": model(), "empty/m.gguf": model(), "empty/mmproj.gguf": nil,
		},
	} {
		paired := slices.DeleteFunc(strings.Fields(survey(t, folderOf(t, files))), func(s string) bool { return !strings.Contains(s, "=") })
		if got := strings.Join(paired, " "); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestSeveralSources(t *testing.T) {
	files := map[string][]byte{"x/q4/m.gguf": model(), "y/q4/m.gguf": model(), "q8/m.gguf": model(), "x/mmproj.gguf": model()}
	maps.Copy(files, splitModel(t, "s/", 1, 2, 3))
	t.Chdir(folderOf(t, files))
	got := strings.ReplaceAll(survey(t, append(slices.Collect(maps.Keys(files)), "./q8/m.gguf")...), "=mmproj.gguf(0)", "+")
	if want := "mmproj.gguf q8/m.gguf+ split-00001-of-00003.gguf+ x/q4/m.gguf+ y/q4/m.gguf+"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOne(t *testing.T) {
	for want, files := range map[string]map[string][]byte{
		"/m.gguf":             {"m.gguf": model(), "mmproj.gguf": model(), "notes.txt": nil},
		"/snapshots/r/m.gguf": {"snapshots/r/m.gguf": model()},
		"/model.safetensors":  {"config.json": nil, "model.safetensors": nil, "optimizer.pt": nil},
		"holds 2 models, so name one: a.gguf, b.gguf": {"a.gguf": model(), "b.gguf": model()},
		"holds no model": {"notes.txt": nil},
	} {
		found, err := new(catalog.Catalog).One(folderOf(t, files))
		if err != nil && !strings.HasSuffix(err.Error(), want) || err == nil && !strings.HasSuffix(found.Path, want) {
			t.Errorf("want %s, got %+v, %v", want, found, err)
		}
	}
}
