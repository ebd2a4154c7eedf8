package checkpoint_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
	"modelfs/internal/modeltest"
)

// unrelated are the files that no test may see.
const unrelated = `token .env train.py trainer_state.json training_args.bin optimizer.pt README.md deepspeed_config.json
	model.safetensors pytorch_model.bin quantize_config.json checkpoint-5/config.json checkpoint-5/tokenizer.json
	.git/config 1_Pooling/token additional_chat_templates/notes.txt qformer_tokenizer/token
	.docker/config.json`

func companionsIn(folder source.Store) (map[string]blob.Blob, error) {
	c, err := checkpoint.Open(&tensor.Container{Siblings: folder})
	if err != nil {
		return nil, err
	}
	return c.Companions()
}

func TestCompanions(t *testing.T) {
	for name, c := range map[string]struct {
		// shown and hidden are files with their contents, and empty names more that must be shown.
		shown, hidden map[string]string
		empty         string
	}{
		"tokenizers": {
			empty: `tokenizer.json tokenizer.4.0.0.json tokenizer.model.v3 generation_config.json qwen.tiktoken
				additional_chat_templates/tools.jinja qformer_tokenizer/vocab.txt preprocessor_config.json`,
		},
		"a tokenizer that no processor reads": {hidden: map[string]string{"my_tokenizer/vocab.txt": ""}},
		"sentence-transformers": {
			shown: map[string]string{
				"modules.json": "\ufeff" + `[{"path": "", "type": "custom_st.Transformer"}, {"path": "./1_Pooling/"},
					{"path": "2_Dense"}, {"path": "3_Normalize"}, {"path": "4_Router"}]`,
				"4_Router/router_config.json": `{"types": {"query_0_Dense": "x.Dense", ".": "x.Router"}}`,
			},
			empty: `sentence_bert_config.json config_sentence_transformers.json custom_st.py 1_Pooling/config.json
				2_Dense/config.json 2_Dense/model.safetensors 4_Router/query_0_Dense/pytorch_model.bin`,
		},
		"RAG": {
			hidden: map[string]string{"config.json": `{"model_type": "rag"}`},
			empty:  "generator_tokenizer/vocab.json",
		},
		"references to private files": {
			shown: map[string]string{
				"modules.json": `[{"path": ".docker", "type": "words.A"}]`,
				"words.py":     "vocab_files_names = {'a': '.env', 'b': 'token'}",
			},
		},
		"references that lead nowhere": {
			shown: map[string]string{
				"modules.json":          `[{"path": ".."}, {"path": "/etc"}, {"path": "token"}, {"path": "a/b/c"}, {}]`,
				"tokenizer_config.json": `{"auto_map": {"A": "../x.A", "B": "x/y--train.B", "C": 1, "D": "train"}}`,
				"processor_config.json": "{",
			},
			hidden: map[string]string{"a/b/c/config.json": ""},
		},
		"own code": {
			shown: map[string]string{
				"tokenizer_config.json": `{"auto_map": {"AutoTokenizer": ["words.Slow", null]}}`,

				"words.py":  "key = 'token'\nVOCAB_FILES_NAMES = {\n  'vocab_file': 'words.bpe',\n}",
				"net.py":    "import train\nfrom .layers import A\n  from . import b as c, d\n# from .train",
				"layers.py": "from .net import B\nfrom .kernels.fast import C",
			},
			hidden: map[string]string{"config.json": `{"vision_config": {"auto_map": {"AutoModel": "net.Net"}},
				"custom_pipelines": {"task": {"impl": "task.Pipeline"}}}`},
			empty: "words.bpe b.py d.py kernels/fast.py task.py",
		},
		"an adapter that transformers applies": {empty: "adapter_config.json adapter_model.safetensors"},
		"an adapter that was merged":           {hidden: map[string]string{"adapter_config.json": "{}"}},
	} {
		folder := source.Memory{"config.json": []byte("{}")}
		for file := range strings.FieldsSeq(unrelated + " " + c.empty) {
			folder[file] = nil
		}
		for _, files := range []map[string]string{c.shown, c.hidden} {
			for file, contents := range files {
				folder[file] = []byte(contents)
			}
		}
		want := slices.AppendSeq(strings.Fields(c.empty), maps.Keys(c.shown))
		slices.Sort(want)
		files, err := companionsIn(folder)
		if got := slices.Sorted(maps.Keys(files)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v (error: %v)", name, got, want, err)
		}
	}
}

// onDisk returns a model's folder, and the companions that it has by the time they are asked for.
func onDisk(t *testing.T) (folder string, companions func() (map[string]blob.Blob, error)) {
	folder = t.TempDir() + "/model"
	modeltest.WriteFile(t, folder+"/config.json", []byte("{}"))
	files := source.NewSetOn(new(source.Disk))
	t.Cleanup(files.Close)
	return folder, func() (map[string]blob.Blob, error) { return companionsIn(files.Folder(folder)) }
}

func TestLinksMustLeadToAModelsFile(t *testing.T) {
	for target, isShown := range map[string]bool{
		"../.cache/base/vocab.json":                          true,
		"../.cache/blobs/" + strings.Repeat("0123456789", 4): true,
		"../other-vocab.json":                                true,
		"vocab.json.v3":                                      true,
		"token":                                              false,
		".env":                                               false,
		"../.ssh/id_rsa":                                     false,
		"../.config/credentials.json":                        false,
	} {
		folder, companions := onDisk(t)
		modeltest.WriteFile(t, filepath.Join(folder, target), nil)
		if err := os.Symlink(target, folder+"/vocab.json"); err != nil {
			t.Fatal(err)
		}
		files, err := companions()
		if (files["vocab.json"] != nil) != isShown || (err == nil) != isShown {
			t.Errorf("%s: got %v (error: %v)", target, files, err)
		}
	}
}

func TestUnfinishedDownloadIsNoAbsentFile(t *testing.T) {
	folder, companions := onDisk(t)
	modeltest.WriteFile(t, folder+"/modules.json", []byte("[]"))
	modeltest.WriteFile(t, folder+"/modules.json.aria2", nil)
	if _, err := companions(); err == nil || !strings.Contains(err.Error(), "unfinished") {
		t.Errorf("got %v", err)
	}
}

// A failing store cannot open or list one name.
type failing struct {
	source.Memory
	name string
}

func (f failing) Open(name string) (source.Input, error) {
	if name == f.name {
		return source.Input{}, &source.Error{Err: syscall.EIO}
	}
	return f.Memory.Open(name)
}

func (f failing) List(name string) ([]source.Entry, error) {
	if name == f.name {
		return nil, &source.Error{Err: syscall.EIO}
	}
	return f.Memory.List(name)
}

func TestFailureOfTheStorageIsNoAbsentFile(t *testing.T) {
	folder := source.Memory{
		"config.json": []byte("{}"), "modules.json": []byte(`[{"path": "1_Pooling"}]`), "1_Pooling/config.json": nil,
	}
	for _, name := range []string{".", "config.json", "modules.json", "1_Pooling", "1_Pooling/config.json"} {
		if _, err := companionsIn(failing{folder, name}); !source.IsTransient(err) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzCompanions(f *testing.F) {
	f.Add(`[{"path": "a", "type": "code.A"}]`, `{"types": {"..": "code.B"}}`, "from . import code")
	f.Fuzz(func(t *testing.T, modules, config, code string) {
		folder := source.Memory{
			"config.json": []byte("{}"), "model.safetensors": nil,
			"modules.json": []byte(modules), "a/config.json": []byte(config), "code.py": []byte(code),
		}
		files, err := companionsIn(folder)
		if err != nil || files["config.json"] != nil {
			t.Fatalf("got %v (error: %v)", files, err)
		}
		for name := range files {
			if _, exists := folder[name]; !exists {
				t.Fatalf("%q is no file of the folder", name)
			}
		}
	})
}
