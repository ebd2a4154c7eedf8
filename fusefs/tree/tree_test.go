package tree_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"modelfs/formats/catalog"
	"modelfs/fusefs/tree"
	mt "modelfs/internal/modeltest"
)

const (
	idI16     = 25
	idUnknown = 137
)

var ids = mt.GGUFTensor{Name: "ids", Shape: []uint64{2}, TypeID: idI16, Data: mt.LittleEndian([]int16{7, -8})}

var sample = mt.GGUF{
	Keys: []mt.Key{{Name: "tokens", Value: make([]string, 1025)}},
	Tensors: []mt.GGUFTensor{
		mt.F32Tensor("w", 1, -2), mt.F32Tensor("w.f32", 3), mt.F32Tensor("a/b", 4), mt.F32Tensor(""),
		ids,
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
	err := fstest.TestFS(shown, "sub/m.gguf/a%2Fb.f32", "sub/m.gguf/metadata/tokens.json", "sub/m.gguf/mmproj")
	if err != nil {
		t.Error(err)
	}
	if _, err := fs.ReadFile(shown, "sub/m.gguf/mmproj/w.f32"); err != nil {
		t.Error(err)
	}
}

func TestEverythingHasItsSourcesTime(t *testing.T) {
	path, written := samplePath(t), time.Unix(1e9, 0)
	err := os.Chtimes(path, written, written)
	if err != nil {
		t.Fatal(err)
	}
	shown := treeOf(t, path)
	for _, name := range []string{".", "w.f32", "metadata"} {
		if info, err := shown.Stat(name); err != nil || !info.ModTime().Equal(written) {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
}

func TestListings(t *testing.T) {
	for _, test := range []struct{ views, want string }{
		{"", "%.f32 a%2Fb.f32 fork.raw ids.i16 metadata metadata.json w.f32 w.f32.f32"},
		{"raw", "%.raw a%2Fb.raw fork.raw ids.raw metadata metadata.json w.f32.raw w.raw"},
		{"f16 npy", "%.f16 %.npy a%2Fb.f16 a%2Fb.npy fork.raw ids.i16 ids.npy metadata metadata.json " +
			"w.f16 w.f32.f16 w.f32.npy w.npy"},
	} {
		names, err := fs.Glob(treeOf(t, samplePath(t), strings.Fields(test.views)...), "*")
		if strings.Join(names, " ") != test.want {
			t.Errorf("--view %s: got %s (%v)", test.views, names, err)
		}
	}
}

func TestViewsOpenByName(t *testing.T) {
	shown := treeOf(t, samplePath(t))
	for name, want := range map[string]any{
		"w.f16":     []uint16{0x3c00, 0xc000},
		"w.bf16":    []uint16{0x3f80, 0xc000},
		"w.raw":     []float32{1, -2},
		"w.f32.f32": []float32{3},
		"ids.f32":   []float32{7, -8},
		"ids.i16":   []int16{7, -8},
	} {
		if got, err := fs.ReadFile(shown, name); !bytes.Equal(got, mt.LittleEndian(want)) {
			t.Errorf("%s: got %x (%v)", name, got, err)
		}
	}
}

func TestAnAbsentViewSaysWhy(t *testing.T) {
	shown := treeOf(t, samplePath(t))
	for name, why := range map[string]string{
		"fork.f32":          "type id 137",
		"w":                 "as in w.f32",
		"w.i16":             "no view",
		"w.parts":           "no parts",
		"%77.f32":           "no such tensor",
		".f32":              "no such tensor",
		"model.safetensors": "fork",
		"hf":                "",
		"mmproj":            "",
	} {
		if _, err := fs.Stat(shown, name); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), why) {
			t.Errorf("%s: want it absent because of %q, got %v", name, why, err)
		}
	}
}

func TestWholeModelCasts(t *testing.T) {
	// A value that rounds, a tie for BF16, a tie for F16, and one that is subnormal in F16.
	weight := mt.F32Tensor("w", 0.1, 1+1.0/256, 1+3.0/2048, 6e-8)
	source := mt.GGUF{Tensors: []mt.GGUFTensor{weight, ids}}
	shown := treeOf(t, mt.WriteFile(t, t.TempDir()+"/m.gguf", source.Bytes()))
	for _, test := range []struct {
		name, dtype string
		bits        any // from PyTorch
	}{
		{"model.f32.safetensors", "F32", []uint32{0x3dcccccd, 0x3f808000, 0x3f803000, 0x3380d959}},
		{"model.f16.safetensors", "F16", []uint16{0x2e66, 0x3c04, 0x3c02, 0x0001}},
		{"model.bf16.safetensors", "BF16", []uint16{0x3dcd, 0x3f80, 0x3f80, 0x3381}},
	} {
		file, err := fs.ReadFile(shown, test.name)
		if err != nil {
			t.Fatal(err)
		}
		wantStored(t, file, "w", test.dtype, mt.LittleEndian(test.bits))
		wantStored(t, file, "ids", "I16", ids.Data)
	}
}

func TestTheF32CastWidens(t *testing.T) {
	const idF16 = 1
	half := mt.GGUFTensor{Name: "w", Shape: []uint64{1}, TypeID: idF16, Data: mt.LittleEndian(uint16(0x3e00))}
	path := mt.WriteFile(t, t.TempDir()+"/m.gguf", mt.GGUF{Tensors: []mt.GGUFTensor{half}}.Bytes())
	file, err := fs.ReadFile(treeOf(t, path), "model.f32.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	wantStored(t, file, "w", "F32", mt.LittleEndian(float32(1.5)))
}

// wantStored checks a tensor of a safetensors file, without our own reader.
func wantStored(t *testing.T, file []byte, name, dtype string, want []byte) {
	t.Helper()
	start := 8 + binary.LittleEndian.Uint64(file)
	var header map[string]struct {
		DType   string
		Offsets [2]uint64 `json:"data_offsets"`
	}
	err := json.Unmarshal(file[8:start], &header)
	if err != nil {
		t.Fatal(err)
	}
	entry := header[name]
	got := file[start+entry.Offsets[0] : start+entry.Offsets[1]]
	if entry.DType != dtype || !bytes.Equal(got, want) {
		t.Errorf("%s: got %s %x, want %s %x", name, entry.DType, got, dtype, want)
	}
}

func FuzzLookup(f *testing.F) {
	for _, name := range []string{
		"w.npy", "a%2Fb.raw", "%.f16", "metadata/tokens.json", "w.parts/x", "model.gguf", "hf/config.json",
	} {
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
