package shards_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/internal/shards"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

const indexName = "model.safetensors.index.json"

// shard returns a safetensors file whose tensors are one byte each, of the given value.
func shard(value byte, metadata string, names ...string) []byte {
	members := []string{`"__metadata__":{` + metadata + `}`}
	for i, name := range names {
		members = append(members, fmt.Sprintf(`%q:{"dtype":"U8","shape":[],"data_offsets":[%d,%d]}`, name, i, i+1))
	}
	header := "{" + strings.Join(members, ",") + "}"
	length := binary.LittleEndian.AppendUint64(nil, uint64(len(header)))
	return slices.Concat(length, []byte(header), slices.Repeat([]byte{value}, len(names)))
}

func folder() source.Memory {
	return source.Memory{
		"one":                  shard(1, `"from":"one","size":"1"`, "a", "b", "unlisted"),
		"sub/two":              append(shard(2, `"from":"two","only":"two"`, "b", "c"), 0),
		"cut":                  shard(3, "", "a")[:40],
		"text":                 []byte("not a model at all"),
		"other.bin.index.json": []byte(`{"weight_map":{"a":"one"}}`),
		"renamed.json":         []byte(`{"weight_map":{"a":"x.bin","b":"renamed.json"}}`),
	}
}

func TestFixtures(t *testing.T) { modeltest.CheckFixtures(t) }

func FuzzRead(f *testing.F) {
	f.Add([]byte(`{"metadata":{"a":[1]},"weight_map":{"a":"one","c":"sub/two"}}`))
	modeltest.Fuzz(f, indexName, "testdata/*.index.json", folder())
}

func TestTheIndexDecides(t *testing.T) {
	index := "\ufeff{\r\n" + `"weight_map":{"c":"sub/two","b":"./sub/two","a":"one"},` + "\r\n" +
		`"metadata":{"size":7}}` + "\r\n"
	c, err := modeltest.Read(indexName, []byte(index), folder())
	if err != nil {
		t.Fatal(err)
	}
	got := []string{c.Format}
	for _, each := range c.Tensors {
		got = append(got, fmt.Sprintf("%s%d", each.Name, modeltest.Contents(t, each.Raw)))
	}
	for key, value := range c.Metadata.All() {
		text, _ := value.AppendJSON(nil)
		got = append(got, key+"="+string(text))
	}
	if want := `safetensors c[2] b[2] a[1] unlisted[1] from="one" size=7 only="two"`; strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if want := []string{`shard "sub/two": 1 trailing bytes follow the last tensor`}; !slices.Equal(c.Oddities, want) {
		t.Errorf("got oddities %q, want %q", c.Oddities, want)
	}
	in, _ := source.Memory{indexName: []byte(index)}.Open(indexName)
	if files := shards.Files(in); !slices.Equal(files, []string{"one", "sub/two"}) {
		t.Errorf("got files %q", files)
	}
}

func TestRefusals(t *testing.T) {
	for weights, want := range map[string]string{
		`{"a":"absent"}}`:               "absent",
		`{"a":"cut"}}`:                  `shard "cut": truncated`,
		`{"a":"text"}}`:                 `shard "text"`,
		`{"c":"one"}}`:                  `tensor "c" is not in shard "one"`,
		`{"a":"one","a":"one"}}`:        `duplicate tensor name "a"`,
		`{"a":"../one"}}`:               "outside",
		`{"a":"/one"}}`:                 "outside",
		`{"a":"` + indexName + `"}}`:    "itself an index",
		`{"a":"other.bin.index.json"}}`: "itself an index",
		`{"a":"renamed.json"}}`:         "itself an index",
		`{"a":1}}`:                      `the shard of tensor "a"`,
		`{}}`:                           "no tensors",
		`{"a":"one",`:                   "truncated",
	} {
		_, err := modeltest.Read(indexName, []byte(`{"weight_map":`+weights), folder())
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, tensor.ErrNotModel) {
			t.Errorf("%s: got %v, want damage that says %q", weights, err, want)
		}
	}
}

func TestWhatIsAnIndex(t *testing.T) {
	for name, want := range map[string]bool{
		indexName:                           true,
		"pytorch_model.bin.index.json":      true,
		"model.safetensors.index.fp16.json": true,
		"flax_model.msgpack.index.json":     false,
		"model_index.json":                  false,
		"bin.index.json":                    false,
		"model.safetensors.index":           false,
	} {
		if shards.IsIndex(name) != want {
			t.Errorf("IsIndex(%q) is not %v", name, want)
		}
	}
	siblings := source.Memory{"x.safetensors": shard(1, "", "a")}
	_, err := modeltest.Read("copy.json", []byte(`{"weight_map":{"a":"x.safetensors"}}`), siblings)
	if err != nil {
		t.Errorf("an index under another name: %v", err)
	}
	for _, text := range []string{
		`{"weight_map":{"a":"x.msgpack"}}`,
		`{"about":{"weight_map":{"a":"x.safetensors"}}}`,
	} {
		if _, err := modeltest.Read("other.json", []byte(text), siblings); !errors.Is(err, tensor.ErrNotModel) {
			t.Errorf("%s: got %v, want no model", text, err)
		}
	}
}

func TestLinksOfTheHuggingFaceCache(t *testing.T) {
	fixture, cache := modeltest.Fixtures(t, "testdata/model")[0], t.TempDir()
	snapshot := filepath.Join(cache, "snapshots/main")
	files, _ := filepath.Glob("testdata/*safetensors*")
	for i, file := range files {
		modeltest.WriteFile(t, filepath.Join(cache, "blobs", fmt.Sprint(i)), modeltest.ReadFile(t, file))
		link := filepath.Join(snapshot, filepath.Base(file))
		err := errors.Join(os.MkdirAll(snapshot, 0o755), os.Symlink(fmt.Sprint("../../blobs/", i), link))
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, file := range files {
		fixture.Check(t, modeltest.Open(t, filepath.Join(snapshot, filepath.Base(file))))
	}
}
