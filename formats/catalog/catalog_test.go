package catalog_test

import (
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"modelfs/formats/catalog"
)

const (
	splitGGUF        = "gguf/testdata/split-0000?-of-00003.gguf"
	checkpointShards = "internal/shards/testdata/model-*.safetensors"
	checkpointFiles  = "internal/shards/testdata/model*safetensors*"
	indexName        = "model.safetensors.index.json"
	firstShard       = "model-00001-of-00003.safetensors"
	secondShard      = "model-00002-of-00003.safetensors"
)

// copyOfMount returns a folder that holds a directory in the layout of a mount.
func copyOfMount(folder string) files {
	return files{
		folder + "/metadata.json": []byte(`{"tensors": {"w": {"dtype": "F32", "shape": [1], "file": "w.f32"}}}`),
		folder + "/w.f32":         make([]byte, 4),
	}
}

func TestFolders(t *testing.T) {
	pointer := []byte("version https://git-lfs.github.com/spec/v1\n")
	zeros := make([]byte, 100)
	for _, test := range []struct {
		about string
		files files
		want  string
	}{
		{"models are told by content", files{
			"no-extension": model(), "sub/a.gguf": model(), "README.md": []byte("# hi"), "empty.txt": nil,
		}, "no-extension sub/a.gguf"},
		{"damaged models are listed", files{
			"cut": model("name", "x")[:30], "empty.GGUF": nil, indexName: nil,
			"weights.bin": pointer, "photo.png": pointer, "pytorch_model.bin": zeros, "other.bin": zeros,
		}, "cut! empty.GGUF! " + indexName + "! pytorch_model.bin! weights.bin!"},
		{"bookkeeping is left out", files{
			"._a.gguf": {0, 5}, ".git/lfs/objects/ab": model(), ".no_exist/r/model.safetensors": nil,
			"lost+found/#12": model(),
		}, ""},
		{"a split GGUF", copiesOf(t, splitGGUF), "split-00001-of-00003.gguf"},
		{"a split GGUF without its start", copiesOf(t, "gguf/testdata/split-0000[23]-*"), "split-00002-of-00003.gguf!"},
		{"shards with an index", copiesOf(t, checkpointFiles), indexName},
		{"shards without an index", copiesOf(t, checkpointShards), firstShard},
		{
			"shards with a stale index",
			copiesOf(t, checkpointShards).with(indexName, []byte(`{"weight_map":{"w":"m-1-of-5.safetensors"}}`)),
			firstShard,
		},
		{
			"shards in subfolders",
			modelsAt("s/a s/t/b s/other").with(indexName, []byte(`{"weight_map":{"a":"s/a","b":"s/t/b"}}`)),
			indexName + "! s/other",
		},
		{
			"shards with a damaged index",
			copiesOf(t, checkpointShards).with(indexName, nil), firstShard + "! " + indexName + "!",
		},
		{
			"a shard that its index omits",
			modelsAt("m-1-of-2.pt m-2-of-2.pt").with("m.pt.index.json", []byte(`{"weight_map":{"w":"m-1-of-2.pt"}}`)),
			"m-2-of-2.pt m.pt.index.json!",
		},
		{"indexes that list each other", files{
			"a.bin.index.json": []byte(`{"weight_map":{"w":"b.bin.index.json"}}`),
			"b.bin.index.json": []byte(`{"weight_map":{"w":"a.bin.index.json"}}`),
		}, "a.bin.index.json! b.bin.index.json!"},
		{"shards whose first is blank", files{"m-1-of-2.bin": zeros, "m-2-of-2.bin": model()}, "m-1-of-2.bin!"},
		{"numbered files of other data", files{"m-1-of-2.bin": zeros, "m-2-of-2.bin": zeros}, ""},
		{"unfinished downloads", files{
			"a": model(), "a.aria2": nil, "b.gguf.part": zeros, "0c.incomplete": model(), "film.mp4.part": zeros,
		}, "0c.incomplete! a! b.gguf.part!"},
		{"an unfinished shard", copiesOf(t, checkpointFiles).with(secondShard+".aria2", nil), indexName + "!"},
		{
			"an unfinished part of a split GGUF",
			copiesOf(t, splitGGUF).with("split-00003-of-00003.gguf.aria2", nil), "split-00001-of-00003.gguf!",
		},
		{"links to folders", files{
			"a/m.gguf": model(), "b/m.gguf": model(),
			"a/to-b": link("../b"), "b/to-a": link("../a"), "a/up": link("../.."), "self": link("."),
		}, "a/m.gguf a/to-b/m.gguf b/m.gguf b/to-a/m.gguf"},
		{"links to no file", files{
			"gone.gguf": link("absent"), "gone.txt": link("absent"), "loop.gguf": link("loop.gguf"),
			"device.gguf": link("/dev/zero"),
		}, "gone.gguf! loop.gguf!"},
		{"the Hugging Face cache", files{
			"blobs/.huggingface-shared-blobs": nil, "blobs/ff/ff0a": model(),
			"models--o--n/blobs/0a":           link("../../blobs/ff/ff0a"),
			"models--o--n/snapshots/r/m.gguf": link("../../blobs/0a"),
		}, "models--o--n/snapshots/r/m.gguf"},
		{"other blobs", files{"blobs/m": model(), "manifests/notes.txt": nil}, "blobs/m"},
		{"a copy of a mount", copyOfMount("sub/copy"), "sub/copy"},
		{"another metadata.json", modelsAt("sub/metadata.json sub/a.npy"), "sub/a.npy"},
	} {
		t.Run(test.about, func(t *testing.T) {
			root := test.files.write(t)
			if err := syscall.Mkfifo(root+"/pipe.gguf", 0o644); err != nil {
				t.Fatal(err)
			}
			wantWords(t, survey(t, new(catalog.Catalog), root), test.want)
		})
	}
}

func TestOneShardListsEach(t *testing.T) {
	shards := copiesOf(t, checkpointShards)
	delete(shards, "model-00003-of-00003.safetensors")
	t.Chdir(shards.write(t))
	const want = firstShard + " " + secondShard
	wantWords(t, survey(t, &catalog.Catalog{OneShard: true}, "."), want)
	wantWords(t, survey(t, &catalog.Catalog{OneShard: true}, firstShard, secondShard), want)

	whole, err := (&catalog.Catalog{OneShard: true}).One(shards.with("config.json", nil).write(t))
	if err != nil || describe(t, whole) != firstShard+"!" {
		t.Errorf("a folder that lacks a shard gives %+v, %v", whole, err)
	}
}

func TestANamedModelKnowsItsShards(t *testing.T) {
	t.Chdir(copiesOf(t, checkpointFiles).write(t))
	for _, path := range []string{indexName, firstShard} {
		m, err := new(catalog.Catalog).One(path)
		if err != nil || !slices.Contains(m.Files(), secondShard) {
			t.Errorf("%s: got %+v, %v", path, m, err)
		}
	}
}

func TestPairing(t *testing.T) {
	const url = "base_model.0.repo_url"
	for _, test := range []struct {
		about string
		files files
		want  string
	}{
		{"by repository", files{
			"m.gguf": model(url, " u/ ", "basename", "b"), "vision.gguf": model("type", "MMProj", url, "u"),
			"m-mmproj.gguf": model("basename", "b"),
		}, "m.gguf=vision.gguf(100)"},
		{"by organization", files{
			"m.gguf":        model("basename", "B", "base_model.0.organization", "o", "organization", "other"),
			"mmproj-1.gguf": model("basename", "b"), "mmproj-2.gguf": model("basename", "b", "organization", "O"),
		}, "m.gguf=mmproj-2.gguf(80)"},
		{"by base name, in a folder above", files{
			"q/m.gguf": model("basename", "b"), "q/mmproj.gguf": model(), "mmproj.gguf": model("basename", "b"),
		}, "q/m.gguf=mmproj.gguf(60)"},
		{
			"by the longest common start, then the shorter name",
			modelsAt("phi-7b.gguf phi-2b-mmproj.gguf phi-7b-mmproj.gguf phi-7b-mmproj-f16.gguf"),
			"phi-7b.gguf=phi-7b-mmproj.gguf(0)",
		},
		{"not across families", modelsAt("dolphin.gguf phi4.gguf mmproj-qwen2.gguf"),
			"dolphin.gguf=mmproj-qwen2.gguf(0)"},
		{
			"beside a link's target", modelsAt("b/real b/mmproj.gguf").with("a/m.gguf", link("../b/real")),
			"a/m.gguf=b/mmproj.gguf(0) b/real=b/mmproj.gguf(0)",
		},
		{"by base name, where one side has no repository or organization", files{
			"m.gguf": model(url, "u", "basename", "b", "organization", "o"), "mmproj.gguf": model("basename", "b"),
		}, "m.gguf=mmproj.gguf(60)"},
		{"by base name, where the other side has none", files{
			"m.gguf": model("basename", "b"), "mmproj.gguf": model(url, "u", "basename", "b", "organization", "o"),
		}, "m.gguf=mmproj.gguf(60)"},
		{"by file name, where one side has no base name", files{
			"a/m.gguf": model("basename", "b"), "a/mmproj.gguf": model(),
			"b/m.gguf": model(), "b/mmproj.gguf": model("basename", "b"),
		}, "a/m.gguf=a/mmproj.gguf(0) b/m.gguf=b/mmproj.gguf(0)"},
		{"by a family only as a whole word", modelsAt("delphi.gguf philo.gguf mmproj-qwen2.gguf"),
			"delphi.gguf=mmproj-qwen2.gguf(0) philo.gguf=mmproj-qwen2.gguf(0)"},
		{"not across organizations", files{
			"m.gguf":      model("basename", "b", "organization", "o"),
			"mmproj.gguf": model("basename", "b", "organization", "p"),
		}, ""},
		{"not across base names", files{
			"m.gguf":        model("basename", "b", "organization", "o"),
			"mmproj-1.gguf": model("basename", "c", "organization", "o"), "mmproj-2.gguf": model("basename", "c"),
		}, ""},
		{"not across repositories", files{
			"m.gguf": model(url, "u", "basename", "b"), "mmproj.gguf": model(url, "U", "basename", "b"),
		}, ""},
		{"not against the declared type", files{"m.gguf": model(), "no-mmproj.gguf": model("type", "model")}, ""},
		{"not across sibling folders", modelsAt("a/m.gguf b/mmproj.gguf"), ""},
		{"not with an empty file", files{"m.gguf": model(), "mmproj.gguf": nil}, ""},
		{"only for llama.cpp", copiesOf(t, checkpointFiles).with("mmproj.gguf", model()), ""},
	} {
		t.Run(test.about, func(t *testing.T) {
			found := survey(t, new(catalog.Catalog), test.files.write(t))
			wantWords(t, slices.DeleteFunc(found, func(s string) bool { return !strings.Contains(s, "=") }), test.want)
		})
	}
}

func TestSeveralSources(t *testing.T) {
	f := modelsAt("x/q4/m.gguf y/q4/m.gguf q8/m.gguf x/mmproj.gguf")
	maps.Copy(f, copiesOf(t, splitGGUF))
	maps.Copy(f, copiesOf(t, checkpointFiles))
	paths := append(slices.Collect(maps.Keys(f)), "./q8/m.gguf")
	t.Chdir(f.with("notes.txt", []byte("text")).write(t))
	want := "mmproj.gguf " + indexName + " q8/m.gguf+ split-00001-of-00003.gguf+ x/q4/m.gguf+ y/q4/m.gguf+"
	wantWords(t, survey(t, new(catalog.Catalog), paths...), strings.ReplaceAll(want, "+", "=mmproj.gguf(0)"))

	_, err := new(catalog.Catalog).Root("q8/m.gguf", "notes.txt")
	if err == nil || !strings.HasPrefix(err.Error(), "notes.txt: not a model") {
		t.Errorf("got %v for a source that is no model", err)
	}
}
