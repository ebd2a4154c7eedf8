package tree_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"modelfs/formats/catalog"
	"modelfs/fusefs/tree"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

const (
	idI16     = 25
	idUnknown = 137
)

var sample = mt.GGUF{
	Keys: []mt.Key{{Name: "tokens", Value: make([]string, 1025)}},
	Tensors: []mt.GGUFTensor{
		mt.F32Tensor("w", 1, -2), mt.F32Tensor("w.f32", 3), mt.F32Tensor("a/b", 4), mt.F32Tensor(""),
		{Name: "ids", Shape: []uint64{2}, TypeID: idI16, Data: mt.LittleEndian([]int16{7, -8})},
		{Name: "fork", Shape: []uint64{1}, TypeID: idUnknown, Data: make([]byte, 32)},
	},
}.Bytes()

func treeOf(t testing.TB, path string, views ...string) tree.FS {
	t.Helper()
	options := tree.Options{Views: views}
	models := new(catalog.Catalog)
	root, err := models.Root(path)
	if err != nil {
		t.Fatal(err)
	}
	shown, err := tree.New(models, root, options)
	if err != nil {
		t.Fatal(err)
	}
	return tree.FS{Root: shown.Root}
}

func samplePath(t testing.TB) string { return mt.WriteFile(t, t.TempDir()+"/m.gguf", sample) }

func TestIsAFileSystem(t *testing.T) {
	root := t.TempDir()
	mt.WriteFile(t, root+"/sub/m.gguf", sample)
	mt.WriteFile(t, root+"/mmproj.gguf", sample)
	shown := treeOf(t, root)
	if err := fstest.TestFS(shown, "sub/m.gguf/a%2Fb.f32", "sub/m.gguf/metadata/tokens.json", "sub/m.gguf/mmproj"); err != nil {
		t.Error(err)
	}
	if _, err := fs.ReadFile(shown, "sub/m.gguf/mmproj/w.f32"); err != nil {
		t.Error(err)
	}
}

func TestListings(t *testing.T) {
	for views, want := range map[string]string{
		"":        "%.f32 a%2Fb.f32 fork.raw ids.i16 metadata metadata.json w.f32 w.f32.f32",
		"raw":     "%.raw a%2Fb.raw fork.raw ids.raw metadata metadata.json w.f32.raw w.raw",
		"f16 npy": "%.f16 %.npy a%2Fb.f16 a%2Fb.npy fork.raw ids.i16 ids.npy metadata metadata.json w.f16 w.f32.f16 w.f32.npy w.npy",
	} {
		if names, err := fs.Glob(treeOf(t, samplePath(t), strings.Fields(views)...), "*"); strings.Join(names, " ") != want {
			t.Errorf("--view %s: got %s (%v)", views, names, err)
		}
	}
}

func TestViewsOpenByName(t *testing.T) {
	shown := treeOf(t, samplePath(t))
	for name, want := range map[string]any{
		"w.f16": []uint16{0x3c00, 0xc000}, "w.bf16": []uint16{0x3f80, 0xc000}, "w.raw": []float32{1, -2},
		"w.f32.f32": []float32{3}, "ids.f32": []float32{7, -8}, "ids.i16": []int16{7, -8},
	} {
		if got, err := fs.ReadFile(shown, name); !bytes.Equal(got, mt.LittleEndian(want)) {
			t.Errorf("%s: got %x (%v)", name, got, err)
		}
	}
	for name, why := range map[string]string{
		"fork.f32": "type id 137", "w": "as in w.f32", "w.i16": "no view", "w.parts": "no parts", "%77.f32": "no such tensor",
		".f32": "no such tensor", "model.safetensors": "fork", "hf": "", "mmproj": "",
	} {
		if _, err := fs.Stat(shown, name); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), why) {
			t.Errorf("%s: want it absent because of %q, got %v", name, why, err)
		}
	}
}

func TestAFileNodeIsOfOneVersion(t *testing.T) {
	path := samplePath(t)
	node, err := treeOf(t, path).Root.Lookup("w.f32")
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(samplePath(t), path); err != nil {
		t.Fatal(err)
	}
	mounttest.Eventually(t, "the node is stale", func() bool {
		handle, err := node.(tree.File).Open()
		if err == nil {
			handle.Close()
		}
		return errors.Is(err, tree.ErrStale)
	})
}

func FuzzLookup(f *testing.F) {
	for _, name := range []string{"w.npy", "a%2Fb.raw", "%.f16", "metadata/tokens.json", "w.parts/x", "model.gguf", "hf/config.json"} {
		f.Add(name)
	}
	shown := treeOf(f, samplePath(f))
	f.Fuzz(func(t *testing.T, name string) {
		info, err := fs.Stat(shown, name)
		if err != nil || info.IsDir() {
			return
		}
		if data, err := fs.ReadFile(shown, name); err != nil || int64(len(data)) != info.Size() {
			t.Errorf("%q: stat says %d bytes, read gave %d (%v)", name, info.Size(), len(data), err)
		}
	})
}
