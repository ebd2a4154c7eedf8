package edit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/edit"
	"modelfs/formats/meta"
	"modelfs/formats/safetensors"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
)

// setting returns the edits for arguments of the form KEY=VALUE.
func setting(args ...string) (edits edit.Edits) {
	for _, arg := range args {
		key, value, _ := strings.Cut(arg, "=")
		edits.Set = append(edits.Set, edit.Setting{Key: key, Value: value})
	}
	return edits
}

func TestSetAndUnset(t *testing.T) {
	from := keys("moved", uint8(1), "n", uint16(1), "s", "old", "gone", true, "a:b", int8(0), "retyped", "x")
	edits := setting("n=7", "s=7", "a:b=-1", "retyped:i64=7",
		"moved=2", "eps=1e-5", `words=["a,b"]`, `text={"a": 1}`, "empty=", "c:d:u8=1")
	edits.Unset = []string{"gone", "moved"}
	wantEdited(t, from, edits, keys("n", uint16(7), "s", "7", "a:b", int8(-1), "retyped", int64(7),
		"moved", uint32(2), "eps", float32(1e-5), "words", []string{"a,b"}, "text", `{"a": 1}`, "empty", "",
		"c:d", uint8(1)))
}

func TestAKeyThatWasUnsetCanBeSetAgain(t *testing.T) {
	edits := setting("speed=2")
	edits.Unset = []string{"speed"}
	wantEdited(t, keys("speed", "x", "speeds", "y"), edits, keys("speeds", "y", "speed", uint32(2)))
}

func TestValuesFromFiles(t *testing.T) {
	fromFile := func(key, saved string) edit.Edits {
		return edit.Edits{Set: []edit.Setting{{Key: key, Value: saved, FromFile: true}}}
	}
	for _, saved := range []string{"é\n", "\ufeffé\n", "\xff\xfe\xe9\x00\n\x00"} {
		wantEdited(t, keys("s", "old"), fromFile("s", saved), keys("s", "é\n"))
	}
	wantEdited(t, keys("list", []float32{1}), fromFile("list", "\ufeff[2, 3]\r\n"), keys("list", []float32{2, 3}))
	wantEdited(t, keys(), fromFile("new", "7\r\n"), keys("new", "7\r\n"))
}

func TestANewKeyForSafetensorsIsText(t *testing.T) {
	edits := setting("version=1.10")
	edits.For = safetensors.Name
	c, err := edits.Apply(open(t, mt.GGUF{}))
	if err != nil || c.Metadata.Get("version") != meta.Of("1.10") {
		t.Errorf("got %v, %v", c, err)
	}
}

func TestAKeyThatLlamaCppKnowsGetsItsType(t *testing.T) {
	wantEdited(t, keys("general.architecture", "llama"),
		setting("llama.rope.scaling.factor=2", "general.version=1.10", "llama.expert_count=2",
			"general.sampling.top_k=40", "general.base_model.12.version=1.10"),
		keys("general.architecture", "llama",
			"llama.rope.scaling.factor", float32(2), "general.version", "1.10", "llama.expert_count", uint32(2),
			"general.sampling.top_k", int32(40), "general.base_model.12.version", "1.10"))
}

func TestNewKeysAreNoSlipsForEachOther(t *testing.T) {
	wantEdited(t, keys(), setting("mine.lora_a=x", "mine.lora_b=y"), keys("mine.lora_a", "x", "mine.lora_b", "y"))
}

func TestAModelKeepsTheSmallAlignmentThatItHas(t *testing.T) {
	model := func(name string) mt.GGUF {
		file := keys("general.architecture", "llama", "llama.block_count", uint32(1),
			"general.alignment", uint32(8), "general.name", name)
		file.Alignment = 8
		return file
	}
	wantEdited(t, model("old"), setting("general.name=new"), model("new"))
}

func TestSetAnEntry(t *testing.T) {
	tokens := make([]string, 2*meta.PageLen+5)
	for i := range tokens {
		tokens[i] = fmt.Sprint("token", i)
	}
	want := slices.Clone(tokens)
	want[0], want[3], want[meta.PageLen], want[len(want)-1] = "first", "7", "", "last"
	wantEdited(t, keys("tokens", tokens, "a:b", []int8{1, 2}, "x[0]", "old"),
		setting("tokens[3]=7", "tokens[1024]=", "tokens[-1]=last", "tokens[-2053]:string=first",
			"a:b[1]=-3", "x[0]=new"),
		keys("tokens", want, "a:b", []int8{1, -3}, "x[0]", "new"))

	c, err := setting("nested=[[1,2],[3]]", "nested[0][1]=9", "nested[1]=[4,5]").Apply(open(t, keys()))
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := c.Metadata.Get("nested").AppendJSON(nil); strings.ReplaceAll(string(got), " ", "") != "[[1,9],[4,5]]" {
		t.Errorf("got %s", got)
	}
}

func llamaKeys() mt.GGUF {
	return keys("general.architecture", "qwen3", "general.name", "m", "qwen3.block_count", uint32(1),
		"qwen3.context_length", uint32(8), "qwen3.attention.head_count", uint32(1), "n", uint8(1),
		"tokenizer.ggml.tokens", []string{"a", "b"}, "tokenizer.ggml.eos_token_id", uint32(1),
		"own.setting_of_mine", true, "lr1", float32(1))
}

func TestNearMissesAreRefusedUntilTheyHaveAType(t *testing.T) {
	for typed, meant := range map[string]string{
		"qwen3.context_legnth":         "qwen3.context_length",
		"qwen3.contxt_lengt":           "qwen3.context_length",
		"Qwen3.Context_Length":         "qwen3.context_length",
		"qwen2.context_length":         "qwen3.context_length",
		"llama.context_length":         "qwen3.context_length",
		"context_length":               "qwen3.context_length",
		"qwen3.head_count":             "qwen3.attention.head_count",
		"general.nmae":                 "general.name",
		"general.nam":                  "general.name",
		"own.settings_of_mine":         "own.setting_of_mine",
		"tokenizer.chat_templte":       "tokenizer.chat_template",
		"tokenizer.ggml.chat_template": "tokenizer.chat_template",
		"qwen3.rope.scaling.factr":     "qwen3.rope.scaling.factor",
		"tokenizer.ggml.tokens.1":      "tokenizer.ggml.tokens[1]",
		"tokenizer.ggml.token[1]":      "tokenizer.ggml.tokens",
	} {
		wantRefused(t, open(t, llamaKeys()), setting(typed+"=1"), fmt.Sprintf("%q", meant))
		want := llamaKeys()
		want.Keys = append(want.Keys, mt.Key{Name: typed, Value: uint8(1)})
		wantEdited(t, llamaKeys(), setting(typed+":u8=1"), want)
	}
}

func TestOrdinaryNewKeysAreNoNearMisses(t *testing.T) {
	for _, key := range []string{
		"tokenizer.ggml.eot_token_id", "tokenizer.ggml.bos_token_id", "qwen3.attention.head_count_kv",
		"general.base_model.2.name", "general.date", "general.note", "tokenizer.chat_template.tool_use",
		"quantize.imatrix.file", "quantize.imatrix.dataset", "general.source.huggingface.repository",
		"name", "mine.name", "m", "lr2",
	} {
		if _, err := setting(key + "=1").Apply(open(t, llamaKeys())); err != nil {
			t.Error(err)
		}
	}
}

func TestLongerWordsAllowMoreSlips(t *testing.T) {
	c := open(t, keys("abc", true, "wxyz", true, "k.abcdefg", true, "k.mnopqrst", true))
	for key, refused := range map[string]bool{
		"abd": false, "wxyy": true, "k.abcdef_": true, "k.abcde__": false, "k.mnopqr__": true, "k.mnopq___": false,
	} {
		if _, err := setting(key + "=1").Apply(c); refused != (err != nil) {
			t.Errorf("%s gives %v", key, err)
		}
	}
}

func TestRefusedSettings(t *testing.T) {
	for arg, want := range map[string]string{
		"n=256":                           "0 to 255; the key keeps",
		"n:uint32=1":                      `no type "uint32"`,
		"general.name =x":                 `did you mean "general.name"`,
		"=1":                              "cannot be empty",
		"n[0]=1":                          "has no entries",
		"tokenizer.ggml.tokens[2]=c":      "has 2 entries",
		"tokenizer.ggml.tokens[-3]=c":     "has 2 entries",
		"tokenizer.ggml.tokens[0:1]=c":    "write KEY[NUMBER]",
		"tokenizer.ggml.tokens[]=c":       "write KEY[NUMBER]",
		"tokenizer.ggml.tokens[0]:u8=1":   "only with the whole array",
		"general.alignment=48":            "power of two",
		"general.alignment=0":             "power of two",
		"general.alignment:u64=64":        "of type u32",
		"general.alignment=16":            "at least 32",
		"qwen3.rope.scaling.factor=twice": "not of type f32",
		"tokenizer.ggml.add_bos_token=on": "not of type bool",
		"qwen3.expert_count=4k":           "not of type u32",
	} {
		wantRefused(t, open(t, llamaKeys()), setting(arg), want)
	}
	wantRefused(t, open(t, llamaKeys()), edit.Edits{Unset: []string{"m"}}, `no key "m" to unset; modelfs info`)
	wantRefused(t, open(t, llamaKeys()), edit.Edits{Unset: []string{"general.nam"}}, `did you mean "general.name"`)
}

func checkpointWith(t *testing.T, config string) *tensor.Container {
	t.Helper()
	c, err := tensor.NewContainer(tensor.Container{
		Format: safetensors.Name, Siblings: source.Memory{"config.json": []byte(config)},
	})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestEditsReachTheFilesOfACheckpoint(t *testing.T) {
	edits := setting("rope.rope_theta=5", "config.added=true", "tokenizer.chat_template={{ x }}", "author=me")
	edits.Unset = []string{"gone"}
	c, err := edits.Apply(checkpointWith(t, `{"rope": {"rope_theta": 1.0}, "gone": 1}`))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"config.json": `{"rope":{"rope_theta":5.0},"added":true}`, "chat_template.jinja": "{{x}}",
	} {
		file, err := c.Siblings.Open(name)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(strings.Fields(string(mt.Contents(t, file.Blob))), ""); got != want {
			t.Errorf("%s is %s", name, got)
		}
	}
	if c.Metadata.Len() != 1 || c.Metadata.Text("author") != "me" {
		t.Errorf("the metadata is %v", c.Metadata)
	}
}

func TestAMountSaysThatANewKeyIsNotInTheConfig(t *testing.T) {
	for format, wantNote := range map[string]bool{"": true, safetensors.Name: false} {
		var said string
		edits := setting("author=me")
		edits.For, edits.Report = format, func(line string) { said = line }
		_, err := edits.Apply(checkpointWith(t, `{}`))
		if err != nil || strings.Contains(said, "config.KEY") != wantNote {
			t.Errorf("for %q it says %q, %v", format, said, err)
		}
	}
}

func TestRefusedSettingsOfACheckpoint(t *testing.T) {
	c := checkpointWith(t, `{"rope": {"rope_theta": 1.0}, "hidden_size": 8}`)
	wantRefused(t, c, setting("rope_theta=5"), `did you mean "rope.rope_theta"`)
	wantRefused(t, c, setting("hiden_size=5"), `did you mean "hidden_size"`)
	wantRefused(t, c, setting("hidden_size=large"), "is not a number")
	for _, edits := range []edit.Edits{setting("hidden_size=5"), {Unset: []string{"hidden_size"}}} {
		edits.For = safetensors.Name
		wantRefused(t, c, edits, "which pack does not write")
	}
	edits := setting("tokenizer.chat_template={{ x }}")
	edits.For, edits.KeepNames = "gguf", true
	if got, err := edits.Apply(c); err != nil || got.Metadata.Text("tokenizer.chat_template") != "{{ x }}" {
		t.Errorf("a GGUF has its template in the metadata, but got %v, %v", got, err)
	}
}
