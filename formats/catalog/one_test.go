package catalog_test

import (
	"errors"
	"io/fs"
	"path"
	"strings"
	"testing"
	"testing/fstest"

	"modelfs/formats/catalog"
	"modelfs/formats/source"
)

func TestOne(t *testing.T) {
	const checkpoint = "c/config.json c/model.safetensors c/optimizer.pt"
	for _, test := range []struct {
		about string
		files files
		// want is the model's place, with * if it was chosen, or else the end of the refusal.
		want string
	}{
		{"an only model", modelsAt("snapshots/r/m.gguf").with("notes.txt", nil), "snapshots/r/m.gguf"},
		{"an only model with its configuration", modelsAt("config.json model.safetensors"), "model.safetensors"},
		{"beside a projector", modelsAt("m.gguf mmproj.gguf"), "m.gguf*"},
		{"below a projector", modelsAt("q4/m.gguf mmproj.gguf"), "q4/m.gguf*"},
		{"a projector alone", modelsAt("mmproj.gguf"), "mmproj.gguf"},
		{"a checkpoint", modelsAt(checkpoint), "c/model.safetensors*"},
		{"a run with its final model", modelsAt("config.json pytorch_model.bin " + checkpoint), "pytorch_model.bin*"},
		{"an adapter", modelsAt("adapter_config.json adapter_model.bin training_args.bin"), "adapter_model.bin*"},
		{
			"shards without an index",
			copiesOf(t, checkpointShards).with("config.json", nil).with("other.pt", nil), firstShard + "*",
		},
		{
			"weights that the configuration names",
			modelsAt("model.safetensors w.safetensors").with("config.json",
				[]byte(`{"transformers_weights":"w.safetensors"}`)),
			"w.safetensors*",
		},
		{"a copy of a mount further down", copyOfMount("copy"), "copy"},
		{"loose arrays", modelsAt("a.npy b.npy"), "."},
		{"arrays beside an old run", modelsAt("a.npy run.old/m.pt"), "name one: a.npy, run.old/m.pt"},
		{"arrays beside a cache", modelsAt("a.npy b.npy").with("__pycache__/x.pyc", nil), "."},
		{"no model", files{"notes.txt": nil}, "holds no model"},
		{"two models", modelsAt("a.gguf b.gguf"), "holds 2 models, so name one: a.gguf, b.gguf"},
		{"two projectors", modelsAt("mmproj-a.gguf mmproj-b.gguf"), "name one: mmproj-a.gguf, mmproj-b.gguf"},
		{"a model below another", modelsAt("weights.npy " + checkpoint), "name one: c/model.safetensors, weights.npy"},
		{"no configuration", modelsAt("model.safetensors optimizer.pt"), "name one: model.safetensors, optimizer.pt"},
		{"a configuration of other weights", modelsAt("config.json a.pt b.pt"), "name one: a.pt, b.pt"},
		{"many models", modelsAt("a b c d e f g h i j k l m"), "k, l, and more, which modelfs ls lists"},
	} {
		t.Run(test.about, func(t *testing.T) {
			found, err := new(catalog.Catalog).One(test.files.write(t))
			if err != nil {
				if !strings.Contains(test.want, " ") || !strings.HasSuffix(err.Error(), test.want) {
					t.Errorf("got %v, want %s", err, test.want)
				}
				return
			}
			place, chosen := strings.CutSuffix(test.want, "*")
			if found.Place != place || found.Chosen != chosen {
				t.Errorf("got %+v, want %s", found, test.want)
			}
		})
	}
}

func TestAShardOpensTheModelOfAnyIndexNearIt(t *testing.T) {
	const index = "odd.safetensors.index.json"
	f := modelsAt("a.safetensors sub/b.safetensors sub/a.safetensors m-1-of-2.pt m-2-of-2.pt c.pt").
		with(index, []byte(`{"weight_map": {"a": "a.safetensors", "b": "sub/b.safetensors"}}`)).
		with("m.pt.index.json", []byte(`{"weight_map": {"a": "m-1-of-2.pt", "b": "m-2-of-2.pt"}}`)).
		with("link.pt", link("m-2-of-2.pt")).
		with("one.pt.index.json", []byte(`{"weight_map": {"a": "c.pt"}}`))
	root := f.write(t)
	for name, want := range map[string]string{
		"a.safetensors":     index,
		"sub/b.safetensors": index,
		"sub/a.safetensors": "a.safetensors",
		"m-2-of-2.pt":       "m-2-of-2.pt",
		"link.pt":           "m-2-of-2.pt",
		"c.pt":              "c.pt",
	} {
		for oneShard, want := range map[bool]string{false: want, true: path.Base(name)} {
			m, err := (&catalog.Catalog{OneShard: oneShard}).One(root + "/" + name)
			if err != nil || path.Base(m.Path) != want {
				t.Errorf("%s, one shard %v: got %+v, %v; want %s", name, oneShard, m, err, want)
			}
		}
	}
}

func all(t *testing.T, f files) []*catalog.Model {
	t.Helper()
	models, err := new(catalog.Catalog).All(f.write(t))
	if err != nil {
		t.Fatal(err)
	}
	return models
}

func placesOf(models []*catalog.Model) (places []string) {
	for _, m := range models {
		places = append(places, m.Place)
	}
	return places
}

func TestAll(t *testing.T) {
	run := modelsAt("config.json model.safetensors c/optimizer.pt mmproj.gguf")
	wantWords(t, placesOf(all(t, run)), "c/optimizer.pt mmproj.gguf model.safetensors")
	wantWords(t, placesOf(all(t, modelsAt("a.npy b.npy"))), ".")
	if _, err := new(catalog.Catalog).All(t.TempDir()); err == nil {
		t.Error("an empty folder is not refused")
	}
}

// A closedStorage refuses to list any folder whose name ends in "closed".
type closedStorage struct{ memoryStorage }

func (s closedStorage) ReadDir(path string) ([]fs.DirEntry, error) {
	if strings.HasSuffix(path, "closed") {
		return nil, &source.Error{Path: path, Err: fs.ErrPermission}
	}
	return s.MapFS.ReadDir(strings.TrimSuffix(path, "/."))
}

func TestAnUnreadableFolderIsNotPassedOver(t *testing.T) {
	for _, contents := range []fstest.MapFS{
		{"f/closed/a.gguf": {}, "f/m.gguf": {}},
		{"f/blobs/a": {}, "f/manifests/closed/n/m/t": {}, "f/manifests/open/n/m/t": {}},
	} {
		c := &catalog.Catalog{Storage: closedStorage{memoryStorage{contents, func(string) error { return nil }}}}
		if _, err := c.One("f"); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("One: got %v", err)
		}
		if models, err := c.All("f"); len(models) != 1 || !errors.Is(err, fs.ErrPermission) {
			t.Errorf("All: got %q, %v", placesOf(models), err)
		}
	}
}

func TestAFailureOfTheStorageIsNoFactAboutAModel(t *testing.T) {
	contents := fstest.MapFS{"f/config.json": {}, "f/model.safetensors": {}}
	c := &catalog.Catalog{Storage: memoryStorage{contents, func(string) error { return errors.New("503") }}}
	if _, err := c.One("f"); !source.IsTransient(err) {
		t.Errorf("a configuration that cannot be read gives %v", err)
	}
	m, err := c.One("f/model.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := m.Load(c.NewSet()); err == nil || catalog.IsDamage(err) {
		t.Errorf("a model that cannot be read gives %v", err)
	}
}

func TestPairs(t *testing.T) {
	const state = "optimizer.pt scheduler.pt rng_state_0.pth training_args.bin s/zero_pp_rank_0_optim_states.pt"
	for _, test := range []struct{ about, a, b, want string }{
		{"by place", "x unet/m vae/m", "x unet/m te/m", "|te/m unet/m|unet/m vae/m| x|x"},
		{"without a trainer's state", "m.pt " + state, "m.pt optimizer.bin", "m.pt|m.pt"},
		{"nothing but a trainer's state", "optimizer.pt", "optimizer.pt", "optimizer.pt|optimizer.pt"},
		{"only models", "a.gguf mmproj.gguf", "b.gguf mmproj.gguf", "a.gguf|b.gguf mmproj.gguf|mmproj.gguf"},
		{"main models", "model.safetensors x", "pytorch_model.bin x", "model.safetensors|pytorch_model.bin x|x"},
		{
			"a main model that has a namesake", "model.safetensors pytorch_model.bin", "pytorch_model.bin",
			"model.safetensors| pytorch_model.bin|pytorch_model.bin",
		},
		{"a main model and another", "head model.safetensors", "pytorch_model.bin",
			"head| model.safetensors|pytorch_model.bin"},
		{"not an only model with one of several", "old older", "new", "|new old| older|"},
		{"not other leftovers", "x old", "x new", "|new old| x|x"},
		{"at different depths", "r/1/m r/1/onnx/m", "m onnx/m", "r/1/m|m r/1/onnx/m|onnx/m"},
		{"a part of the other", "unet/m vae/m", "unet/m", "unet/m|unet/m vae/m|"},
	} {
		t.Run(test.about, func(t *testing.T) {
			var got []string
			for _, pair := range catalog.Pairs(all(t, modelsAt(test.a)), all(t, modelsAt(test.b))) {
				places := make([]string, 2)
				for side, m := range []*catalog.Model{pair.A, pair.B} {
					if m != nil {
						places[side] = m.Place
					}
				}
				got = append(got, strings.Join(places, "|"))
			}
			wantWords(t, got, test.want)
		})
	}
}
