package shards_test

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"modelfs/formats"
	"modelfs/formats/internal/shards"
	"modelfs/formats/source"
	"modelfs/internal/modeltest"
)

// filesOf makes a folder of shards, each with one tensor: t0, t1 and so on.
func filesOf(names ...string) source.Memory {
	files := source.Memory{}
	for i, name := range names {
		files[name] = shard(byte(i), "", fmt.Sprint("t", i))
	}
	return files
}

func indexOf(names ...string) []byte {
	var places []string
	for i, name := range names {
		places = append(places, fmt.Sprintf(`"t%d":%q`, i, name))
	}
	return []byte(`{"weight_map":{` + strings.Join(places, ",") + `}}`)
}

func numbered(format string, first, last int) (names []string) {
	for number := first; number <= last; number++ {
		names = append(names, fmt.Sprintf(format, number))
	}
	return names
}

func with(files source.Memory, name string, contents []byte) source.Memory {
	files[name] = contents
	return files
}

// tensorsOf returns the names of the tensors that a file opens, or the refusal.
func tensorsOf(files source.Memory, name string) string {
	c, err := modeltest.Read(name, files[name], files)
	if err != nil {
		return err.Error()
	}
	var names []string
	for _, t := range c.Tensors {
		names = append(names, t.Name)
	}
	return strings.Join(names, " ")
}

func TestEachFileOpensTheWholeModel(t *testing.T) {
	for _, test := range []struct {
		index  string
		shards []string
	}{
		{indexName, numbered("model-%05d-of-00003.safetensors", 1, 3)},
		{indexName, numbered("model-%05d-of-000003.safetensors", 1, 3)},
		{indexName, numbered("model.safetensors-%05d-of-00002.safetensors", 1, 2)},
		{indexName, numbered("model-%05d-of-00002.safetensors", 0, 2)},
		{indexName, numbered("model-%d-of-12.safetensors", 1, 12)},
		{indexName, numbered("model-%02d-of-12.safetensors", 1, 12)},
		{"pytorch_model.bin.index.json", numbered("pytorch_model_%05d-of-00002.bin", 1, 2)},
		{"model.safetensors.index.fp16.json", numbered("model.fp16-%05d-of-00002.safetensors", 1, 2)},
		{"model.safetensors.index.fp16.json", numbered("model-%05d-of-00002.fp16.safetensors", 1, 2)},
		{"m-3.1-8b.safetensors.index.json", numbered("m-3.1-8b-%05d-of-00002.safetensors", 1, 2)},
		{indexName, []string{"layers-0.safetensors", "outside.safetensors"}},
		{indexName, []string{"model.safetensors", "model_mtp.safetensors"}},
		{indexName, []string{"model-00001-of-00001.safetensors", "vision.safetensors"}},
		{"weights.safetensors.index.json", []string{"weights-a.safetensors", "weights_b.safetensors"}},
	} {
		want := strings.Join(numbered("t%d", 0, len(test.shards)-1), " ")
		indexed := with(filesOf(test.shards...), test.index, indexOf(test.shards...))
		folders := map[string]source.Memory{"its index": indexed}
		if strings.Contains(test.shards[1], "-of-") {
			folders["no index"] = filesOf(test.shards...)
			stale := indexOf(numbered("model-%05d-of-00005.safetensors", 1, 5)...)
			folders["a stale index"] = with(filesOf(test.shards...), test.index, stale)
		}
		for beside, files := range folders {
			for name := range files {
				if got := tensorsOf(files, name); got != want {
					t.Errorf("%s beside %s: got %s, want %s", name, beside, got, want)
				}
			}
			leaders := shards.Leaders(slices.Sorted(maps.Keys(files)), func(index string) []string {
				in, _ := files.Open(index)
				return shards.Files(in)
			})
			if len(files)-len(leaders) != 1 {
				t.Errorf("%s beside %s is not listed once: %q", test.shards[0], beside, leaders)
			}
		}
	}
}

func TestWhatAFileOpens(t *testing.T) {
	const one, two = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
	const zero = "model-00000-of-00002.safetensors"
	const single, other = "model.safetensors", "consolidated.safetensors"
	for _, test := range []struct {
		about      string
		files      source.Memory
		name, want string
	}{
		{"a missing shard", filesOf(two), two, "shard " + one + " is missing"},
		{"a missing shard of an index", with(filesOf(one), indexName, indexOf(one, two)), one, two + " is missing"},
		{
			"many missing shards", filesOf("m-00002-of-99999.pt"), "m-00002-of-99999.pt",
			"m-00006-of-99999.pt, and more are missing",
		},
		{"a series from 0 that may lack its last", filesOf(zero, one), one, "whether " + two + " is missing"},
		{"a series from 0 with its index", with(filesOf(zero, one), indexName, indexOf(zero, one)), one, "t0 t1"},
		{"a damaged shard", with(filesOf(one), two, []byte("some text")), one, `shard "` + two},
		{"a damaged index", with(filesOf(one, two), indexName, []byte("{")), one, indexName + ": "},
		{"parts of one tensor", with(filesOf(one), two, shard(1, "", "t0")), one, `"t0" is in both`},
		{"an index that omits a shard", with(filesOf(one, two), indexName, indexOf(one)), one, "t0 t1"},
		{"a neighbour", with(filesOf(one, two, other), indexName, indexOf(one, two)), other, "t2"},
		{"a neighbour of a damaged index", with(filesOf(other), indexName, []byte("{")), other, "t0"},
		{"a whole file beside its damaged index", with(filesOf(single), indexName, []byte("{")), single, "t0"},
		{"a stale index of one file", with(filesOf(single), indexName, indexOf(one, two)), indexName, "t0"},
		{"an index of another model", with(filesOf(other), indexName, indexOf(one, two)), indexName, "are missing"},
		{"a stale index of two", with(filesOf(one, two, single), indexName, indexOf("x.pt")), indexName,
			"x.pt is missing"},
		{"another series beside a damaged index", with(filesOf("m-1-of-1.bin"), "pytorch_model.bin.index.json", nil),
			"m-1-of-1.bin", "t0"},
		{"a shard that a browser renamed", filesOf("m-00001-of-00002 (1).pt"), "m-00001-of-00002 (1).pt", "is missing"},
		{"shards with a remark", filesOf("m-00001-of-00002_q.pt", "m-00002-of-00002_q.pt"), "m-00002-of-00002_q.pt",
			"t0 t1"},
		{"shards of numbers alone", filesOf("1-of-2.pt", "2-of-2.pt"), "2-of-2.pt", "t0 t1"},
		{"an epoch with a remark", filesOf("epoch-3-of-10_best.pt"), "epoch-3-of-10_best.pt", "t0"},
		{"a number beyond its count", filesOf("m-3-of-2.pt"), "m-3-of-2.pt", "t0"},
		{"shards of two formats", with(filesOf(one), two, modeltest.GGUF{}.Bytes()), one, "is gguf, but"},
		{"a series of one", filesOf("m-00001-of-00001.safetensors"), "m-00001-of-00001.safetensors", "t0"},
	} {
		got := tensorsOf(test.files, test.name)
		if isRefusal := !strings.HasPrefix(test.want, "t0") && test.want != "t2"; isRefusal {
			if !strings.Contains(got, test.want) {
				t.Errorf("%s: got %s, want a refusal that says %s", test.about, got, test.want)
			}
		} else if got != test.want {
			t.Errorf("%s: got %s, want %s", test.about, got, test.want)
		}
	}
}

func TestTheLibrarysShardsWithoutTheirIndex(t *testing.T) {
	folder := t.TempDir()
	files, _ := filepath.Glob("testdata/*.safetensors")
	var last string
	for _, file := range files {
		last = modeltest.WriteFile(t, filepath.Join(folder, filepath.Base(file)), modeltest.ReadFile(t, file))
	}
	modeltest.Fixtures(t, "testdata/model")[0].Check(t, modeltest.Open(t, last))
}

// A failingStore cannot tell whether it has one file.
type failingStore struct {
	source.Memory
	name string
}

func (s failingStore) Open(name string) (source.Input, error) {
	if name == s.name {
		return source.Input{}, &source.Error{Path: name, Err: errors.New("503")}
	}
	return s.Memory.Open(name)
}

func TestAFailureOfTheStorageIsNotAnAbsentFile(t *testing.T) {
	for name, failing := range map[string]string{
		"a.safetensors":        indexName,
		"m-0-of-1.safetensors": "m-1-of-1.safetensors",
		"m-1-of-1.safetensors": "m-0-of-1.safetensors",
	} {
		files := filesOf(name)
		in, _ := files.Open(name)
		in.Siblings = failingStore{files, failing}
		if _, err := formats.Read(in); !source.IsTransient(err) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAShardOfTheLongestName(t *testing.T) {
	name := strings.Repeat("m", 255-len(".safetensors")) + ".safetensors"
	modeltest.Open(t, modeltest.WriteFile(t, filepath.Join(t.TempDir(), name), shard(0, "", "a")))
}

func TestAnIndexCountsOnlyForItsOwnShards(t *testing.T) {
	folder := t.TempDir()
	files := filesOf("a.safetensors", "b.safetensors", "other.safetensors")
	for name, data := range with(files, indexName, indexOf("a.safetensors", "b.safetensors")) {
		modeltest.WriteFile(t, filepath.Join(folder, name), data)
	}
	for name, want := range map[string]int{"a.safetensors": 3, "other.safetensors": 1} {
		set := source.NewSet()
		defer set.Close()
		_, err := formats.Load(set, filepath.Join(folder, name))
		if got := set.Tally().Files; err != nil || got != want {
			t.Errorf("%s: got %d files, %v; want %d", name, got, err, want)
		}
	}
}

func TestTheMainWeights(t *testing.T) {
	const diffusers = "diffusion_pytorch_model.safetensors"
	for _, test := range []struct{ names, want string }{
		{"config.json model.safetensors model.safetensors.index.json pytorch_model.bin", "model.safetensors"},
		{"config.json consolidated.safetensors pytorch_model.bin.index.json", "pytorch_model.bin.index.json"},
		{"config.json model-1-of-2.safetensors model-2-of-2.safetensors pytorch_model.bin", "model-1-of-2.safetensors"},
		{"config.json model-1-of-2.safetensors model-1-of-3.safetensors", ""},
		{"config.json model.fp16.safetensors pytorch_model.bin", "pytorch_model.bin"},
		{"config.json model.fp16.safetensors pytorch_model.fp16.bin", "model.fp16.safetensors"},
		{"config.json model.bf16.safetensors model.fp16.safetensors", ""},
		{"config.json " + diffusers + " " + diffusers + ".index.json", diffusers + ".index.json"},
		{"config.json " + diffusers + " model.safetensors", ""},
		{"adapter_config.json adapter_model.bin adapter_model.safetensors", "adapter_model.safetensors"},
		{"adapter_config.json adapter_model.bin config.json", "adapter_model.bin"},
		{"adapter_config.json adapter_model.bin config.json model.safetensors", ""},
		{"config.json model.bin model.safetensors.part", ""},
		{"model.safetensors", ""},
	} {
		if got, _ := shards.Main(strings.Fields(test.names)); got != test.want {
			t.Errorf("%s: got %q, want %q", test.names, got, test.want)
		}
	}
}
