package layout_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"modelfs/formats/blob"
	"modelfs/formats/gguf"
	"modelfs/formats/layout"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
)

const tokensFile = "metadata/tokenizer.ggml.tokens.json"

// A directory is a copy that a test may edit.
type directory source.Memory

func copied(t testing.TB, path string) directory {
	d := directory{}
	err := fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			d[name] = mt.ReadFile(t, path+"/"+name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func (d directory) names() []string {
	var names []string
	for name := range d {
		top, _, _ := strings.Cut(name, "/")
		names = append(names, top)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (d directory) read() (*tensor.Container, error) { return layout.Read(source.Memory(d), d.names()) }

func (d directory) mustRead(t *testing.T) *tensor.Container {
	t.Helper()
	c, err := d.read()
	if err != nil || !layout.IsContainer(source.Memory(d), d.names()) {
		t.Fatalf("%q is no container: %v", d.names(), err)
	}
	return c
}

func (d directory) packed(t *testing.T) []byte {
	t.Helper()
	file, err := gguf.Write(d.mustRead(t))
	if err != nil {
		t.Fatal(err)
	}
	return mt.Contents(t, file)
}

func (d directory) replace(file, old, with string) {
	if !bytes.Contains(d[file], []byte(old)) {
		panic(file + " lacks " + old)
	}
	d[file] = bytes.Replace(d[file], []byte(old), []byte(with), 1)
}

func TestCopiesByEarlierReleasesOpen(t *testing.T) {
	mt.CheckFixtures(t)
	for _, fixture := range mt.Fixtures(t, "testdata/*") {
		folder := "testdata/" + fixture.Name
		for _, view := range []string{"raw", "f32", "npy"} {
			fixture.Check(t, copied(t, folder+"/"+view).mustRead(t))
		}
		if !bytes.Equal(copied(t, folder+"/raw").packed(t), mt.ReadFile(t, folder+"/source.gguf")) {
			t.Errorf("%s/raw does not pack to its source", folder)
		}
	}
}

// rawCopy is what cp -r makes of a mount with --view raw.
func rawCopy(t *testing.T, file mt.GGUF) directory {
	c, err := mt.Read("m.gguf", file.Bytes(), nil)
	if err == nil {
		c, err = c.Stored()
	}
	if err != nil {
		t.Fatal(err)
	}
	all := func(b blob.Blob, err error) []byte {
		if err != nil {
			t.Fatal(err)
		}
		return mt.Contents(t, b)
	}
	fileOf := func(each *tensor.Tensor) string { return layout.Stem(each.Name) + ".raw" }
	d := directory{layout.IndexName: all(layout.Index(c, fileOf))}
	for _, each := range c.Tensors {
		d[fileOf(each)] = all(each.Raw, nil)
	}
	for key, value := range c.Metadata.All() {
		if list, long := layout.LongArray(value); long {
			d["metadata/"+layout.ArrayName(key)] = all(layout.Array(list))
		}
	}
	return d
}

func TestARawCopyPacksToItsSource(t *testing.T) {
	for seed := range uint64(150) {
		file := mt.RandomGGUF(rand.New(rand.NewPCG(seed, 1)))
		if !bytes.Equal(rawCopy(t, file).packed(t), file.Bytes()) {
			t.Errorf("seed %d: the files differ", seed)
		}
	}
}

func TestStoredMembersAreGroupedAgain(t *testing.T) {
	const idNVFP4 = 40
	file := mt.GGUF{Tensors: []mt.GGUFTensor{
		{Name: "x.weight", Shape: []uint64{64}, TypeID: idNVFP4, Data: make([]byte, 36)}, mt.F32Tensor("x.scale", 2),
	}}
	d := rawCopy(t, file)
	if c := d.mustRead(t); len(c.Tensors) != 1 || !bytes.Equal(d.packed(t), file.Bytes()) {
		t.Errorf("got %d tensors, or other bytes", len(c.Tensors))
	}
}

func TestEditorsChangeNothing(t *testing.T) {
	inUTF16 := func(order binary.ByteOrder) func([]byte) []byte {
		return func(text []byte) []byte {
			encoded, _ := binary.Append(nil, order, utf16.Encode([]rune("\ufeff"+string(text))))
			return encoded
		}
	}
	for name, save := range map[string]func([]byte) []byte{
		"byte-order mark": func(text []byte) []byte { return append([]byte("\ufeff"), text...) },
		"CRLF":            func(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")) },
		"UTF-16LE":        inUTF16(binary.LittleEndian),
		"UTF-16BE":        inUTF16(binary.BigEndian),
		"tabs": func(text []byte) []byte {
			var indented bytes.Buffer
			_ = json.Indent(&indented, text, "", "\t")
			return indented.Bytes()
		},
	} {
		d := copied(t, "testdata/first/raw")
		d[layout.IndexName], d[tokensFile] = save(d[layout.IndexName]), save(d[tokensFile])
		for _, litter := range []string{
			".DS_Store", "._ids.raw", "metadata.json~", "#metadata.json#", "ids.raw.bak", "mmproj", "config.json",
		} {
			d[litter] = []byte("litter")
		}
		if !bytes.Equal(d.packed(t), mt.ReadFile(t, "testdata/first/source.gguf")) || len(d.mustRead(t).Oddities) > 0 {
			t.Errorf("%s changes the result", name)
		}
	}
}

func TestSortedKeysKeepEveryValue(t *testing.T) {
	d := copied(t, "testdata/first/raw")
	dec := json.NewDecoder(bytes.NewReader(d[layout.IndexName]))
	dec.UseNumber()
	var whole any
	if err := dec.Decode(&whole); err != nil {
		t.Fatal(err)
	}
	d[layout.IndexName], _ = json.Marshal(whole)
	c := d.mustRead(t)
	mt.Fixtures(t, "testdata/first")[0].Check(t, c)
	for key, want := range mt.Open(t, "testdata/first/source.gguf").Metadata.All() {
		if same, _ := meta.Equal(c.Metadata.Get(key), want); !same {
			t.Errorf("%s has changed", key)
		}
	}
}

func TestEditsGiveWhatWasMeant(t *testing.T) {
	d, arrays := copied(t, "testdata/first/raw"), copied(t, "testdata/first/npy")
	delete(d, "z.weight.raw")
	delete(d, "ids.raw")
	d["z.weight.f16"] = make([]byte, 128)
	d["ids.npy"] = arrays["ids.npy"]
	d["new%2Fone.npy"] = arrays["z.weight.npy"]
	d["extra.npz"] = nil
	d.replace(layout.IndexName, `"u8": 255,`, `"added": 4096,`)
	d.replace(layout.IndexName, `".odd/name 100%"`, `"renamed"`)
	d.replace(tokensFile, `"0",`, `"<new>", "0",`)
	c := d.mustRead(t)
	var got []string
	for _, each := range c.Tensors {
		got = append(got, each.Name, each.DType)
	}
	if want := []string{"z.weight", "F16", "renamed", "F16", "ids", "I32", "new/one", "F32"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	tokens, _ := c.Metadata.Get("tokenizer.ggml.tokens").List()
	if _, kept := c.Metadata.Lookup("u8"); kept || c.Metadata.Get("added") != meta.Of(uint32(4096)) ||
		tokens.Len() != 1026 {
		t.Errorf("the metadata is %v", c.Metadata)
	}
	if len(c.Oddities) != 1 || !strings.Contains(c.Oddities[0], "extra.npz") {
		t.Errorf("the oddities are %q", c.Oddities)
	}
}

func TestMistakesAreRefusedByName(t *testing.T) {
	array := copied(t, "testdata/first/npy")["ids.npy"]
	manyFields := ""
	for i := range 64 {
		manyFields += fmt.Sprintf(`"field%d": 0, `, i)
	}
	inIndex := func(old, with string) func(directory) {
		return func(d directory) { d.replace(layout.IndexName, old, with) }
	}
	for want, mistake := range map[string]func(directory){
		"ids.raw is missing; put it back":   func(d directory) { delete(d, "ids.raw") },
		"ids.npy and ids.raw are two files": func(d directory) { d["ids.npy"] = array },
		"ids.raw: its size is 19 bytes":     func(d directory) { d["ids.raw"] = d["ids.raw"][1:] },
		"new.f32 has no shape":              func(d directory) { d["new.f32"] = nil },
		"100%25.raw has no shape":           func(d directory) { delete(d, layout.IndexName) },
		"z.weight.npy: it has shape [5]": func(d directory) {
			delete(d, "z.weight.raw")
			d["z.weight.npy"] = array
		},
		"new.npy: ":                                 func(d directory) { d["new.npy"] = []byte("text") },
		tokensFile + ": file does not exist":        func(d directory) { delete(d, tokensFile) },
		`tokens": line 3 is not valid JSON`:         func(d directory) { d.replace(tokensFile, `"0",`, `"0"`) },
		"metadata.json: it is empty":                func(d directory) { d[layout.IndexName] = nil },
		"metadata.json: line 8 is not valid JSON":   inIndex(`255,`, `255`),
		`"i16" appears twice`:                       inIndex(`"u8": 255`, `"i16": 1`),
		`key "u8": 256 is outside`:                  inIndex(`255`, `256`),
		`"name": the layout has no such section`:    inIndex(`"version": 3`, `"name": 3`),
		"z.weight.raw: these stored bytes are not":  inIndex(`68}`, `68, "raw_is_complete": false}`),
		"z.weight.raw: its size is 68 bytes, but s": inIndex(`Q8_0`, `Q4_0`),
		"does not fill whole blocks":                inIndex(`[2, 32]`, `[63]`),
		`"ids": "shape": shape [-5]`:                inIndex(`[5]`, `[-5]`),
		`give tensor "ids" a "shape"`:               inIndex(`"shape": [5]`, `"size": [5]`),
		"its stored_bytes in metadata.json is 68": func(d directory) {
			inIndex(`Q8_0`, `FORK`)(d)
			d["z.weight.raw"] = d["z.weight.raw"][1:]
		},
		"new.f32 and new.npy are two files": func(d directory) { d["new.f32"], d["new.npy"] = nil, array },
		"more entries than the limit of 64": inIndex(`"shape": [5]`, manyFields+`"shape": [5]`),
		"must end in its type":              inIndex(`ids.raw`, `ids.bin`),
		"outside the model's folder": func(d directory) {
			delete(d, "ids.raw")
			inIndex(`ids.raw`, `../ids.raw`)(d)
		},
	} {
		d := copied(t, "testdata/first/raw")
		mistake(d)
		if _, err := d.read(); err == nil || !strings.Contains(err.Error(), want) ||
			!layout.IsContainer(source.Memory(d), d.names()) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestAFileOfTwoArraysIsRefused(t *testing.T) {
	array := copied(t, "testdata/first/npy")["ids.npy"]
	_, err := directory{"ids.npy": slices.Concat(array, array)}.read()
	if err == nil || !strings.Contains(err.Error(), "ids.npy: it holds 2 arrays") {
		t.Errorf("got %v", err)
	}
}

func TestAFolderOfArrays(t *testing.T) {
	d := copied(t, "testdata/first/npy")
	maps.DeleteFunc(d, func(name string, _ []byte) bool { return strings.HasPrefix(name, "metadata") })
	mt.Fixtures(t, "testdata/first")[0].Check(t, d.mustRead(t))
}

func TestIsContainer(t *testing.T) {
	ours, foreign := []byte(`{"metadata": {}, "tensors": {}}`), []byte(`{"license": "mit"}`)
	for _, c := range []struct {
		d    directory
		want bool
	}{
		{directory{}, false},
		{directory{"a.npy": nil, "README.md": nil, ".git/HEAD": nil}, true},
		{directory{"a.npy": nil, "m.gguf": nil}, false},
		{directory{"a.npy": nil, "llama/m.gguf": nil}, false},
		{directory{"dump.f32": nil, "m.gguf": nil}, false},
		{directory{"metadata.json": ours}, true},
		{directory{"metadata.json": foreign, "a.npy": nil, "m.gguf": nil}, false},
		{directory{"metadata.json": foreign, "a.f32": nil, "m.gguf": nil}, true},
		{directory{"metadata.json": ours, "a.npy": nil, "out.gguf": nil}, true},
		{directory{"metadata.json": foreign, "model.safetensors": nil}, false},
	} {
		if got := layout.IsContainer(source.Memory(c.d), c.d.names()); got != c.want {
			t.Errorf("%q: got %v", c.d.names(), got)
		}
	}
}

func FuzzRead(f *testing.F) {
	d := copied(f, "testdata/first/raw")
	f.Add(d[layout.IndexName], []byte(`["a", "b"]`))
	unknownType := []byte(`null, "ggml_type": 99, "stored_shape": [64]`)
	f.Add(bytes.Replace(d[layout.IndexName], []byte(`"Q8_0"`), unknownType, 1), []byte(`[]`))
	f.Fuzz(func(t *testing.T, index, array []byte) {
		d := maps.Clone(d)
		d[layout.IndexName], d[tokensFile] = index, array
		c, err := d.read()
		if err != nil {
			return
		}
		mt.Exercise(t, c)
		if file, err := gguf.Write(c); err == nil && file.Size() < 1<<20 {
			if _, err := mt.Read("m.gguf", mt.Contents(t, file), nil); err != nil {
				t.Fatalf("what was written does not open: %v", err)
			}
		}
	})
}
