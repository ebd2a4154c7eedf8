package catalog_test

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"modelfs/formats/catalog"
	"modelfs/formats/meta"
	"modelfs/formats/safetensors"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
)

// manifest lists layers that are given as TYPE:BLOB.
func manifest(layers ...string) []byte {
	var entries []string
	for _, layer := range layers {
		kind, blob, _ := strings.Cut(layer, ":")
		entries = append(entries,
			fmt.Sprintf(`{"mediaType": "application/vnd.ollama.image.%s", "digest": "sha256:%s"}`, kind, blob))
	}
	return []byte(`{"layers": [` + strings.Join(entries, ",") + `]}`)
}

// manifestList lists manifests that are given as RUNNER:BLOB.
func manifestList(children ...string) []byte {
	var entries []string
	for _, child := range children {
		runner, blob, _ := strings.Cut(child, ":")
		entries = append(entries, fmt.Sprintf(`{"runner": %q, "digest": "sha256:%s"}`, runner, blob))
	}
	return []byte(`{"manifests": [` + strings.Join(entries, ",") + `]}`)
}

// ollamaBlobs returns a store without names. Its models a and b have those as their general.name.
func ollamaBlobs(t *testing.T) files {
	f := files{
		"blobs/sha256-a": model("name", "a"), "blobs/sha256-of-a": manifest("model:a"),
		"blobs/sha256-b": model("name", "b"), "blobs/sha256-of-b": manifest("model:b"),
	}
	for name, data := range copiesOf(t, splitGGUF) {
		f["blobs/sha256-"+name[len("split-0000"):][:1]] = data
	}
	return f
}

func TestOllamaNames(t *testing.T) {
	store := ollamaBlobs(t).
		with("manifests/registry.ollama.ai/library/llava/7b", manifest("model:a", "projector:b", "draft:b")).
		with("manifests/registry.ollama.ai/me/cut/1", []byte(`{"layers": [`)).
		with("manifests/registry.ollama.ai/me/cut/.DS_Store", nil).
		with("manifests/hf.co/o/n/q4", manifest("model:a")).
		with("manifests-v2/ollama.com/library/new/latest", link("../../../../blobs/sha256-of-a")).
		with("manifests-v2/ollama.com/library/gone/latest", link("../../../../blobs/sha256-gone")).
		with("manifests-v2/ollama.com/library/old/latest", link("../../../../blobs/sha256-gone")).
		with("manifests/registry.ollama.ai/library/old/latest", manifest("model:a")).
		with("manifests-v2/host%3A5000/o/n/t", manifest("model:a")).
		with("metadata/x.json", nil).
		with("mine.gguf", model())
	wantWords(t, survey(t, new(catalog.Catalog), store.write(t)),
		"gone:latest! hf.co/o/n:q4 host:5000/o/n:t llava:7b=llava:7b/.mmproj(100) me/cut:1! mine.gguf "+
			"new:latest old:latest")
	got := strings.Join(placesOf(all(t, store)), " ")
	if !strings.Contains(got, "7b llava:7b/.draft llava:7b/.mmproj") {
		t.Errorf("All misses a layer: %s", got)
	}
}

func TestAnAdapterLeavesTheProjectorReadable(t *testing.T) {
	var got []string
	store := ollamaBlobs(t).with("manifests/h/n/m/t", manifest("model:a", "adapter:b", "projector:b"))
	for _, m := range all(t, store) {
		got = append(got, describe(t, m))
	}
	wantWords(t, got, "h/n/m:t! h/n/m:t/.mmproj")
}

func TestOllamaManifests(t *testing.T) {
	for _, test := range []struct {
		about    string
		manifest []byte
		// want is the general.name of the model, or a part of the refusal.
		want string
	}{
		{
			"layers that leave the weights",
			manifest("template:x", "model:a", "params:x", "license:x", "system:x", "messages:x", "projector:b"), "a",
		},
		{
			"manifests that are kept as layers",
			[]byte(`{"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:a"},
				{"mediaType": "application/vnd.ollama.manifest.list.v2+json", "digest": "sha256:x"},
				{"mediaType": "application/vnd.docker.distribution.manifest.v2+json", "digest": "sha256:of-a"}]}`),
			"a",
		},
		{
			"a list that holds its manifests",
			fmt.Appendf(nil, `{"manifests": [{"runner": "ggml", %s]}`, manifest("model:a")[1:]), "a",
		},
		{"a list", manifestList("mlx:absent", "ggml:of-b", "llamacpp:of-a"), "a"},
		{"a list that was pulled for one runner", manifestList("llamacpp:absent", "ggml:of-a"), "a"},
		{"a list that was not pulled", manifestList("llamacpp:absent"), "pull the model again"},
		{"a list of something else", manifestList("llamacpp:a", "ggml:of-a"), "the manifest is damaged"},
		{"a split model", manifest("model:1", "model:2", "model:3"), "split"},
		{"a part of a split model", manifest("model:1"), "one shard of 3"},
		{"two models", manifest("model:a", "model:b"), "not the shards of one model"},
		{"an adapter", manifest("model:a", "adapter:b"), "/blobs/sha256-a, or the adapter, "},
		{"an unknown layer", manifest("model:a", "controlvector:b"), `controlvector" may change the weights`},
		{"only unknown layers", manifest("controlvector:a"), "does not read layers of type"},
		{"tensors beside a model", manifest("model:a", "tensor:b"), `tensor" may change the weights`},
		{"a missing tensor", manifest("tensor:absent"), "blobs/sha256-absent: no such file"},
		{"a cloud model", manifest(), "a cloud model"},
		{"a missing blob", manifest("model:absent"), "blobs/sha256-absent: no such file"},
		{"a digest that is a path", manifest("model:x/../../blobs/sha256-a"), "no such file"},
	} {
		t.Run(test.about, func(t *testing.T) {
			store := ollamaBlobs(t).
				with("manifests-v2/ollama.com/library/m/t", test.manifest).
				with("manifests/registry.ollama.ai/library/m/t", manifest("model:b"))
			found, err := new(catalog.Catalog).One(store.write(t))
			if err != nil {
				t.Fatal(err)
			}
			set := source.NewSet()
			defer set.Close()
			switch c, err := found.Load(set); {
			case err != nil:
				if !strings.Contains(test.want, " ") || !strings.Contains(err.Error(), test.want) ||
					!catalog.IsDamage(err) {
					t.Errorf("got %v, want %s", err, test.want)
				}
			case test.want == "split":
				if got := set.Tally().Files; got != 4 || len(c.Tensors) == 0 {
					t.Errorf("got %d tensors from %d files, want a manifest and three shards", len(c.Tensors), got)
				}
			case c.Metadata.Text("general.name") != test.want:
				t.Errorf("got model %q, want %s", c.Metadata.Text("general.name"), test.want)
			}
		})
	}
}

// blobOf returns a safetensors file of some of a model's tensors.
func blobOf(t *testing.T, c *tensor.Container, described map[string]string, tensors ...*tensor.Tensor) []byte {
	var metadata meta.Map
	for key, value := range described {
		metadata.Set(key, meta.Of(value))
	}
	part, err := c.With(metadata, tensors)
	if err != nil {
		t.Fatal(err)
	}
	file, err := safetensors.Write(part)
	if err != nil {
		t.Fatal(err)
	}
	return mt.Contents(t, file)
}

func TestAnOllamaModelWithABlobForEachTensor(t *testing.T) {
	fixture := mt.Fixtures(t, "../transform/grouped/testdata/ollama")[0]
	whole := mt.Open(t, fixture.Source)
	store := files{"blobs/sha256-config": []byte(`{"model_type": "llama"}`)}
	const layer = `{"mediaType": "application/vnd.ollama.image.%s", "digest": "sha256:%s", "name": %q}`
	layers := []string{fmt.Sprintf(layer, "json", "config", "config.json")}
	for i, weight := range whole.Tensors {
		kind, _, _ := strings.Cut(weight.Name, ".")
		groupSize := map[string]string{"int4": "32", "int8": "64", "nvfp4": "16", "mxfp8": "32"}[kind]
		described := map[string]string{"quant_type": kind, "group_size": groupSize}
		members := weight.Members
		if !weight.IsGrouped() {
			members = []*tensor.Tensor{weight.Renamed("data")}
		}
		store[fmt.Sprint("blobs/sha256-", i)] = blobOf(t, whole, described, members...)
		layers = append(layers, fmt.Sprintf(layer, "tensor", strconv.Itoa(i), "te/"+weight.Name))
	}
	store["manifests/h/n/m/t"] = []byte(`{"layers": [` + strings.Join(layers, ",") + `]}`)

	set := source.NewSet()
	defer set.Close()
	c, err := all(t, store)[0].Load(set)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range fixture.Tensors {
		weight, ok := c.Tensor("te/" + name)
		if !ok {
			t.Fatalf("%s is missing", name)
		}
		if values, err := weight.Values(); err != nil || mt.Digest(mt.Contents(t, values)) != want.SHA256 {
			t.Errorf("%s has other values (error: %v)", name, err)
		}
	}
	_, isRepeated := c.Metadata.Lookup("te/int4.weight.group_size")
	if usual := c.Metadata.Text("group_size"); usual != "32" || isRepeated {
		t.Errorf("the usual group_size is %q, and repeated is %v", usual, isRepeated)
	}
	names, _ := source.Names(c.Siblings)
	wantWords(t, names, "config.json")
	if in, err := c.Siblings.Open("config.json"); err != nil || !bytes.Contains(mt.Contents(t, in), []byte("llama")) {
		t.Errorf("config.json is not the layer of that name (error: %v)", err)
	}
}
